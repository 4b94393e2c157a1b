"""What a ranking of models shows."""

from typing import Any

from slopewise.inference import prediction
from slopewise.report.document import Chart, Marks
from slopewise.report.style import Style
from slopewise.results import fit_chart

_DRAWN = 3


def chart(ranked: Any, style: Style) -> Chart:
    """The best few over the points, and their residuals."""
    best, shown = ranked.best, ranked.entries[:_DRAWN]
    x = best.layout.x
    if len(x) != 1 or x[0].kind == "text" or any(entry.fit.layout.x != x for entry in shown):
        return Chart([entry.fit.chart().panels[0]._replace(title=entry.model) for entry in shown])
    top, below = best.chart().panels
    block = fit_chart.drawn(best.solution)
    grid = fit_chart.grid_over(block.x[0], top.log_x)
    curves = [marks for marks in top.marks if marks.kind not in ("line", "band")]
    residuals = [fit_chart.zero_line(grid)]
    for colour, (row, (_, fit, _)) in enumerate(zip(ranked._rows(), shown, strict=False), 1):
        label = f"{row['model']} (weight {row['weight']:.2f})"
        values = prediction.drawn(fit.solution, [grid], len(grid))
        curves.append(Marks("line" if fit is best else "dashed", grid, values, label=label, colour=colour))
        residuals.insert(1, Marks("points", block.x[0], fit.solution.estimates.residuals(block), colour=colour))
    return Chart([top._replace(marks=curves, title=""), below._replace(marks=residuals)], "residuals")
