"""The path of a descent, and how far it ended from the exact fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import Array, free_name, listed
from slopewise.data.layout import Layout
from slopewise.descent import chart as descent_chart
from slopewise.descent import report as descent_report
from slopewise.descent.driver import Run
from slopewise.descent.rules import RULES, Rule
from slopewise.descent.squares import Squares, stable_rate
from slopewise.errors import InputError
from slopewise.inference.findings import data_notes
from slopewise.notes import Note
from slopewise.problem import Problem
from slopewise.report.book import Book
from slopewise.report.document import Chart, Document
from slopewise.results.fit import Fit
from slopewise.results.frames import frame_writers
from slopewise.results.result import FORMAT, Result, Writer, frozen, strict

if TYPE_CHECKING:
    import polars as pl


class CostGrid(NamedTuple):
    """`costs[i, j]` is the cost at `second[i]` and `first[j]`, as contour plots take it."""

    first: Array
    second: Array
    costs: Array


@dataclass(frozen=True, repr=False, eq=False)
class Descent(Result):
    """Every step from the start, and a verdict on the last. Print it for the report."""

    problem: Problem
    method: str
    textbook: bool
    """Whether the rate was given, so that the steps are in the data's own units."""
    objective: Squares
    start: Array
    """Of the parameters that move. The landscape, the run and the bowl know only those."""
    run: Run
    bowl: Array
    """R, where R'R is the curvature of the cost at the minimum or, if there is none, at the start."""
    stable_rate: float
    """The largest rate, in the data's own units, at which this method is sure to settle. NaN if it has none."""
    exact: Fit | None
    """What `fit` gives, or None if the data cannot determine a fit."""
    valley: Fit | None = None
    """The minimum that the descent was heading for, if that is a worse one than `exact`."""
    contours: tuple[str, ...] = ()
    """The parameters whose cost contours are drawn. The first two, if empty."""

    @property
    def origin(self) -> float:
        """The x about which an exponential is written."""
        return self.problem.model.origin

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parameters that move."""
        return self.problem.free.params

    @property
    def params(self) -> dict[str, float]:
        return dict(zip(self.problem.model.params, self.path[-1].tolist(), strict=True))

    @property
    def status(self) -> str:
        """`converged` only near the minimum; `diverged`; or `step_limit`, for every other end."""
        return self.run.status

    @cached_property
    def path(self) -> Array:
        """One row a step, the start first, with columns in the order of `params`."""
        columns = dict(zip(self.names, self.free_path.T, strict=True))
        columns |= {name: np.full(self.steps + 1, value) for name, value in self.problem.fixed.items()}
        return frozen(np.column_stack([columns[name] for name in self.problem.model.params]))

    @cached_property
    def free_path(self) -> Array:
        """`path` without the fixed parameters: its columns are in the order of `names`."""
        path = np.array(self.objective.to_params(self.run.thetas))
        path[0] = self.start
        return frozen(path)

    @property
    def costs(self) -> Array:
        """One for each row of `path`."""
        return frozen(self.run.costs)

    @property
    def steps(self) -> int:
        return len(self.run.costs) - 1

    @property
    def arrival(self) -> int | None:
        """The step from which it stayed near enough to count as converged, however long it ran on; else None."""
        return self.run.arrival

    @property
    def rate(self) -> Any:
        """As given or, if it was chosen, that of the first step on the scaled problem."""
        rate = self.run.rate
        return dict(zip(self.names, rate.tolist(), strict=True)) if isinstance(rate, np.ndarray) else rate

    @cached_property
    def max_stable_rate(self) -> float:
        """The largest rate, in the data's own units, at which `batch` settles on the minimum."""
        return stable_rate(self.bowl)

    @property
    def distance(self) -> float:
        """From the exact fit, in standard errors: no parameter is further off. NaN if the data have no scatter."""
        land = self.objective
        return self.run.gap / land.standard_error if land.standard_error > land.rounding else math.nan

    @property
    def on_exact(self) -> bool:
        """Whether it converged, and on the same parameter values as `exact`."""
        if self.exact is None or self.status != "converged":
            return False
        best, errors = self.exact.params, self.exact.stderr
        return all(abs(v - best[k]) <= errors[k] + 1e-6 * abs(best[k]) for k, v in self.params.items())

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
        return (*self.warnings, *descent_report.remarks(self), *data_notes(self.problem.data))

    def predict(self, x: Any) -> Any:
        """The value at one x or many, with the parameters that the descent ended on."""
        return self.curve_at(-1, x)

    def curve_at(self, step: int, x: Any) -> Any:
        """`predict`, with the parameters after `step` steps. Step 0 is the start, and -1 the end."""
        if not isinstance(step, int | np.integer) or not -self.steps - 1 <= step <= self.steps:
            raise InputError(f"There is no step {step!r}. Give one from 0 to {self.steps}.")
        columns, n, one = self.layout.inputs(x)
        values = self.objective.values(columns, self.run.thetas[step], n)
        return float(values[0]) if one else values

    def cost_grid(
        self, first: str, second: str, size: int = 80, window: Sequence[tuple[float, float]] | None = None
    ) -> CostGrid:
        """The cost over two parameters, with the others at their best values.

        `window` gives each one's (low, high); by default it holds the path and the minimum. A nonlinear model of over
        a thousand rows is mapped from a sample of them.
        """
        pair = self.positions((first, second))
        ends = descent_chart.window(self, pair) if window is None else window
        across, up = (np.linspace(low, high, size) for low, high in ends)
        return CostGrid(across, up, descent_chart.costs_over(self, pair, np.meshgrid(across, up)))

    def over(self, *names: str) -> Descent:
        """This descent, with its figures showing the cost contours over these two parameters."""
        self.positions(names)
        return replace(self, contours=names)

    def positions(self, names: Sequence[str]) -> list[int]:
        """The columns of `free_path` that hold two parameters."""
        if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(self.names):
            raise InputError(
                f"Contours need two different parameters that move, not {listed(names)}. "
                f"Choose from {listed(self.names)}."
            )
        return [self.names.index(name) for name in names]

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

    def chart(self) -> Chart:
        return descent_chart.Scene(self).chart()

    def book(self) -> Book:
        from slopewise.descent.book import descent_book

        return descent_book(self)

    def writers(self) -> dict[str, Writer]:
        return super().writers() | frame_writers(lambda: self.table) | {".gif": self._write_gif}

    @property
    def inputs(self) -> Sequence[Path]:
        return self.problem.data.provenance.paths

    @property
    def layout(self) -> Layout:
        return self.problem.data.layout

    @property
    def rule(self) -> type[Rule]:
        return RULES[self.method]

    def _write_gif(self, path: Path) -> None:
        from slopewise.report.animation import write_gif

        scene = descent_chart.Scene(self)
        write_gif(path, scene.still(), scene.frames())


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a descent. `descent` holds the steps taken until then."""

    def __init__(self, descent: Descent) -> None:
        super().__init__()
        self.descent = descent
