"""The descent view: the cost contours to click on, and a frame for each step to play."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import slopewise as sw
from slopewise.columns import Array, number_or_text
from slopewise.data.tables import Table
from slopewise.descent.chart import Panels, window_over
from slopewise.descent.report import stability
from slopewise.descent.result import Descent
from slopewise.report.document import Chart, Marks
from slopewise.web import limits
from slopewise.web.choices import Choices, Span, given, numbers_by_name
from slopewise.web.views import Page, Shown, built

_EVERY_STEP = 100  # the steps up to here all have a frame, and as many again are spread over the rest
_CURVE_POINTS = 160
_MESH = 64  # points along each axis
_ROOM = 1.1  # times the extent of the contour through the start
_SHADED = 0.9  # of the map lies below its darkest shade


def descend(table: Table, choices: Choices, page: Page) -> Shown:
    options = choices.for_fit()
    start = options.pop("start", {}) | numbers_by_name(choices.descent_start)
    options |= given(start={name: value for name, value in start.items() if name not in options.get("fixed", ())})
    problem = built(table, choices.model, options, page)
    limits.check_work(limits.work_of(problem) + limits.descent_work(problem, choices.method, choices.steps))
    options |= given(method=choices.method, rate=number_or_text(choices.rate), steps=choices.steps)
    result = sw.descend(table, choices.model, **options)
    panels = Panels(result)
    return Shown(
        result, choices.model, options, more=partial(_film, result, panels, choices), chart=partial(_still, panels)
    )


def _still(panels: Panels) -> Chart:
    """The page shades its own contours, so of two parameters the map gets only the start and the minimum."""
    curve, cost_map, history = panels.still().panels
    start, best = panels.start_and_best()
    marks = list(cost_map.marks[:1]) if len(panels.pair) == 1 else []
    marks.append(Marks("hollow", start[:1], start[1:], label="start", colour=1))
    if panels.descent.exact:
        marks.append(Marks("points", best[:1], best[1:], label="exact fit", colour=2))
    return Chart([curve, cost_map._replace(marks=marks), history])


def _film(descent: Descent, panels: Panels, choices: Choices) -> Page:
    later = np.geomspace(_EVERY_STEP, max(descent.steps, _EVERY_STEP), _EVERY_STEP).round().astype(int)
    steps = np.union1d(np.arange(_EVERY_STEP), later)
    steps = steps[steps <= descent.steps].tolist()
    with np.errstate(all="ignore"):
        x, curves = _curves(panels, steps)
    film = {
        "status": descent.status,
        "names": descent.names,
        "pair": panels.pair,
        "path": descent.free_path[:, panels.pair],
        "costs": descent.costs,
        "steps": steps,
        "x": x,
        "curves": curves,
        "one_x": panels.one_x,
        "stability": stability(descent),
    }
    return {"film": film | (_contours(descent, panels.pair, choices) if len(panels.pair) == 2 else {})}


def _curves(panels: Panels, steps: list[int]) -> tuple[Array, list[Array]]:
    across = panels.grid if panels.one_x else panels.rows.y
    kept = np.unique(np.linspace(0, len(across) - 1, _CURVE_POINTS).astype(int))
    return across[kept], [panels.curve(step).y[kept] for step in steps]


def _contours(descent: Descent, pair: list[int], choices: Choices) -> Page:
    names = [descent.names[i] for i in pair]
    first, second, costs = descent.cost_grid(names[0], names[1], _MESH, _window(descent, pair, choices.window))
    known = np.isfinite(costs)
    # The root spaces the contours of a bowl evenly, and the cap keeps a steep corner from taking them all.
    height = np.sqrt(np.where(known, costs - costs[known].min(initial=np.inf), np.nan))
    height = np.minimum(height, np.quantile(height[known], _SHADED)) if known.any() else height
    return {"contours": {"x": first, "y": second, "z": height}, "window": [first[[0, -1]], second[[0, -1]]]}


def _window(descent: Descent, pair: list[int], before: Sequence[Span] | None) -> Sequence[Span]:
    """The map stays as it was for as long as it holds the path, so that it does not move under the pointer."""
    path = descent.free_path[: 1 if descent.status == "diverged" else None, pair]
    if before and ((np.transpose(before)[0] <= path) & (path <= np.transpose(before)[1])).all():
        return before
    ends, exact = np.array(window_over(descent, pair)), descent.exact
    if exact and descent.problem.free.design and not exact.solution.estimates.undetermined:
        # Room for the whole contour through the start, so that the bowl looks like one.
        rise = np.sqrt(max(2 * exact.n * descent.costs[0] - exact.rss, 0.0))
        half_width = _ROOM * rise * np.linalg.norm(exact.solution.estimates.param_cov_factor[pair], axis=1)
        best = descent.best[pair]
        ends = np.transpose([np.minimum(ends[:, 0], best - half_width), np.maximum(ends[:, 1], best + half_width)])
    return [(low, high) for low, high in ends.tolist()]
