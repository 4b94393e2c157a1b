"""One model fitted to many curves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.columns import Array, free_name, listed
from slopewise.data.groups import Grouped
from slopewise.errors import InputError
from slopewise.groups import chart as groups_chart
from slopewise.groups import report as groups_report
from slopewise.groups.estimates import KINDS, GroupEstimates, label_of
from slopewise.groups.questions import Answers, Contrast, Questions
from slopewise.notes import Estimate, Note, Test
from slopewise.problem import Problem
from slopewise.report.book import Book, with_table
from slopewise.report.document import Chart, Document
from slopewise.report.style import PLAIN, Style
from slopewise.results.fit import Fit
from slopewise.results.frames import frame_writers
from slopewise.results.result import FORMAT, Result, Writer, strict
from slopewise.verbs.options import names_listed

if TYPE_CHECKING:
    import polars as pl

_ESTIMATE = ("value", "stderr", "low", "high")


@dataclass(frozen=True, repr=False, eq=False)
class Fits(Result):
    """`table` has a row for each curve, and `fits[key]` is that curve's whole `Fit`."""

    curves: Questions
    y_named: bool
    """Whether the last key is the name of the curve's y column."""
    answers: Answers = Answers()  # noqa: RUF009
    passed_over: tuple[str, ...] = ()
    """Columns of text that were not taken as curves."""

    @classmethod
    def of(
        cls,
        problem: Problem,
        by_curve: GroupEstimates,
        fit_of: Callable[[int], Fit],
        responses: Sequence[Any] = (),
        shared: Sequence[str] = (),
        grouped: Grouped | None = None,
    ) -> Fits:
        """With several y, the last key is an index into `responses`."""
        import polars as pl

        y_named = bool(responses) and isinstance(responses[0], str)
        if y_named:
            *keys, last = by_curve.keys
            by_curve = by_curve._replace(keys=pl.DataFrame([*keys, pl.Series(last.name, responses)[last]]))
        return cls(Questions(problem, by_curve, fit_of, tuple(shared), grouped), y_named)

    @property
    def problem(self) -> Problem:
        return self.curves.problem

    @property
    def by_curve(self) -> GroupEstimates:
        return self.curves.by_curve

    @property
    def shared(self) -> tuple[str, ...]:
        return self.curves.shared

    @property
    def rss(self) -> float:
        """Of all the curves together."""
        return self.by_curve.rss

    @property
    def dof(self) -> int:
        """Of all the curves together."""
        return self.by_curve.dof(bool(self.shared))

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
        for name, rows in self.answers.derived:  # a parameter has its value and error already
            ends = ("", "_stderr", "_low", "_high")
            first = 2 if name in self._estimates and np.array_equal(rows[0], self._estimates[name][0], True) else 0
            numbers += [(name + end, row) for end, row in zip(ends[first:], rows[first:], strict=True)]
        if np.any(by_curve.origins != self.origin):
            numbers.append(("origin", by_curve.origins))
        own = ["rss", "n", "status"]
        columns: dict[str, Any] = {}
        for name, row in numbers:
            columns[free_name(name, [*own, *columns])] = _column(row)
        if by_curve.kinds.any():
            columns[free_name("errors", list(columns))] = pl.Series(KINDS)[by_curve.kinds]
        columns |= {
            "rss": _column(by_curve.residual_norms**2),
            "n": by_curve.counts,
            "status": status,
        }
        return self._keyed(columns)

    @property
    def peaks(self) -> pl.DataFrame:
        """A row for each peak of each curve that has a fit: the group, the peak's number, and as in `Fit.peaks`."""
        import polars as pl

        fitted = [index for index in range(len(self)) if index not in self.by_curve.failures]
        tables = [self.curves.fit_of(index).peaks.with_row_index("peak", 1) for index in fitted or [0]]
        table, rows = pl.concat(tables), np.repeat(fitted, len(tables[0]))
        return pl.DataFrame({free_name(key.name, table.columns): key[rows] for key in self.by_curve.keys}).hstack(table)

    def _keyed(self, columns: dict[str, Any]) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame({free_name(key.name, list(columns)): key for key in self.by_curve.keys} | columns)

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
        key = self._key(key, KeyError)
        fit = self.curves.fit_of(self._fitted(key))
        if not self.y_named:
            return fit
        solution, old = fit.solution, fit.solution.layout
        y = old.y._replace(name=key[-1] if isinstance(key, tuple) else key)
        data = solution.data.with_layout(old._replace(y=y, extra=tuple(y if c == old.y else c for c in old.extra)))
        return Fit(replace(solution, problem=replace(solution.problem, data=data)))

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        asked = (note for contrast in self.answers.contrasts for note in contrast.estimate.notes)
        notes = [*groups_report.notes_of(self.problem, self.by_curve, self.shared), *dict.fromkeys(asked)]
        if self.passed_over:
            message = f"Left out {listed(self.passed_over)} as text; name the y columns to choose the curves."
            notes.append(Note("columns_left_out", message))
        return tuple(notes)

    def differ(self, *parameters: str | Sequence[str]) -> Test:
        """Do these parameters differ between the curves? With none: would one curve do for all?

        The curves are fitted again with those shared too, and judged at a pooled scatter.
        """
        names = [name for each in parameters for name in names_listed("differ", each)]
        return self.curves.differ([] if names == ["all"] and "all" not in self.problem.model.params else names)

    def contrast(
        self, parameter: str, group: Any, reference: Any, kind: str = "ratio", level: float = 0.95
    ) -> Estimate:
        """The parameter in one curve over that in another or, for the `difference`, less it."""
        indices = [self._fitted(self._key(key, InputError)) for key in (group, reference)]
        if indices[0] == indices[1]:
            raise InputError(f"A contrast needs two curves, and both are {label_of(group)}. Name another.")
        return self.curves.contrast(parameter, indices, kind, level)

    def derive(self, expression: str, level: float = 0.95) -> pl.DataFrame:
        """A function of each curve's parameters: `value`, `stderr`, `low` and `high`, or nulls if it has none."""
        return self._keyed(dict(zip(_ESTIMATE, map(_column, self.curves.derive(expression, level)), strict=True)))

    def asked(
        self,
        *,
        derive: Sequence[str] | str = (),
        differ: Sequence[str | Sequence[str]] | str = (),
        contrast: Sequence[str] | str = (),
        kind: str = "ratio",
        reference: Any = None,
    ) -> Fits:
        """These fits, with answers in their report and exports. Contrasts are with the `reference`, or the first."""
        tested = [names_listed("differ", each) for each in ([differ] if isinstance(differ, str) else differ)]
        fitted = [key for key, index in self._places.items() if index not in self.by_curve.failures]
        reference = next(iter(fitted), None) if reference is None else self._key(reference, InputError)
        contrasts = [(name, key) for name in names_listed("contrast", contrast) for key in fitted if key != reference]
        if contrast and not contrasts:
            raise InputError("A contrast needs two curves that could be fitted.")
        answers = Answers(
            [(", ".join(names), self.differ(names)) for names in tested],
            [
                Contrast(name, kind, key, reference, self.contrast(name, key, reference, kind))
                for name, key in contrasts
            ],
            [
                (text.partition("=")[0].strip(), self.curves.derive(text, 0.95))
                for text in names_listed("derive", derive)
            ],
        )
        return replace(self, answers=answers)

    @property
    def inputs(self) -> Sequence[Path]:
        return self.problem.data.provenance.paths

    def to_dict(self) -> dict[str, Any]:
        described = {"model": self.problem.model.name, "origin": self.origin, "shared": self.shared}
        answers = {
            "tests": [{"differ": names, **test.to_dict()} for names, test in self.answers.tests],
            "contrasts": [
                dict(zip(c._fields[:-1], c, strict=False)) | c.estimate.to_dict() for c in self.answers.contrasts
            ],
        }
        numbers = {"rss": self.rss, "dof": self.dof, "table": self.table.to_dicts()}
        return strict({"format": FORMAT, "kind": "fits", **described, **numbers, **answers, "notes": self.notes})

    def book(self, style: Style = PLAIN) -> Book:
        return with_table(super().book(style), self.table)

    def writers(self) -> dict[str, Writer]:
        return super().writers() | frame_writers(lambda: self.table)

    def report(self) -> Document:
        return groups_report.document(self.curves, self._causes, self.notes, self.answers)

    def chart(self, style: Style = PLAIN) -> Chart:
        return groups_chart.chart(self.keys(), self.__getitem__, self.by_curve, style)

    def _key(self, key: Any, refusal: type[Exception]) -> Any:
        """The key itself, or the one that is written so."""
        if key not in self and isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        if key in self:
            return key
        if refusal is not KeyError and (written := [each for each in self if str(key) in _spellings(each)]):
            return written[0]
        raise refusal(f"There is no curve {key!r}. The curves are {listed(self)}.")

    def _fitted(self, key: Any) -> int:
        if error := self.by_curve.failures.get(self._places[key]):
            raise type(error)(f"{label_of(key)} has no fit. {error}")
        return self._places[key]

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


def _spellings(key: Any) -> tuple[str, str]:
    return label_of(key), label_of(key).removesuffix(".0")


def _column(numbers: Array) -> pl.Series:
    import polars as pl

    return pl.Series(numbers, nan_to_null=True)
