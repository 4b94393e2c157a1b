"""One model fitted to many curves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.columns import Array, free_name, listed
from slopewise.data.block import name_rows
from slopewise.formatting import as_cell, general, plus_minus
from slopewise.groups import chart as groups_chart
from slopewise.groups.estimates import KINDS, GroupEstimates
from slopewise.inference.equation import written
from slopewise.inference.parameters import Parameter
from slopewise.notes import WARNING_CODES, Note
from slopewise.problem import Problem
from slopewise.report.book import Book, with_table
from slopewise.report.document import Chart, Document, Grid, Text
from slopewise.report.style import PLAIN, Style
from slopewise.results.fit import Fit
from slopewise.results.frames import frame_writers
from slopewise.results.parameter_table import parameter_grid
from slopewise.results.result import FORMAT, Result, Writer, paragraph, strict, time_lines

if TYPE_CHECKING:
    import polars as pl

_PRINTED = 100
_NAMED = 10
_CORRECTED = {
    "uneven": ("uneven_scatter", "The scatter is uneven"),
    "serial": (
        "serial_correlation",
        "Neighbouring rows miss the curve alike, from drift or a shape that the model lacks",
    ),
    "overdispersed": ("overdispersion", "The counts scatter more than chance alone would make them"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Fits(Result):
    """`table` has a row for each curve, and `fits[key]` is that curve's whole `Fit`."""

    problem: Problem
    by_curve: GroupEstimates
    fit_of: Callable[[int], Fit]
    shared: tuple[str, ...]
    y_named: bool
    """Whether the last key is the name of the curve's y column."""

    @classmethod
    def of(
        cls,
        problem: Problem,
        by_curve: GroupEstimates,
        fit_of: Callable[[int], Fit],
        responses: Sequence[Any] = (),
        shared: Sequence[str] = (),
    ) -> Fits:
        """With several y, the last key is an index into `responses`."""
        import polars as pl

        y_named = bool(responses) and isinstance(responses[0], str)
        if y_named:
            *keys, last = by_curve.keys
            by_curve = by_curve._replace(keys=pl.DataFrame([*keys, pl.Series(last.name, responses)[last]]))
        return cls(problem, by_curve, fit_of, tuple(shared), y_named)

    @property
    def origin(self) -> float:
        """The x about which the curves of an exponential are written, unless the table has an origin for each."""
        return self.problem.model.origin

    @property
    def table(self) -> pl.DataFrame:
        """The group, each parameter and its standard error, `rss`, `n`, and `status`: `ok` or the cause."""
        import polars as pl

        by_curve, count = self.by_curve, len(self)
        status = pl.Series(["ok"]).new_from_index(0, count)
        if causes := self._causes:
            status = status.scatter(list(causes), list(causes.values()))
        numbers = [
            (name + end, row)
            for name, pair in self._estimates.items()
            for end, row in zip(("", "_stderr"), pair, strict=True)
        ]
        if self._own_origins:
            numbers.append(("origin", by_curve.origins))
        own = ["rss", "n", "status"]
        columns: dict[str, Any] = {}
        for name, row in numbers:
            columns[free_name(name, [*own, *columns])] = pl.Series(row, nan_to_null=True)
        if by_curve.kinds.any():
            columns[free_name("errors", list(columns))] = pl.Series(KINDS)[by_curve.kinds]
        columns |= {
            "rss": pl.Series(by_curve.residual_norms**2, nan_to_null=True),
            "n": by_curve.counts,
            "status": status,
        }
        return pl.DataFrame({free_name(key.name, list(columns)): key for key in by_curve.keys} | columns)

    def __len__(self) -> int:
        return len(self.by_curve.keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __contains__(self, key: Any) -> bool:
        return key in self._places

    def keys(self) -> list[Any]:
        return list(self._places)

    def items(self) -> Iterator[tuple[Any, Fit]]:
        """Each curve that has a fit."""
        return ((key, self[key]) for key, index in self._places.items() if index not in self.by_curve.failures)

    def __getitem__(self, key: Any) -> Fit:
        """For a curve that failed, this raises its error."""
        if key not in self and isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        if key not in self:
            raise KeyError(f"There is no curve {key!r}. The curves are {listed(self)}.")
        index = self._places[key]
        if error := self.by_curve.failures.get(index):
            raise type(error)(f"{_label(key)} has no fit. {error}")
        fit = self.fit_of(index)
        if not self.y_named:
            return fit
        solution, old = fit.solution, fit.solution.layout
        y = old.y._replace(name=key[-1] if isinstance(key, tuple) else key)
        data = solution.data.with_layout(old._replace(y=y, extra=tuple(y if c == old.y else c for c in old.extra)))
        return Fit(replace(solution, problem=replace(solution.problem, data=data)))

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        by_curve, notes = self.by_curve, []
        for code in WARNING_CODES:
            if found := {i: n for i, each in sorted(by_curve.warnings.items()) for n in each if n.code == code}:
                notes.append(Note(code, self._about(list(found), next(iter(found.values())).message)))
        if failed := sorted(by_curve.failures):
            notes.append(Note("failed", self._about(failed, f"There is no fit. {by_curve.failures[failed[0]]}")))
        for kind, (code, finding) in _CORRECTED.items():
            if len(corrected := np.flatnonzero(by_curve.kinds == KINDS.index(kind))):
                message = f"{finding}, and the errors allow for that."
                notes.append(Note(code, message if self.shared else self._about(corrected.tolist(), message)))
        if self._own_origins:
            message = (
                f"Curves far from x = {general(self.origin, 12)} are written about an origin of their own, where their "
                "amplitude is; see the table's origin column."
            )
            notes.append(Note("own_origins", message))
        if skipped := by_curve.summary.skipped:
            rows = name_rows(list(dict.fromkeys(by_curve.summary.skipped_rows)), self.problem.data.provenance.places)
            message = f"Skipped {skipped:,} point{'s' * (skipped > 1)} for a missing value, first in {rows}"
            notes.append(Note("rows_skipped", f"{message}; fill in the value to use a point."))
        if by_curve.unlabelled:
            rows = f"{by_curve.unlabelled:,} row{'s' * (by_curve.unlabelled > 1)}"
            message = f"Skipped {rows} for a missing value in {listed(by_curve.keys.columns)}"
            notes.append(Note("rows_skipped", f"{message}; give every row its group's label to use it."))
        return tuple(notes)

    @property
    def inputs(self) -> Sequence[Path]:
        return self.problem.data.provenance.paths

    def to_dict(self) -> dict[str, Any]:
        described = {"model": self.problem.model.name, "origin": self.origin, "shared": self.shared}
        return strict(
            {"format": FORMAT, "kind": "fits", **described, "table": self.table.to_dicts(), "notes": self.notes}
        )

    def book(self, style: Style = PLAIN) -> Book:
        return with_table(super().book(style), self.table)

    def writers(self) -> dict[str, Writer]:
        return super().writers() | frame_writers(lambda: self.table)

    def report(self) -> Document:
        by_curve, estimates = self.by_curve, self._estimates
        own = [name for name in self.problem.free.params if name not in self.shared]
        rows = []
        for i, key in enumerate(by_curve.keys.head(_PRINTED).iter_rows()):
            cells = [plus_minus(estimates[name][0][i], estimates[name][1][i]) for name in own]
            cells = (
                [""] * (len(own) + 1) if i in by_curve.failures else [*cells, general(by_curve.residual_norms[i] ** 2)]
            )
            cause = self._causes.get(i, "ok")
            rows.append(
                (
                    *map(as_cell, key),
                    *cells,
                    as_cell(by_curve.counts[i]),
                    cause.partition(":")[0].partition(". ")[0],
                )
            )
        model = written(self.problem, self.problem.model.expr)
        parts: list[Text | Grid] = [paragraph(note) for note in self.notes if note.is_warning]
        parts.append(Text(model, "equation"))
        if self.shared:
            i = next(i for i in range(len(self)) if i not in by_curve.failures)
            shared = [Parameter(name, estimates[name][0][i], estimates[name][1][i]) for name in self.shared]
            parts.append(parameter_grid(shared, "shared parameter"))
        parts.append(Grid((*by_curve.keys.columns, *own, "rss", "n", "status"), rows))
        if len(self) > _PRINTED:
            parts.append(Text(f"These are the first {_PRINTED}. Save a .csv or .parquet file for all {len(self):,}."))
        parts += [paragraph(note) for note in self.notes if not note.is_warning]
        fixed = self.problem.fixed
        together = "the scatter of all the curves" if by_curve.kinds.any() else "one scatter for all"
        estimated = together if self.shared else "each curve's own scatter"
        scatter = self.problem.noise.dispersion_source or estimated
        details = [
            self.problem.data.provenance.description,
            *time_lines(self.problem.data.layout),
            *(f"{name} is fixed at {general(v, 10)}." for name, v in fixed.items()),
        ]
        parts.append(Text(" ".join(filter(None, [*details, f"Each ± is a standard error, from {scatter}."])), "detail"))
        return Document(f"{len(self):,} curves, {len(self) - len(self._causes):,} ok", parts)

    def chart(self, style: Style = PLAIN) -> Chart:
        return groups_chart.chart(self, style)

    @cached_property
    def _own_origins(self) -> bool:
        return bool((self.by_curve.origins != self.origin).any())

    @cached_property
    def _places(self) -> dict[Any, int]:
        keys = self.by_curve.keys
        return {key: i for i, key in enumerate(keys.rows() if keys.width > 1 else keys.to_series().to_list())}

    @cached_property
    def _estimates(self) -> dict[str, tuple[Array, Array]]:
        by_curve, problem = self.by_curve, self.problem
        found = dict(zip(problem.free.params, zip(by_curve.values, by_curve.errors, strict=True), strict=True))
        found |= {
            name: (value + 0 * by_curve.residual_norms, 0 * by_curve.residual_norms)
            for name, value in problem.fixed.items()
        }
        return {name: found[name] for name in problem.model.params}

    @cached_property
    def _causes(self) -> dict[int, str]:
        warnings = self.by_curve.warnings.items()
        causes = {i: " ".join(f"{note.code}: {note.message}" for note in notes) for i, notes in warnings}
        return dict(sorted((causes | {i: str(error) for i, error in self.by_curve.failures.items()}).items()))

    def _about(self, indices: Sequence[int], message: str) -> str:
        """A note on the first of these curves, which names the others."""
        first, *others = (_label(self.by_curve.keys.row(index)) for index in indices[: _NAMED + 1])
        others += [""] * (len(indices) - 1 - len(others))
        return f"{first}: {message}" + (f" Likewise {listed(others, _NAMED, quote=False)}." if others else "")


def _label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
