"""What other customary methods give, and why it differs."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.model import named_model
from slopewise.report.document import Grid, Text
from slopewise.report.numbers import general, plus_minus
from slopewise.solve.linear.solver import solve_linear
from slopewise.solve.residuals import refuse_if_changed

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

RATIOS = {"least_squares": 2, "ratio_of_totals": 1, "mean_ratio": 0}
"""Each estimate of a slope through the origin is a mean of y/x, weighted by this power of x."""
RATIO_NAMES = {"least_squares": "least-squares slope", "ratio_of_totals": "ratio of totals", "mean_ratio": "mean ratio"}


def of(fit: Fit) -> dict[str, dict[str, float]]:
    if not fit.problem.model.named or fit.model not in ("origin", "exp", "power") or fit.problem.fixed:
        return {}
    try:
        refuse_if_changed(fit.estimates)
        return _ratios(fit) if fit.model == "origin" else _spreadsheet(fit)
    except InputError:  # the source is gone, or has values with no logarithm
        return {}


def _ratios(fit: Fit) -> dict[str, dict[str, float]]:
    slope = fit.params["slope"]
    count, x_total, y_total, *sums = fit.data.reduce(partial(_ratio_sums, slope)).tolist()
    found = {}
    for name, (weight, first, second) in (("ratio_of_totals", sums[:3]), ("mean_ratio", sums[3:])):
        variance = max(second / weight - (first / weight) ** 2, 0.0) / (count - 1) if count > 1 else math.nan
        found[name] = {"slope": slope + first / weight, "slope_stderr": math.sqrt(variance)}
    if abs(x_total) < sums[0] * (1 - 1e-9):  # x of both signs: the totals cancel, and are no mean of anything
        del found["ratio_of_totals"]
    else:
        found["ratio_of_totals"]["slope"] = y_total / x_total
    return found


def _ratio_sums(slope: float, block: Block) -> Array:
    x, y = block.x[0], block.y
    some = x != 0
    size, deviation = np.abs(x[some]), y[some] / x[some] - slope
    weighted = [size.sum(), size @ deviation, size @ deviation**2]
    return np.array([len(size), x.sum(), y.sum(), *weighted, len(size), deviation.sum(), deviation @ deviation])


def _spreadsheet(fit: Fit) -> dict[str, dict[str, float]]:
    design = named_model("line").design
    assert design is not None
    logs = fit.data.map(partial(_logarithms, fit.origin if fit.model == "exp" else None))
    line = solve_linear(design, logs).values
    with np.errstate(over="ignore"):
        return {"spreadsheet": {"a": float(np.exp(line["intercept"])), "b": line["slope"]}}


def _logarithms(origin: float | None, block: Block) -> Block:
    if block.y.min() <= 0 or (origin is None and block.x[0].min() <= 0):
        raise InputError("A spreadsheet trendline needs values above zero.")
    return Block([np.log(block.x[0]) if origin is None else block.x[0] - origin], np.log(block.y), block.rows)


def explained(fit: Fit) -> list[Text | Grid]:
    found = fit.alternatives
    if not found:
        return []
    x, y = fit.layout.short_names[:2]
    if "spreadsheet" in found:
        a, b = (general(value, 6) for value in found["spreadsheet"].values())
        return [
            Text(
                f"A spreadsheet trendline gives a = {a}, b = {b}. It fits a straight line to ln({y}), so small values "
                f"count as much as large ones: right if the scatter is a fixed percentage of {y}. The fit above "
                f"minimises the misses in {y} itself."
            )
        ]
    plain = fit.problem.weighting is None and fit.problem.loss == "squares"
    if plain:
        found = {"least_squares": {"slope": fit.params["slope"], "slope_stderr": fit.stderr["slope"]}} | found
    how = {2: (f"{x}²", "is the same everywhere"), 1: (x, f"grows as √{x}"), 0: ("1", f"grows in step with {x}")}
    rows = [(RATIO_NAMES[name], plus_minus(*values.values()), *how[RATIOS[name]]) for name, values in found.items()]
    caption = (
        f"Why is the slope not the average of {y}/{x}? Each of these is a weighted mean of {y}/{x}, and each is the "
        "best estimate under a different kind of scatter."
    )
    if not plain:
        caption += " They ignore this fit's weights and loss."
    if not fit.data.sample.x[0].all():
        caption += f" Rows where {x} is 0 have no ratio."
    return [
        Grid(("estimate", "value", "weights", "best when the scatter"), rows, caption),
        *map(Text, fit.diagnostics.ratio_advice),
    ]
