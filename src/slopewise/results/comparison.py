"""Several models of the same rows, ranked."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.formatting import as_cell, decimals, general, share
from slopewise.inference import nesting
from slopewise.inference.findings import data_notes
from slopewise.models.sums import name_of
from slopewise.notes import Note, Test
from slopewise.report.book import Book, with_table
from slopewise.report.document import Chart, Document, Grid, Text
from slopewise.report.style import PLAIN, Style
from slopewise.results import comparison_chart, fit_chart
from slopewise.results.fit import Fit
from slopewise.results.frames import frame_writers
from slopewise.results.result import FORMAT, Result, Writer, data_lines, paragraph, strict

if TYPE_CHECKING:
    import polars as pl

_TOO_CLOSE = 2.0  # in AICc: Burnham and Anderson's limit for models with substantial support
_PLAIN = 0.01  # a p-value at which a nested test does choose
_TIE_DECIMALS = 7  # of AICc: beyond these it is rounding


class Entry(NamedTuple):
    model: str
    fit: Fit
    aicc: float


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    entries: tuple[Entry, ...]
    """Best first."""
    reasons: tuple[tuple[str, str], ...]
    doubts: tuple[Note, ...] = ()
    """Why the ranking itself may mislead."""

    @classmethod
    def of(cls, entries: Sequence[Entry], not_applied: Mapping[str, str], doubts: Sequence[Note] = ()) -> Comparison:
        ranked = sorted(entries, key=lambda entry: round(entry.aicc, _TIE_DECIMALS))  # ties keep the order given
        return cls(tuple(ranked), tuple(not_applied.items()), tuple(doubts))

    @property
    def best(self) -> Fit:
        return self.entries[0].fit

    @property
    def not_applied(self) -> dict[str, str]:
        """The reason, for each model that could not be ranked."""
        return dict(self.reasons)

    @property
    def fits(self) -> dict[str, Fit]:
        return {entry.model: entry.fit for entry in self.entries}

    @property
    def table(self) -> pl.DataFrame:
        """Best first. `weight` is Akaike's: the share of the support that each model has among these."""
        import polars as pl

        return pl.DataFrame(self._rows())

    def test(self, first: str, second: str) -> Test:
        """Does the larger of two of the models, which must contain the other, fit better than chance would make it?"""
        fits = self.fits
        names = [name if name in fits else name_of(str(name)) or name for name in (first, second)]
        if absent := [name for name in names if name not in fits]:
            raise InputError(f"{absent[0]!r} is not among the models that were ranked: {listed(fits)}.")
        if (found := self._nested_test(*names)) is None:
            raise InputError(
                f"{names[0]} and {names[1]} are not nested: neither has more parameters and can draw every curve of "
                "the other. Compare them by AICc."
            )
        return found

    @cached_property
    def tests(self) -> dict[tuple[str, str], Test]:
        """Of each pair of neighbours in the table that are nested."""
        return {pair: found for pair in pairwise(self.fits) if (found := self._nested_test(*pair))}

    def _nested_test(self, first: str, second: str) -> Test | None:
        first, second = sorted((first, second), key=lambda name: -self.fits[name].dof)
        smaller, larger = self.fits[first].solution, self.fits[second].solution
        return nesting.test(smaller, larger, (first, second)) if nesting.is_nested(smaller, larger) else None

    @property
    def notes(self) -> tuple[Note, ...]:
        close = [entry.model for entry in self.entries if entry.aicc < self.entries[0].aicc + _TOO_CLOSE]
        if len(close) == 2 and any({*pair} == {*close} and test.p_value < _PLAIN for pair, test in self.tests.items()):
            close = []
        message = (
            f"The data cannot choose between {listed(close, quote=False)}; prefer the one that theory supports, "
            "or measure where their curves differ."
        )
        undecided = [Note("cannot_choose", message)] if len(close) > 1 else []
        return (
            *self.best.warnings,
            *self.doubts,
            *undecided,
            *data_notes(self.best.solution.data),
            *self.best.findings.diagnostics.notes,
        )

    @property
    def inputs(self) -> Sequence[Path]:
        return self.best.inputs

    def _rows(self) -> list[dict[str, Any]]:
        deltas = [max(entry.aicc - self.entries[0].aicc, 0.0) for entry in self.entries]
        total = sum(math.exp(-delta / 2) for delta in deltas)
        return [
            {
                "model": model,
                "aicc": aicc,
                "weight": math.exp(-delta / 2) / total,
                "rss": fit.rss,
                "deviance": fit.deviance,
                "delta": delta,
                "parameters": len(fit.solution.problem.free.params),
                "equation": fit.equation,
            }
            for (model, fit, aicc), delta in zip(self.entries, deltas, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        described: dict[str, Any] = {"table": self._rows(), "not_applied": self.not_applied, "notes": self.notes}
        described["tests"] = [{"models": pair, **test.to_dict()} for pair, test in self.tests.items()]
        return strict({"format": FORMAT, "kind": "comparison", "best": self.best.to_dict(), **described})

    def saved(self) -> dict[str, Any]:
        return self.to_dict() | {"best": self.best.saved()}

    def book(self, style: Style = PLAIN) -> Book:
        return with_table(self.best.book(style), self.table)

    def writers(self) -> dict[str, Writer]:
        return super().writers() | frame_writers(lambda: self.table)

    def report(self) -> Document:
        best = self.best
        header = ("model", "parameters", "AICc", "behind by", "weight", best.solution.noise.loss_name, "R²")
        rows = [
            (
                row["model"],
                as_cell(row["parameters"]),
                decimals(row["aicc"], 1),
                decimals(row["delta"], 1),
                decimals(row["weight"], 3),
                general(row["deviance"]),
                share(entry.fit.r_squared),
            )
            for row, entry in zip(self._rows(), self.entries, strict=True)
        ]
        parts: list[Text | Grid] = [Text(f"Best: {self.entries[0].model}"), Text(best.equation, "equation")]
        parts += [Grid(header, rows), *(Text(str(test)) for test in self.tests.values())]
        parts += [*(paragraph(note) for note in self.notes)]
        parts += [Text(f"{name} did not apply. {reason}", "detail") for name, reason in self.not_applied.items()]
        meaning = (
            "Lower AICc is better: it rewards a close fit and charges for each parameter. It ranks only these models."
        )
        meaning += best.solution.noise.ranking_remark
        return Document(
            f"Models of {fit_chart.response_label(best.solution)}",
            [*parts, *data_lines(best.solution.data), Text(meaning, "detail")],
        )

    def chart(self, style: Style = PLAIN) -> Chart:
        ranked = [
            (row["model"], entry.fit, row["weight"]) for row, entry in zip(self._rows(), self.entries, strict=True)
        ]
        return comparison_chart.chart(ranked, style)
