"""What a fit of several responses shows: all on one pair of axes if they share a unit, or else a panel each."""

from collections.abc import Sequence

import numpy as np

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.report.document import GREY, SERIES, Chart, Marks, Panel
from slopewise.report.style import Style, styled
from slopewise.responses import JointSolution
from slopewise.results import fit_chart
from slopewise.results.curve_marks import as_series

_FLATTENED = 0.04  # of the common range: a response that spans less cannot be read there
_MOST_IN_ROW = 3
_MOST_EQUATIONS = 3  # above a panel


def chart(solution: JointSolution, equation: str, style: Style) -> Chart:
    parts = solution.parts
    can_overlay = len({part.layout.x for part in parts.values()}) == 1 and next(iter(parts.values())).layout.one_x
    if style.layout == "overlay" and not can_overlay:
        raise InputError("layout cannot be 'overlay' for responses that are not drawn against one x. Use 'grid'.")
    own = Style(style.x_scale, "linear" if style.y_scale == "auto" else style.y_scale, points=style.points)
    each = {name: fit_chart.chart(part, "", own).panels for name, part in parts.items()}
    mains = [panels[0] for panels in each.values()]
    labels = [fit_chart.response_label(part) if part.model.left else name for name, part in parts.items()]
    units = {"" if part.model.left else part.layout.y.unit for part in parts.values()}
    is_readable = can_overlay and len(units) == 1 and len(mains) <= len(SERIES) and _of_like_size(mains)
    if style.layout == "grid" or (style.layout == "auto" and not is_readable):
        return _apart(mains, style)
    unit = f" ({units.pop()})" if len(units) == 1 and all(units) else ""
    top = _overlaid(mains, labels)._replace(y_label=listed(labels, 4, quote=False) + unit)
    top = fit_chart.framed(top._replace(equation=equation if len(mains) <= _MOST_EQUATIONS else ""))
    if not solution.data.has_values:
        return styled(Chart([top]), style, ["layout"])
    below = _overlaid([panels[1] for panels in each.values()], [""] * len(each))._replace(log_x=top.log_x)
    return styled(Chart([top, below], "residuals"), style, ["layout", "points"])


def _of_like_size(panels: Sequence[Panel]) -> bool:
    heights = [np.concatenate([marks.y[np.isfinite(marks.y)] for marks in panel.marks]) for panel in panels]
    return bool(min(map(np.ptp, heights)) >= _FLATTENED * np.ptp(np.concatenate(heights)))


def _overlaid(panels: Sequence[Panel], names: Sequence[str]) -> Panel:
    marks: list[Marks] = []
    for i, (panel, name) in enumerate(zip(panels, names, strict=True)):
        marks += as_series([each for each in panel.marks if each.colour != GREY], i, name)
    zero_lines = [each for panel in panels for each in panel.marks if each.colour == GREY]
    widest = sorted(zero_lines, key=lambda line: np.ptp(line.x))[-1:]
    return panels[0]._replace(marks=[*marks, *widest], log_x=all(panel.log_x for panel in panels), y_range=None)


def _apart(panels: Sequence[Panel], style: Style) -> Chart:
    """A few have axes labelled for each. More make a grid, where titles name them."""
    handled = ["layout", "points"]
    if len(panels) > _MOST_IN_ROW:
        x_label = ", ".join(dict.fromkeys(panel.x_label for panel in panels))
        named = [_unlabelled(panel)._replace(title=panel.y_label, x_label=x_label, y_label="") for panel in panels]
        return styled(Chart(named, "grid"), style, handled)
    others = [styled(Chart([_unlabelled(panel)]), style._replace(title=None), handled) for panel in panels[1:]]
    return styled(Chart([panels[0], *(other.panels[0] for other in others)]), style, handled)


def _unlabelled(panel: Panel) -> Panel:
    return panel._replace(marks=[marks._replace(label="") for marks in panel.marks])
