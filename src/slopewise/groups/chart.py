"""What the curves of many groups show."""

from typing import Any

from slopewise.data.block import spread_over
from slopewise.inference import prediction
from slopewise.report.document import Chart, Marks, Panel
from slopewise.report.style import Style
from slopewise.results import fit_chart

_DRAWN = 96
_DRAWN_POINTS = 300


def chart(fits: Any, style: Style) -> Chart:
    """A small plot of each curve, or of an even choice of them when they are many."""
    keys = fits.keys()
    return Chart([_panel(fits, keys[i]) for i in spread_over(len(keys), _DRAWN)])


def _panel(fits: Any, key: Any) -> Panel:
    index = fits._places[key]
    if index in fits.by_curve.failures:
        return Panel([], title=f"{_label(key)}: no fit")
    fit = fits[key]
    title = ": ".join([_label(key), *(note.code for note in fits.by_curve.warnings.get(index, ())[:1])])
    block, layout = fit_chart.drawn(fit.solution, _DRAWN_POINTS), fit.solution.layout
    labels = (layout.label(layout.x[0]) if layout.x else "", fit_chart.response_label(fit.solution))
    if not layout.one_x:
        top = fit.chart().panels[0]
        return top._replace(marks=[marks._replace(label="") for marks in top.marks], title=title)
    log_x = fit_chart.crowded(block.x[0])
    grid = fit_chart.grid_over(block.x[0], log_x)
    marks = [
        Marks("points", block.x[0], block.y),
        Marks("line", grid, prediction.drawn(fit.solution, [grid], len(grid)), colour=1),
    ]
    return Panel(marks, labels[0], "" if fits.y_named else labels[1], title, log_x)


def _label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
