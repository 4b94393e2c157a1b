"""What a ranking of models shows: the best few over the points, and their residuals."""

from collections.abc import Sequence

from slopewise.report.document import Chart, Marks
from slopewise.report.style import Style, styled
from slopewise.results import fit_chart
from slopewise.results.curve_marks import Trace, grid_over, line
from slopewise.results.fit import Fit

_DRAWN = 3


def chart(ranked: Sequence[tuple[str, Fit, float]], style: Style) -> Chart:
    """Given each model's name, fit and Akaike weight, best first."""
    shown, best = ranked[:_DRAWN], ranked[0][1]
    of_rows = Style(style.x_scale, style.y_scale, points=style.points)
    if best.layout.responses:
        return best.chart(style)
    if not best.layout.one_x or any(fit.layout.x != best.layout.x for _, fit, _ in shown):
        panels = [fit.chart(of_rows).panels[0]._replace(title=model) for model, fit, _ in shown]
        others = [styled(Chart([panel]), style._replace(title=None), ["points"]).panels[0] for panel in panels[1:]]
        return styled(Chart([panels[0], *others]), style, ["points"])
    top, below = best.chart(of_rows).panels
    rows = fit_chart.drawn(best.solution)
    grid = grid_over(rows.x[0], top.log_x)
    curves = [marks for marks in top.marks if marks.kind not in ("line", "band")]
    residuals = [fit_chart.zero_line(grid)]
    for i, (model, fit, weight) in enumerate(shown):
        curve = line(Trace(fit.solution, 0, rows), grid)._replace(kind="dashed" if i else "line")
        curves.append(curve._replace(label=f"{model} (weight {weight:.2f})", colour=i + 1, symbol=i))
        own = fit_chart.drawn(fit.solution)
        residuals.insert(1, Marks("points", own.x[0], fit_chart.residuals(fit.solution, own), colour=i + 1, symbol=i))
    panels = [fit_chart.framed(top._replace(marks=curves, equation="")), below._replace(marks=residuals)]
    return styled(Chart(panels, "residuals"), style, ["points"])
