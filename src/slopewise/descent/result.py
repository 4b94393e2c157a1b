"""The result of `descend`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import Array, free_name
from slopewise.descent import report as descent_report
from slopewise.descent.chart import Panels, costs_over, window_over
from slopewise.descent.trajectory import Trajectory
from slopewise.errors import InputError
from slopewise.inference import prediction
from slopewise.notes import Note
from slopewise.report.book import Book
from slopewise.report.document import Chart, Document
from slopewise.report.style import PLAIN, Style, styled
from slopewise.results.frames import frame_writers
from slopewise.results.result import FORMAT, Result, Writer, strict

if TYPE_CHECKING:
    import polars as pl


class CostGrid(NamedTuple):
    """`costs[i, j]` is the cost at `second[i]` and `first[j]`, as contour plots take it."""

    first: Array
    second: Array
    costs: Array


@dataclass(frozen=True, repr=False, eq=False)
class Descent(Trajectory, Result):
    """Every step from the start, and how near the last came. Print it for the report."""

    @property
    def table(self) -> pl.DataFrame:
        """The step, each parameter and the cost. A name that a parameter has taken gets an underscore."""
        import polars as pl

        names = self.problem.model.params
        columns = {free_name("step", names): np.arange(len(self.path)), **dict(zip(names, self.path.T, strict=True))}
        return pl.DataFrame(columns | {free_name("cost", names): self.costs})

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The notes that make part of the answer meaningless."""
        return descent_report.warnings(self)

    @property
    def notes(self) -> tuple[Note, ...]:
        return descent_report.notes(self)

    def predict(self, x: Any) -> Any:
        """The value at one x or many, with the parameters that the descent ended on."""
        return self.curve_at(-1, x)

    def curve_at(self, step: int, x: Any) -> Any:
        """`predict`, with the parameters after `step` steps. Step 0 is the start, and -1 the end."""
        if not isinstance(step, int | np.integer) or not -self.steps - 1 <= step <= self.steps:
            raise InputError(f"There is no step {step!r}. Give one from 0 to {self.steps}.")
        solution = self.solution_at(step)
        columns, n, one = prediction.inputs(solution, x)
        values = prediction.values(solution, columns, n)
        return float(values[0]) if one else values

    def cost_grid(
        self, first: str, second: str, size: int = 80, window: Sequence[tuple[float, float]] | None = None
    ) -> CostGrid:
        """The cost over two parameters, with the others at their best values.

        `window` gives each one's (low, high); by default it holds the path and the minimum. A nonlinear model of over
        a thousand rows is mapped from a sample of them.
        """
        pair = self.positions((first, second))
        ends = window_over(self, pair) if window is None else window
        across, up = (np.linspace(low, high, size) for low, high in ends)
        return CostGrid(across, up, costs_over(self, pair, np.meshgrid(across, up)))

    def over(self, *names: str) -> Descent:
        """This descent, with its figures showing the cost contours over these two parameters."""
        self.positions(names)
        return replace(self, contours=names)

    def to_dict(self) -> dict[str, Any]:
        described = {
            "model": self.problem.model.name,
            "origin": self.origin,
            "method": self.method,
            "status": self.status,
            "steps": self.steps,
            "arrival": self.arrival,
            "rate": self.rate,
            "scaled": not self.textbook,
            "max_stable_rate": self.max_stable_rate,
            "stable_rate": self.stable_rate,
            "n": self.problem.data.summary.n,
            "params": self.params,
            "cost": self.costs[-1],
            "distance": self.distance,
            "notes": self.notes,
            "path": self.path,
            "costs": self.costs,
        }
        return {"format": FORMAT, "kind": "descent", **strict(described), "exact": self.exact and self.exact.to_dict()}

    def report(self) -> Document:
        return descent_report.document(self)

    def chart(self, style: Style = PLAIN) -> Chart:
        return styled(Panels(self).chart(), style)

    def book(self, style: Style = PLAIN) -> Book:
        from slopewise.descent.book import descent_book

        return descent_book(self, self.table, self.chart(style))

    def writers(self) -> dict[str, Writer]:
        return super().writers() | frame_writers(lambda: self.table) | {".gif": self._write_gif}

    @property
    def inputs(self) -> Sequence[Path]:
        return self.problem.data.provenance.paths

    def _write_gif(self, path: Path) -> None:
        from slopewise.report.animation import write_gif

        panels = Panels(self)
        write_gif(path, panels.still(), panels.frames())


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a descent. `descent` holds the steps taken until then."""

    def __init__(self, descent: Descent) -> None:
        super().__init__()
        self.descent = descent
