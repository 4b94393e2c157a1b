"""What a descent shows: the curve moving onto the data, the path over the cost contours, and the falling cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import spread_over
from slopewise.descent.trajectory import Trajectory
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.equation import notation_for
from slopewise.report.document import GREY, Chart, Marks, Panel
from slopewise.results.curve_marks import crowded, grid_over
from slopewise.results.fit_chart import DRAWN_POINTS

_MOVING, _EXACT = 1, 2  # colours
_FRAMES = 48  # of an animation
_DRAWN_STEPS = 3000
_MARKED_STEPS = 100  # on a longer path, dots would run together
_EARLIER_CURVES = 6
_MARGIN = 0.25  # of the path's extent
_ROUND = 0.35  # the least half-width of a window, as a share of the other's width in equal cost
_CROSS = 0.035  # of each axis
_MESH = 121  # points along each axis
_LEVELS = 8
_CONTOURED = 0.8  # of the mesh lies inside the highest contour
_LOG_COST = 30  # a cost that falls by more than this factor gets a logarithmic axis
_CELLS_AT_ONCE = 1 << 20
_RUNAWAY = 1e3  # times the first cost: a diverging path is followed this far


def last_shown(descent: Trajectory) -> int:
    """The last step that can share a picture with the start. At least one step is shown."""
    beyond = np.flatnonzero((descent.costs > _RUNAWAY * descent.costs[0]) & (descent.status == "diverged"))
    return min(max(int(beyond[0]) - 1, 2), descent.steps) if len(beyond) else descent.steps


def window_over(descent: Trajectory, pair: Sequence[int]) -> list[tuple[float, float]]:
    """For each of these parameters, a range that holds the path and the minimum with room round them."""
    seen = np.vstack([descent.free_path[: last_shown(descent) + 1], descent.best])[:, pair]
    low, high = seen.min(axis=0), seen.max(axis=0)
    stderr = descent.exact.stderr if descent.exact else {}
    errors = np.array([stderr.get(descent.names[i], 0.0) for i in pair])
    room = np.maximum(_MARGIN * (high - low), np.nan_to_num(errors, nan=0.0, posinf=0.0) / 2)
    # A path along one axis would leave the other too short to show that the contours close.
    steepness = lengths(descent.hessian_factor[:, pair].T)
    if steepness.all():
        room = np.maximum(room, ((high - low + 2 * room) * steepness).max() / steepness * _ROUND - (high - low) / 2)
    room = np.where(room > 1e-9 * np.abs(high), room, np.where(high != 0, np.abs(high) / 2, 1.0))
    return list(zip((low - room).tolist(), (high + room).tolist(), strict=True))


def costs_over(descent: Trajectory, pair: Sequence[int], values: Sequence[Array]) -> Array:
    """The cost where these parameters take these values, and the rest their best."""
    flat = np.array([each.ravel() for each in values]).T
    best, costs = descent.best, []
    for some in np.array_split(flat, len(flat) * len(best) // _CELLS_AT_ONCE + 1):
        params = np.tile(best, (len(some), 1))
        params[:, pair] = some
        costs.append(descent.objective.costs(params))
    return np.concatenate(costs).reshape(values[0].shape)


class Panels:
    """The three panels: what stays still in them, and what moves with the step."""

    def __init__(self, descent: Trajectory) -> None:
        self.descent, self.last = descent, last_shown(descent)
        sample_and_extremes = descent.problem.data.sample_and_extremes
        self.rows = sample_and_extremes.take(spread_over(sample_and_extremes.n, DRAWN_POINTS))
        self.one_x = descent.end.layout.one_x
        self.pair = descent.positions(descent.contours) if descent.contours else [0, 1][: len(descent.names)]
        self.log_x = self.one_x and crowded(self.rows.x[0])
        if self.one_x:
            x = self.rows.x[0]
            self.grid = grid_over(x if np.ptp(x) else x[0] + np.array([-1, 1]) * (abs(x[0]) or 1.0), self.log_x)

    def still(self) -> Chart:
        return Chart([self._data_panel(), self._contour_panel(), self._cost_panel()])

    def chart(self) -> Chart:
        """Everything at once, with a few of the earlier curves."""
        (curve,), path, history = self.moving(self.last)
        earlier = self._steps(_EARLIER_CURVES + 1)[:-1] if self.one_x else []
        curves = [
            self.curve(step)._replace(kind="dashed", colour=GREY, label="" if step else "earlier steps")
            for step in earlier
        ]
        curves.append(curve._replace(label=f"step {self.last:,}"))
        if self.descent.steps:
            history = [self._history(self.descent.steps)]
        added = zip(self.still().panels, (curves, path, history), strict=True)
        return Chart([panel._replace(marks=[*panel.marks, *marks]) for panel, marks in added])

    def frames(self) -> list[tuple[str, list[list[Marks]]]]:
        """A caption and each panel's moving marks, for steps spread evenly over what changes."""
        costs = self.descent.costs
        return [(f"step {step:,}, cost {general(costs[step], 6)}", self.moving(step)) for step in self._steps(_FRAMES)]

    def moving(self, step: int) -> list[list[Marks]]:
        descent, taken = self.descent, _thinned(step)
        across = descent.free_path[taken, self.pair[0]]
        up = descent.free_path[taken, self.pair[1]] if len(self.pair) == 2 else descent.costs[taken]
        marked = slice(1, None) if self.last <= _MARKED_STEPS else slice(max(len(taken) - 1, 1), None)
        trail = [Marks("line", across, up, colour=_MOVING), Marks("points", across[marked], up[marked], colour=_MOVING)]
        history = self._history(step)
        return [[self.curve(step)], trail, [history, Marks("points", history.x[-1:], history.y[-1:], colour=_MOVING)]]

    def start_and_best(self) -> tuple[Array, Array]:
        """As points of the contour panel, whose upright axis is the cost if only one parameter moves."""
        descent, pair = self.descent, self.pair
        return np.r_[descent.start[pair], descent.costs[0]][:2], np.r_[descent.best[pair], descent.objective.lowest][:2]

    def _steps(self, count: int) -> list[int]:
        """The first and last steps, and others at even distances along the drawn path and along the run."""
        if self.last < count:
            return list(range(self.last + 1))
        path = self.descent.free_path[: self.last + 1, self.pair]
        travelled = np.r_[0, lengths(np.diff(path, axis=0) / np.diff(window_over(self.descent, self.pair)).T).cumsum()]
        along = travelled / (travelled[-1] or 1.0) + np.log1p(np.arange(len(path))) / np.log(len(path))
        return sorted({0, self.last, *np.searchsorted(along, np.linspace(0, along[-1], count)[1:-1]).tolist()})

    def curve(self, step: int) -> Marks:
        if self.one_x:
            return Marks("line", self.grid, self.descent.drawn(step, [self.grid], len(self.grid)), colour=_MOVING)
        return Marks("points", self.rows.y, self.descent.drawn(step, self.rows.x, self.rows.n), colour=_MOVING)

    def _history(self, step: int) -> Marks:
        taken = _thinned(step)
        costs = self.descent.costs[taken]
        return Marks("line", taken, np.where(costs > 0, costs, np.nan) if self._log_cost else costs, colour=_MOVING)

    @property
    def _log_cost(self) -> bool:
        costs = self.descent.costs
        return bool(costs.max() > _LOG_COST * costs[costs > 0].min(initial=np.inf))

    def _data_panel(self) -> Panel:
        descent, rows = self.descent, self.rows
        layout, left = descent.end.layout, descent.problem.model.left
        response = notation_for(layout).write(left) if left else layout.label(layout.y)
        if not self.one_x:
            ends = np.array([rows.y.min(), rows.y.max()])
            perfect = Marks("dashed", ends, ends, label="perfect fit", colour=GREY)
            return Panel([perfect], response, f"predicted {response}", "The predictions")
        n = descent.problem.data.summary.n
        marks = [Marks("points", rows.x[0], rows.y, label=f"{rows.n:,} of {n:,} rows" if rows.n < n else "")]
        if (left_out := descent.problem.data.summary.left_out) is not None:
            marks.append(Marks("hollow", left_out.x[0], left_out.y, label="left out"))
        if descent.exact and descent.status != "converged":
            exact = prediction.drawn(descent.exact.solution, [self.grid], len(self.grid))
            marks.append(Marks("dashed", self.grid, exact, label="exact fit", colour=_EXACT))
        return Panel(marks, layout.label(layout.x[0]), response, "The curve", self.log_x)

    def _contour_panel(self) -> Panel:
        descent, pair = self.descent, self.pair
        ends = window_over(descent, pair)
        across = np.linspace(*ends[0], _MESH)
        start, best = self.start_and_best()
        if len(pair) == 1:
            cost_map = Marks("dashed", across, costs_over(descent, pair, [across]), colour=GREY)
        else:
            cost_map = self._contours(across, ends[1], best)
        marks = [cost_map, Marks("hollow", start[:1], start[1:], colour=_MOVING)]
        if descent.exact:
            spans = np.ptp(ends[0]), np.ptp(ends[1] if len(pair) == 2 else np.nan_to_num(cost_map.y, posinf=0.0))
            arms = np.array([[-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1]]) * _CROSS
            marks.append(Marks("line", best[0] + arms[0] * spans[0], best[1] + arms[1] * spans[1], colour=_EXACT))
        title = "The path, from ○ (+ is the exact fit)" if descent.exact else "The path, from ○"
        labels = [*(descent.names[i] for i in pair), "cost"]
        return Panel(marks, labels[0], labels[1], title)

    def _contours(self, across: Array, ends: tuple[float, float], best: Array) -> Marks:
        """Traced on a mesh that follows the valley and is finest on its floor, which a square one would step over."""
        from contourpy import contour_generator

        first, second = self.descent.hessian_factor[:, self.pair].T
        tilt = -first.dot(second) / (second.dot(second) or 1.0)
        floor = np.clip(best[1] + tilt * (across - best[0]), *ends)
        out = np.linspace(-1, 1, _MESH)[:, None] ** 3
        mesh = np.broadcast_arrays(across, floor + out * np.where(out < 0, floor - ends[0], ends[1] - floor))
        costs = costs_over(self.descent, self.pair, mesh)
        known = np.isfinite(costs)
        height = np.sqrt(np.ma.masked_array(costs - costs[known].min(initial=np.inf), ~known))
        top = np.quantile(height.compressed(), _CONTOURED) if known.any() else 0.0
        if not self.descent.objective.quadratic:  # a wall in one corner would take every contour
            top = min(top, 2 * np.sqrt(np.ptp(np.r_[self.descent.costs[0], self.descent.objective.lowest])) or top)
        tracer: Any = contour_generator(mesh[0], mesh[1], height)
        lines = [line for level in top * np.linspace(0, 1, _LEVELS + 1)[1:] ** 1.5 for line in tracer.lines(level)]
        joined = np.vstack([np.zeros((0, 2)), *(np.vstack([line, [np.nan, np.nan]]) for line in lines)])
        return Marks("dashed", joined[:, 0], joined[:, 1], colour=GREY)

    def _cost_panel(self) -> Panel:
        descent, lowest = self.descent, self.descent.objective.lowest
        floor = Marks("dashed", np.array([0, max(descent.steps, 1)]), np.full(2, lowest), None, "exact fit", _EXACT)
        marks = [floor] if np.isfinite(descent.distance) else []
        return Panel(marks, "step", "cost", "The cost", log_y=self._log_cost)


def _thinned(step: int) -> Array:
    """The steps up to this one: every early one, where most happens, and a spread of the rest."""
    early = np.arange(min(step + 1, _DRAWN_STEPS))
    return np.union1d(early, np.linspace(0, step, _DRAWN_STEPS).astype(int))
