"""What many curves say to people."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.columns import listed
from slopewise.data.block import name_rows
from slopewise.formatting import as_cell, general, interval, plus_minus
from slopewise.groups.estimates import KINDS, GroupEstimates, label_of
from slopewise.groups.questions import Answers, Contrast, Questions
from slopewise.inference.equation import units_of, written
from slopewise.inference.parameters import Parameter
from slopewise.noise.base import degrees_of_freedom
from slopewise.notes import WARNING_CODES, Note
from slopewise.problem import Problem
from slopewise.report.document import Document, Grid, Text
from slopewise.results.parameter_table import parameter_grid
from slopewise.results.result import paragraph, time_lines

_PRINTED = 100
_NAMED = 10
_SENTENCES = 8  # contrasts: more are a table
_CORRECTED = {
    "uneven": ("uneven_scatter", "The scatter is uneven"),
    "serial": (
        "serial_correlation",
        "Neighbouring rows miss the curve alike, from drift or a shape that the model lacks",
    ),
    "overdispersed": ("overdispersion", "The counts scatter more than chance alone would make them"),
}


def notes_of(problem: Problem, by_curve: GroupEstimates, shared: Sequence[str]) -> tuple[Note, ...]:
    def about(indices: Sequence[int], message: str) -> str:
        """A note on the first of these curves, which names the others."""
        first, *others = (label_of(by_curve.keys.row(index)) for index in indices[: _NAMED + 1])
        others += [""] * (len(indices) - 1 - len(others))
        return f"{first}: {message}" + (f" Likewise {listed(others, _NAMED, quote=False)}." if others else "")

    notes = []
    for code in WARNING_CODES:
        if found := {i: n for i, each in sorted(by_curve.warnings.items()) for n in each if n.code == code}:
            notes.append(Note(code, about(list(found), next(iter(found.values())).message)))
    if failed := sorted(by_curve.failures):
        notes.append(Note("failed", about(failed, f"There is no fit. {by_curve.failures[failed[0]]}")))
    for kind, (code, finding) in _CORRECTED.items():
        if len(corrected := np.flatnonzero(by_curve.kinds == KINDS.index(kind))):
            message = f"{finding}, and the errors allow for that."
            notes.append(Note(code, message if shared else about(corrected.tolist(), message)))
    if (by_curve.origins != problem.model.origin).any():
        message = (
            f"Curves far from x = {general(problem.model.origin, 12)} are written about an origin of their own, where "
            "their amplitude is; see the table's origin column."
        )
        notes.append(Note("own_origins", message))
    if skipped := by_curve.summary.skipped:
        rows = name_rows(list(dict.fromkeys(by_curve.summary.skipped_rows)), problem.data.provenance.places)
        message = f"Skipped {skipped:,} point{'s' * (skipped > 1)} for a missing value, first in {rows}"
        notes.append(Note("rows_skipped", f"{message}; fill in the value to use a point."))
    if by_curve.unlabelled:
        rows = f"{by_curve.unlabelled:,} row{'s' * (by_curve.unlabelled > 1)}"
        message = f"Skipped {rows} for a missing value in {listed(by_curve.keys.columns)}"
        notes.append(Note("rows_skipped", f"{message}; give every row its group's label to use it."))
    return tuple(notes)


def document(curves: Questions, causes: Mapping[int, str], notes: Sequence[Note], answers: Answers) -> Document:
    problem, by_curve, count = curves.problem, curves.by_curve, len(curves.by_curve.keys)
    parts: list[Text | Grid] = [paragraph(note) for note in notes if note.is_warning]
    parts.append(Text(written(problem, problem.model.expr), "equation"))
    if curves.shared:
        parts.append(_shared(curves))
    parts.append(_each(curves, causes))
    if count > _PRINTED:
        parts.append(Text(f"These are the first {_PRINTED}. Save a .csv or .parquet file for all {count:,}."))
    rss, dof = general(by_curve.rss), degrees_of_freedom(by_curve.dof(bool(curves.shared)))
    loss = "chi-square" if problem.noise.dispersion_known else "residual sum of squares"
    parts.append(Text(f"All the curves together leave a {loss} of {rss} on {dof}."))
    parts += [_derived(by_curve, name, numbers, causes) for name, numbers in answers.derived]
    parts += [Text(str(test), section="answers") for _, test in answers.tests]
    parts += _contrasts(answers.contrasts)
    parts += [paragraph(note) for note in notes if not note.is_warning]
    parts.append(Text(_details(curves), "detail"))
    return Document(f"{count:,} curves, {count - len(causes):,} ok", parts)


def _shared(curves: Questions) -> Grid:
    by_curve, names = curves.by_curve, curves.problem.free.params
    i = int(np.isnan(by_curve.values[0]).argmin())
    rows = [(name, names.index(name)) for name in curves.shared]
    return parameter_grid(
        [Parameter(name, by_curve.values[j, i], by_curve.errors[j, i]) for name, j in rows], "shared parameter"
    )


def _keys(by_curve: GroupEstimates) -> list[tuple[str, ...]]:
    return [tuple(map(as_cell, key)) for key in by_curve.keys.head(_PRINTED).iter_rows()]


def _each(curves: Questions, causes: Mapping[int, str]) -> Grid:
    by_curve = curves.by_curve
    own = {name: j for j, name in enumerate(curves.problem.free.params) if name not in curves.shared}
    rows = []
    for i, key in enumerate(_keys(by_curve)):
        cells = [plus_minus(by_curve.values[j, i], by_curve.errors[j, i]) for j in own.values()]
        cells = [""] * (len(own) + 1) if i in by_curve.failures else [*cells, general(by_curve.residual_norms[i] ** 2)]
        cause = _in_brief(causes.get(i, "ok"))
        rows.append((*key, *cells, as_cell(by_curve.counts[i]), cause))
    units = units_of(curves.problem)
    headers = [f"{name} ({units[name]})" if units.get(name) else name for name in own]
    return Grid((*by_curve.keys.columns, *headers, "rss", "n", "status"), rows)


def _in_brief(cause: str) -> str:
    return cause.partition(":")[0].partition(". ")[0]


def _cells(value: float, error: float, low: float, high: float) -> tuple[str, str]:
    return "" if np.isnan(value) else plus_minus(value, error), interval(low, high, error)


def _derived(by_curve: GroupEstimates, name: str, numbers: Any, causes: Mapping[int, str]) -> Grid:
    rows = [(*key, *_cells(*each)) for key, each in zip(_keys(by_curve), numbers.T[:_PRINTED].tolist(), strict=True)]
    rows = [(*row, _in_brief(causes.get(i, ""))) for i, row in enumerate(rows)]
    return Grid((*by_curve.keys.columns, name, "95% interval", "status"), rows, section="answers")


def _contrasts(contrasts: Sequence[Contrast]) -> list[Text | Grid]:
    if len(contrasts) <= _SENTENCES:
        return [Text(_sentence(contrast), section="answers") for contrast in contrasts]
    sign = {"ratio": "/", "difference": "-"}
    rows = [
        (
            each.parameter,
            f"{label_of(each.group)} {sign[each.kind]} {label_of(each.reference)}",
            *_cells(*each.estimate),
        )
        for each in contrasts[:_PRINTED]
    ]
    return [Grid(("parameter", contrasts[0].kind, "value ± standard error", "95% interval"), rows, section="answers")]


def _sentence(contrast: Contrast) -> str:
    name, kind, group, reference, estimate = contrast
    value, limits = _cells(*estimate)
    if kind == "ratio":
        finding = f"{name} in {label_of(group)} is {value} times that in {label_of(reference)}"
    else:
        finding = f"{name} in {label_of(group)} less that in {label_of(reference)} is {value}"
    return f"{finding} (95% interval: {limits})." if limits else f"{finding}."


def _details(curves: Questions) -> str:
    problem = curves.problem
    together = "the scatter of all the curves" if curves.by_curve.kinds.any() else "one scatter for all"
    scatter = problem.noise.dispersion_source or (together if curves.shared else "each curve's own scatter")
    lines = [problem.data.provenance.description, *time_lines(problem.data.layout)]
    lines += [f"{name} is fixed at {general(value, 10)}." for name, value in problem.fixed.items()]
    return " ".join(filter(None, [*lines, f"Each ± is a standard error, from {scatter}."]))
