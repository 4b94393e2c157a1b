"""What a fit says to people."""

import math
from collections.abc import Mapping
from itertools import starmap
from numbers import Real
from typing import TYPE_CHECKING, Any

from slopewise.columns import listed
from slopewise.data.block import name_rows
from slopewise.formatting import as_cell, general, interval, plus_minus, share, to_error
from slopewise.inference import parameters
from slopewise.inference.alternatives import RATIO_NAMES, RATIOS
from slopewise.inference.equation import as_formula, left_side
from slopewise.inference.findings import Answers, Findings
from slopewise.inference.warnings import typos
from slopewise.models import expression as e
from slopewise.noise.reading import NewReading
from slopewise.notes import Estimate, Note
from slopewise.report.document import Document, Grid, Text
from slopewise.results import penalty_report
from slopewise.results.fit_chart import is_transformed, response_label
from slopewise.results.parameter_table import parameter_grid
from slopewise.results.parts import peak_grids
from slopewise.results.result import data_lines, paragraph
from slopewise.solution import Limits, Solution

if TYPE_CHECKING:
    import polars as pl

_INTERVALS = {"": "95% interval", "profile": "95% profile interval", "wald": "95% symmetric interval"}


def document(solution: Solution, findings: Findings, answers: Answers, limits: Limits) -> Document:
    notes = [*map(paragraph, findings.notes), *(paragraph(note, "answers") for note in answers.notes)]
    answered = answer_parts(solution, answers)
    leading = [paragraph(note) for note in findings.notes if _leads(solution, note)]
    parts: list[Text | Grid] = [*(note for note in notes if note.role == "warning"), *leading]
    parts += [Text(findings.equation, "equation"), parameter_part(solution, findings, limits)]
    parts += peak_grids(solution)
    parts += [Text(_quality(solution, findings))]
    if shrinkage := solution.estimates.shrinkage:
        parts.append(penalty_report.summary(solution, shrinkage))
    parts += [Text(findings.lack_of_fit.sentence)] if findings.lack_of_fit else []
    parts += answered
    if "spreadsheet" in findings.alternatives:
        parts.append(Text(_trendline(solution, findings), section="more" if answered else "summary"))
    elif "mean_ratio" in findings.alternatives:
        parts.append(_ratios(solution, findings))
        parts += [Text(advice, section="more") for advice in findings.diagnostics.ratio_advice]
    parts += [note for note in notes if note.role != "warning" and note not in leading]
    details = *answers.read, _sampled(solution), _names(solution), assumptions(solution)
    parts += [*data_lines(solution.data), *(Text(line, "detail") for line in details if line)]
    return Document(_title(solution), parts)


def _leads(solution: Solution, note: Note) -> bool:
    """A missing shape comes before the errors that it has swollen."""
    return note.code == "curvature" and solution.correction is not None


def _title(solution: Solution) -> str:
    layout = solution.layout
    inputs = listed((layout.label(c) for c in layout.x), 6, quote=False)
    return f"{solution.model.title}: {layout.label(layout.y)}" + (f" against {inputs}" if layout.x else "")


def has_intercept(solution: Solution) -> bool:
    """False only for a linear model that cannot shift up and down."""
    design = solution.problem.free.pooled.design
    return design is None or design.intercept


def parameter_part(solution: Solution, findings: Findings, limits: Limits) -> Grid:
    if solution.estimates.shrinkage:
        return penalty_report.coefficients(solution)
    table = parameters.table(solution, limits.ends)
    grid = parameter_grid(table, limits=_INTERVALS[limits.method])
    textbook = findings.alternatives.get("textbook", {})

    def cells(errors: Mapping[str, float], ending: str = "") -> list[str]:
        found = (None if row.status else errors.get(row.name + ending) for row in table)
        return [to_error(error, error) if error else "" for error in found]

    grid = grid.with_column(len(grid.header), "HC3 error", cells(findings.diagnostics.hc3))
    return grid.with_column(2, "textbook error", cells(textbook, "_stderr"))


def _quality(solution: Solution, findings: Findings) -> str:
    explained = f"R² = {share(solution.r_squared())}"
    if not has_intercept(solution):
        explained += f" about the mean ({share(solution.r_squared(centred=False))} uncentered, about zero)"
    unit = solution.layout.unit(solution.layout.y) if not is_transformed(solution) else ""
    rows, data = findings.diagnostics.discounted, solution.data
    discounted = name_rows(rows, data.sample.places) if rows else "no row"
    discounted += ", in a sample" if data.is_sampled else ""
    return ". ".join([explained, *solution.noise.quality(solution.estimates, solution.dof, unit, discounted)]) + "."


def _trendline(solution: Solution, findings: Findings) -> str:
    y = solution.layout.short_names[1]
    a, b, *at_origin = (general(value, 6) for value in findings.alternatives["spreadsheet"].values())
    if at_origin:
        x = solution.layout.short_names[0]
        b += f", with a at {x} = 0; that is {at_origin[0]} at {x} = {general(solution.model.origin, 12)}"
    return (
        f"A spreadsheet trendline gives a = {a}, b = {b}. It fits a straight line to ln({y}), so small values "
        f"count as much as large ones: right if the scatter is a fixed percentage of {y}. The fit above "
        f"minimises the misses in {y} itself."
    )


def _ratios(solution: Solution, findings: Findings) -> Grid:
    found = {name: values for name, values in findings.alternatives.items() if name in RATIOS}
    x, y = solution.layout.short_names[:2]
    plain = solution.noise.is_least_squares and not solution.noise.weighs_rows
    if plain:
        found = {"least_squares": {"slope": solution.params["slope"], "slope_stderr": solution.stderr["slope"]}} | found
    how = {2: (f"{x}²", "is the same everywhere"), 1: (x, f"grows as √{x}"), 0: (as_cell(1), f"grows in step with {x}")}
    rows = [(RATIO_NAMES[name], plus_minus(*values.values()), *how[RATIOS[name]]) for name, values in found.items()]
    caption = (
        f"Why is the slope not the average of {y}/{x}? Each of these is a weighted mean of {y}/{x}, and each is the "
        "best estimate under a different kind of scatter."
    )
    if not plain:
        caption += " They ignore this fit's weights and loss."
    if not solution.data.sample.x[0].all():
        caption += f" Rows where {x} is 0 have no ratio."
    return Grid(("estimate", "value", "weights", "best when the scatter"), rows, caption, "more")


def answer_parts(solution: Solution, answers: Answers) -> list[Text | Grid]:
    x_names = ", ".join(solution.layout.label(c) for c in solution.layout.x)
    y_name = response_label(solution)
    new_reading = "" if solution.noise.mean_range[1] < math.inf else " for a new reading"
    measured = y_name if answers.replicates == 1 else f"{y_name}, mean of {answers.replicates:g}"
    tables = (
        ((x_names, f"predicted {y_name}", f"95% interval{new_reading}"), answers.predictions),
        ((measured, f"{x_names} read off the curve", "95% interval"), answers.inversions),
        (("derived", "value ± standard error", "95% interval"), answers.derived),
    )
    grids = [Grid(header, list(starmap(_answer, rows)), section="answers") for header, rows in tables if rows]
    grids += [] if answers.unknowns is None else [_unknowns(answers.unknowns, x_names)]
    sentences = [str(answer) for answer in (answers.test, answers.detection_limits) if answer]
    sentences += answers.basis
    if score := answers.score:
        sentences.append(f"On {score.n:,} other rows, R² = {share(score.value)} about their own mean.")
    return [*grids, *(Text(sentence, section="answers") for sentence in sentences)]


def basis(column: str | None, reading: NewReading, blank_sigma: float | None) -> list[str]:
    """What the answers took from the caller: the unknowns' column, and the precision of new readings."""
    sentences = [] if column is None else [f"The unknowns' readings are the column {column!r}."]
    for option, value in reading._asdict().items():
        if value is not None:
            stated = f"a {option} of {general(float(value), 6)}" if isinstance(value, Real) else f"its own {option}"
            sentences.append(f"Each new reading has {stated}, as given.")
    if blank_sigma is not None:
        sentences.append(f"For the limits, a blank has a sigma of {_shown(blank_sigma)}, as given.")
    return sentences


def _unknowns(table: "pl.DataFrame", x_name: str) -> Grid:
    """Unknowns without labels are counted."""
    rows = []
    for count, (*labels, n, value, stderr, low, high, status) in enumerate(table.rows(), 1):
        found = ("", "") if value is None else (plus_minus(value, stderr), interval(low, high, stderr))
        names = ["" if label is None else as_cell(label) for label in labels or [count]]
        rows.append((*names, as_cell(n), *found, status))
    header = table.columns[: table.columns.index("n")] or ["unknown"]
    return Grid((*header, "n", x_name, "95% interval", "status"), rows, section="answers")


def _answer(asked: Any, answer: Estimate) -> tuple[str, ...]:
    return _shown(asked), plus_minus(answer.value, answer.stderr), interval(answer.low, answer.high, answer.stderr)


def _shown(asked: Any) -> str:
    if isinstance(asked, list | tuple):
        return ", ".join(map(_shown, asked))
    return general(asked, 12) if isinstance(asked, float) else str(asked)


def _sampled(solution: Solution) -> str:
    if not solution.data.is_sampled or not solution.data.has_values or solution.estimates.shrinkage:
        return ""
    line = f"The fit used every row. The checks of its shape and scatter used a sample of {solution.data.sample.n:,}."
    order = solution.layout.ordering
    if order is None or not solution.assessment.unordered:
        return line
    return (
        f"{line} Serial scatter was not judged: so many rows must first be sorted by {solution.layout.x[order].bare}."
    )


def _names(solution: Solution) -> str:
    """For a typed formula, which names were data; for a named one, the formula."""
    model, layout = solution.model, solution.layout
    if model.is_regression:
        text = [c for c in layout.x if c.kind == "text"]
        firsts = [f"{c.bare} is {next(v for v in layout.codings[c.name].levels if v is not None)}" for c in text]
        return f"Categories are compared with rows where {listed(firsts, quote=False)}." if text else ""
    if model.needs_no_formula:
        return ""
    line = f"Model: {as_formula(solution.problem)}."
    if not model.is_typed:
        return line
    used = dict.fromkeys([*e.leaves(left_side(solution.problem), "data"), *e.leaves(model.expr, "data")])
    columns = listed([layout.short_names[i] for i in used], quote=False)
    return f"{line} Data: {columns}. Every other name is a parameter.{typos(solution, model.params)}"


def assumptions(solution: Solution) -> str:
    if solution.estimates.shrinkage:
        return penalty_report.CAVEAT
    if solution.error_dof <= 0:
        return "There is no error estimate: the rows only just determine the parameters. Add rows, or give sigma."
    scanned = "".join(
        f" The interval of {name} spans every "
        + ("position where the corner could lie." if step.is_corner else "gap between rows where the step could lie.")
        for name, step in solution.estimates.steps.items()
    )
    noise, correction = solution.noise, solution.correction
    assumed = f"{noise.dependence}{noise.assumptions}"
    if correction:
        assumed = "no error in x, and scatter of the kind that the residuals show"
    return f"The uncertainties assume the right model, {assumed}.{scanned}"
