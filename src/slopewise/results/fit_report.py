"""What a fit says: as a document for people, and as plain values for programs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from slopewise.columns import listed
from slopewise.data.block import name_rows
from slopewise.errors import FitError
from slopewise.inference import alternatives
from slopewise.inference.equation import left_side, notation_for
from slopewise.inference.warnings import typos
from slopewise.models import expression as e
from slopewise.report.document import Document, Grid, Text
from slopewise.report.numbers import general, interval, p_value, plus_minus, share, to_error
from slopewise.results.result import WARNING_CODES, Estimate, data_lines

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

_QUICK_PROFILE = 200_000  # rows times parameters squared
_TELLING = 0.15  # of the half-width: an end that moves this far changes what a reader concludes


def document(fit: Fit) -> Document:
    notes = fit.notes
    parts: list[Text | Grid] = [note.text() for note in notes if note.code in WARNING_CODES]
    parts += [Text(fit.equation, "equation"), _parameters(fit), Text(_quality(fit))]
    parts += [*_answers(fit), *alternatives.explained(fit)]
    parts += [note.text() for note in notes if note.code not in WARNING_CODES]
    parts += [
        *data_lines(fit.data),
        *(Text(line, "detail") for line in (_sampled(fit), _names(fit), _assumptions(fit)) if line),
    ]
    return Document(title(fit), parts)


def title(fit: Fit) -> str:
    model, layout = fit.problem.model, fit.layout
    kind = model.named.title if model.named else "Linear model" if model.name == "linear" else "Fit"
    inputs = listed((layout.label(c) for c in layout.x), 6, quote=False)
    return f"{kind}: {layout.label(layout.y)}" + (f" against {inputs}" if layout.x else "")


def has_intercept(fit: Fit) -> bool:
    """False only for a linear model that cannot shift up and down."""
    design = fit.problem.free.design
    return design is None or design.intercept


def summary(fit: Fit) -> dict[str, Any]:
    answers, stderr, wald, p_values = fit.answers, fit.stderr, fit.intervals(), fit.p_values
    parameters: dict[str, dict[str, Any]] = {}
    for name, value in fit.params.items():
        parameters[name] = Estimate(value, stderr[name], *wald[name]).to_dict()
        row = parameters[name]
        row |= {"p_value": p_values[name]} | ({"unit": fit.units[name]} if fit.units.get(name) else {})
        if answers.profile:
            row |= dict(zip(("profile_low", "profile_high"), answers.profile[name], strict=True))
        if name in fit.diagnostics.hc3:
            row["stderr_hc3"] = fit.diagnostics.hc3[name]
    return {
        "model": fit.model,
        "equation": fit.equation,
        "x": [column.name for column in fit.layout.x],
        "y": fit.layout.y.name,
        "origin": fit.origin,
        "n": fit.n,
        "dof": fit.dof,
        "rss": fit.rss,
        "scatter": fit.scatter,
        "r_squared": fit.r_squared,
        **({} if has_intercept(fit) else {"r_squared_uncentered": fit.r_squared_uncentered}),
        "parameters": parameters,
        "alternatives": fit.alternatives,
        "notes": fit.notes,
        "excluded": fit.data.summary.left_out.rows if fit.data.summary.left_out else [],
        **({"discounted": fit.diagnostics.discounted} if fit.problem.loss == "huber" else {}),
        "predictions": [{"x": x, **estimate.to_dict()} for x, estimate in answers.predictions],
        "inversions": [{"y": y, **estimate.to_dict()} for y, estimate in answers.inversions],
        "derived": [{"expression": text, **estimate.to_dict()} for text, estimate in answers.derived],
    }


def telling_profile(fit: Fit) -> dict[str, tuple[float, float]] | None:
    """The profile intervals, if they are quick to find and differ much from the symmetric ones."""
    block = fit.data.whole
    if fit.problem.model.traits.slow:
        return None
    slow = fit.problem.errors_in_x or fit.problem.model.opaque is not None
    if block is None or block.n * len(fit.params) ** 2 * (1 + 500 * slow) > _QUICK_PROFILE or fit.estimates.scatter:
        return None
    try:
        wald, profile = fit.intervals(), fit.intervals(method="profile")
    except FitError:
        return None
    for name, (low, high) in wald.items():
        if max(abs(profile[name][0] - low), abs(profile[name][1] - high)) > _TELLING * (high - low) / 2:
            return profile
    return None


def _parameters(fit: Fit) -> Grid:
    stderr, limits, p_values, hc3 = (
        fit.stderr,
        fit.answers.profile or fit.intervals(),
        fit.p_values,
        fit.diagnostics.hc3,
    )
    rows = []
    for name, value in fit.params.items():
        error = stderr[name]
        state = "fixed" if name in fit.problem.fixed else "at bound" if name in fit.estimates.at_bound else ""
        state = "undetermined" if error == math.inf else state
        rows.append(
            (
                name,
                f"{general(value, 6)} ({state})" if state else plus_minus(value, error),
                fit.units.get(name, ""),
                "" if state else interval(*limits[name], error),
                p_value(p_values[name]),
                to_error(hc3[name], hc3[name]) if name in hc3 else "",
            )
        )
    kind = "95% profile interval" if fit.answers.profile else "95% interval"
    return Grid(("parameter", "value ± standard error", "unit", kind, "p-value", "HC3 error"), rows)


def _quality(fit: Fit) -> str:
    parts = [f"R² = {share(fit.r_squared)}"]
    if not has_intercept(fit):
        parts[0] += f" about the mean ({share(fit.r_squared_uncentered)} uncentered, about zero)"
    freedom = f"{fit.dof:,} degree{'s' * (fit.dof != 1)} of freedom"
    if fit.problem.absolute:
        parts.append(f"Chi-square {general(fit.rss)} on {freedom}")
    elif fit.dof > 0:
        unit = fit.layout.unit(fit.layout.y) if fit.problem.model.left is None else ""
        where = " at weight 1" if fit.problem.weighting else f" {unit}".rstrip()
        parts.append(f"Residual scatter {general(fit.scatter)}{where} on {freedom}")
    if fit.estimates.huber_scale is not None:
        rows = fit.diagnostics.discounted
        sampled = "" if fit.data.whole else ", in a sample"
        which = name_rows(rows, fit.data.sample.places) if rows else "no row"
        parts.append(f"The Huber loss, with scale {general(fit.estimates.huber_scale)}, discounted {which}{sampled}")
    return ". ".join(parts) + "."


def _answers(fit: Fit) -> list[Grid]:
    answers, x_names = fit.answers, ", ".join(fit.layout.label(c) for c in fit.layout.x)
    model = fit.problem.model
    y_name = notation_for(fit.layout).write(model.left) if model.left else fit.layout.label(fit.layout.y)
    tables = (
        ((x_names, f"predicted {y_name}", "95% interval for a new reading"), answers.predictions),
        ((y_name, f"{x_names} read off the curve", "95% interval"), answers.inversions),
        (("derived", "value ± standard error", "95% interval"), answers.derived),
    )
    return [
        Grid(
            header,
            [(_shown(asked), plus_minus(r.value, r.stderr), interval(r.low, r.high, r.stderr)) for asked, r in rows],
        )
        for header, rows in tables
        if rows
    ]


def _shown(asked: Any) -> str:
    if isinstance(asked, list | tuple):
        return ", ".join(map(_shown, asked))
    return general(asked, 12) if isinstance(asked, float) else str(asked)


def _sampled(fit: Fit) -> str:
    if fit.data.whole or not fit.has_rows:
        return ""
    return f"The fit used every row. The checks of its shape and scatter used a sample of {fit.data.sample.n:,}."


def _names(fit: Fit) -> str:
    """For a typed formula, which names were data; for a named one, the formula."""
    model, notation = fit.problem.model, notation_for(fit.layout)
    if model.name == "linear":
        text = [c for c in fit.layout.x if c.kind == "text"]
        firsts = [f"{c.bare} is {next(v for v in fit.layout.codings[c.name].levels if v is not None)}" for c in text]
        return f"Categories are compared with rows where {listed(firsts, quote=False)}." if text else ""
    if model.name in ("line", "origin"):
        return ""
    left = left_side(fit.problem)
    line = f"Model: {notation.write(left)} = {notation.write(model.expr)}."
    if model.named:
        return line
    columns = [
        fit.layout.short_names[i] for i in dict.fromkeys([*e.leaves(left, "data"), *e.leaves(model.expr, "data")])
    ]
    return f"{line} Data: {listed(columns, quote=False)}. Every other name is a parameter.{typos(fit, model.params)}"


def _assumptions(fit: Fit) -> str:
    problem = fit.problem
    if problem.absolute:
        scatter = "the stated sigma and sigma_x" if problem.errors_in_x else "the stated sigma, not rescaled"
    elif fit.error_dof <= 0:
        return "There is no error estimate: the rows only just determine the parameters. Add rows, or give sigma."
    elif problem.loss == "huber":
        scatter = "symmetric scatter with occasional wild values"
    else:
        scatter = (
            "normal scatter with variance proportional to 1/weight" if problem.weighting else "equal, normal scatter"
        )
    exact = "" if problem.errors_in_x else ", no error in x"
    scanned = "".join(
        f" The interval of {name} spans every gap between rows where the step could lie."
        for name in fit.estimates.steps
    )
    return f"The uncertainties assume the right model, independent rows{exact}, and {scatter}.{scanned}"
