"""What the curves of many groups show: all in one panel, or a small panel each, laid out as their plate is."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from slopewise.data.block import spread_over
from slopewise.errors import InputError
from slopewise.groups.estimates import GroupEstimates
from slopewise.report.document import GREY, SERIES, Chart, Marks, Panel
from slopewise.report.style import Style, styled
from slopewise.results import fit_chart
from slopewise.results.curve_marks import Trace, as_series, grid_over, line, log_axes, measured, traces_of
from slopewise.results.fit import Fit

_DRAWN = 96
_LARGEST_PLATE = 384
_MOST_OVERLAID = 3 * len(SERIES)  # on request: a longer legend does not fit beside the panel
_POINTS_IN_ALL, _LEAST_POINTS = 10_000, 300
_SMALL_CURVE = 60  # points, in a small panel
_LEAST_SPAN = 0.05  # of all the groups' x: a group with less would be a sliver on a common axis
_WELL = re.compile(r"([A-P])[ _-]?0?([1-9]|1\d|2[0-4])", re.IGNORECASE)


def chart(keys: Sequence[Any], fit_of: Callable[[Any], Fit], by_curve: GroupEstimates, style: Style) -> Chart:
    """Of very many curves, an even choice."""
    if style.layout == "overlay" and len(keys) > _MOST_OVERLAID:
        raise InputError(f"layout cannot be 'overlay' for {len(keys):,} curves; the limit is {_MOST_OVERLAID}.")
    cells = _wells(keys)
    chosen = spread_over(len(keys), _LARGEST_PLATE if cells else _DRAWN).tolist()
    names = {i: ", ".join(map(str, keys[i])) if isinstance(keys[i], tuple) else str(keys[i]) for i in chosen}
    fits = {i: fit_of(keys[i]) for i in chosen if i not in by_curve.failures}
    notes = {i: warnings[0].code for i, warnings in by_curve.warnings.items() if warnings}
    notes |= dict.fromkeys(by_curve.failures, "no fit")
    traces = _traces(fits, style)
    every = [trace for each in traces.values() for trace in each]
    base = _axes(list(fits.values()), every, style)
    comparable = _comparable(list(fits.values()), every)
    handled = ["layout", "points"] if every else ["layout"]
    few = len(keys) <= len(SERIES) and len(every) <= len(SERIES)
    if style.layout == "overlay" and fits and not every:
        raise InputError("layout cannot be 'overlay' for fits that are not drawn against one x. Use 'grid'.")
    if style.layout == "overlay" or (style.layout == "auto" and few and every and comparable):
        return styled(Chart([_overlay(base, names, traces, notes, style)]), style, handled)
    panels = []
    for i, name in names.items():
        marks = _small(fits[i], traces.get(i, []), base.log_x, style) if i in fits else []
        panel = base._replace(marks=marks, title=name, note=notes.get(i, ""))
        panels.append(fit_chart.framed(panel))
    title = f"{len(chosen)} of {len(keys):,} curves" if len(chosen) < len(keys) else ""
    grid = Chart(panels, "grid", title=title, cells=cells, one_scale=bool(cells) or comparable)
    return styled(grid, style, handled)


def _wells(keys: Sequence[Any]) -> list[tuple[int, int]]:
    """The row and column of each curve, if all are named as the wells of one plate."""
    if len(keys) > _LARGEST_PLATE:
        return []
    found = [match for key in keys if isinstance(key, str) and (match := _WELL.fullmatch(key))]
    cells = [(ord(match[1].upper()), int(match[2])) for match in found]
    if len(set(cells)) < len(keys):
        return []
    top, left = (min(each) for each in zip(*cells, strict=True))
    return [(row - top, column - left) for row, column in cells]


def _traces(fits: dict[int, Fit], style: Style) -> dict[int, list[Trace]]:
    """Along the same input for every group, or none at all."""
    most = max(_POINTS_IN_ALL // max(len(fits), 1), _LEAST_POINTS)
    traces, axis = {}, None
    for i, fit in fits.items():
        solution = fit.solution
        rows = solution.data.sample_and_extremes if style.points == "mean" else fit_chart.drawn(solution, most)
        traces[i] = traces_of(solution, rows, axis)
        if not traces[i]:
            return {}
        axis = traces[i][0].axis
    return traces


def _axes(fits: Sequence[Fit], traces: Sequence[Trace], style: Style) -> Panel:
    """The labels and scales that all the groups share."""
    labels = {fit_chart.response_label(fit.solution) for fit in fits}
    units = {fit.layout.y.unit for fit in fits}
    y_label = labels.pop() if len(labels) == 1 else units.pop() if len(units) == 1 else ""
    if not traces:
        return Panel([], f"fitted {y_label}".strip() if fits else "", y_label)
    layout = traces[0].solution.layout
    return Panel([], layout.label(layout.x[traces[0].axis]), y_label, "", *log_axes(traces, style))


def _comparable(fits: Sequence[Fit], traces: Sequence[Trace]) -> bool:
    """Whether one pair of axes suits them all."""
    if len({fit.layout.y.unit for fit in fits}) > 1:
        return False
    ends = np.array([(trace.x.min(), trace.x.max()) for trace in traces]).reshape(-1, 2)
    if not len(ends) or ends[:, 0].max() < ends[:, 1].min():
        return True
    return bool(np.median(np.diff(ends)) >= _LEAST_SPAN * np.ptp(ends))


def _overlay(
    base: Panel, names: dict[int, str], traces: dict[int, list[Trace]], notes: dict[int, str], style: Style
) -> Panel:
    marks: list[Marks] = []
    count = 0
    for i, name in names.items():
        if i not in traces:
            marks.append(Marks("hollow", np.zeros(0), np.zeros(0), label=f"{name}: {notes[i]}", colour=GREY))
        for trace in traces.get(i, []):
            own = [*measured(trace, style), *_left_out(trace), line(trace, grid_over(trace.x, base.log_x))]
            marks += as_series(own, count, ", ".join(filter(None, [name, trace.name])))
            count += 1
    return fit_chart.framed(base._replace(marks=marks))


def _left_out(trace: Trace) -> list[Marks]:
    rows = trace.solution.data.summary.left_out
    return [] if rows is None or trace.name else [Marks("hollow", rows.x[trace.axis], rows.y)]


def _small(fit: Fit, traces: Sequence[Trace], log_x: bool, style: Style) -> list[Marks]:
    if not traces:
        main, _ = fit_chart.against_fitted(fit.solution, fit_chart.drawn(fit.solution, _LEAST_POINTS))
        return [marks._replace(label="") for marks in main.marks]
    marks = []
    for i, trace in enumerate(traces):
        curve = line(trace, grid_over(trace.x, log_x, _SMALL_CURVE))._replace(colour=1)
        own = [*measured(trace, style), *_left_out(trace), curve]
        marks += as_series(own, i, trace.name) if len(traces) > 1 else own
    return marks
