"""What other customary methods give, and why it differs."""

import math
from functools import partial

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.errors import InputError
from slopewise.models.model import named_model
from slopewise.noise.residuals import refuse_if_changed
from slopewise.solution import Solution
from slopewise.solve.linear.solver import solve_linear

_CLEARLY_LIKELIER = 2.0  # in log-likelihood
RATIOS = {"least_squares": 2, "ratio_of_totals": 1, "mean_ratio": 0}
"""Each estimate of a slope through the origin is a mean of y/x, weighted by this power of x."""
RATIO_NAMES = {"least_squares": "least-squares slope", "ratio_of_totals": "ratio of totals", "mean_ratio": "mean ratio"}


def of(solution: Solution) -> dict[str, dict[str, float]]:
    found = _of_model(solution)
    if solution.correction:
        found["textbook"] = {f"{name}_stderr": error for name, error in solution.textbook.stderr.items()}
    return found


def _of_model(solution: Solution) -> dict[str, dict[str, float]]:
    if solution.model.alternative is None or solution.problem.fixed:
        return {}
    try:
        refuse_if_changed(solution.estimates, solution.data)
        return _ratios(solution) if solution.model.alternative == "mean of ratios" else _spreadsheet(solution)
    except InputError:  # the source is gone, or has values with no logarithm
        return {}


def _ratios(solution: Solution) -> dict[str, dict[str, float]]:
    slope = solution.params["slope"]
    count, x_total, y_total, *sums = solution.data.reduce(partial(_ratio_sums, slope)).tolist()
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


def _spreadsheet(solution: Solution) -> dict[str, dict[str, float]]:
    design = named_model("line").design
    assert design is not None
    logs = solution.data.map(
        partial(_logarithms, solution.model.origin if solution.model.alternative == "line in log y" else None)
    )
    line = solve_linear(design, logs).values
    with np.errstate(over="ignore", under="ignore"):
        at_origin, at_zero = np.exp(line["intercept"] - line["slope"] * np.array([0, solution.model.origin])).tolist()
    return {
        "spreadsheet": {
            "a": at_zero,
            "b": line["slope"],
            **({"a_at_origin": at_origin} if solution.model.origin else {}),
        }
    }


def _logarithms(origin: float | None, block: Block) -> Block:
    if block.y.min() <= 0 or (origin is None and block.x[0].min() <= 0):
        raise InputError("A spreadsheet trendline needs values above zero.")
    return Block([np.log(block.x[0]) if origin is None else block.x[0] - origin], np.log(block.y), block.rows)


def ratio_advice(solution: Solution) -> list[str]:
    """Which kind of scatter makes these residuals likeliest."""
    if solution.model.alternative != "mean of ratios":
        return []
    block = solution.data.sample
    size = np.abs(block.x[0][block.x[0] != 0])
    ratios = block.y[block.x[0] != 0] / block.x[0][block.x[0] != 0]
    scores = {}
    for name, k in RATIOS.items():
        weights = (size / size.max()) ** k
        squares = weights @ (ratios - np.average(ratios, weights=weights)) ** 2
        if not squares > 0:
            return []
        scores[name] = (np.log(weights).sum() - math.log(weights.sum()) - (len(size) - 1) * math.log(squares)) / 2
    close = [RATIO_NAMES[name] for name, score in scores.items() if score > max(scores.values()) - _CLEARLY_LIKELIER]
    if len(close) == 1:
        return [f"The scatter of these data favours the {close[0]}."]
    if len(close) == 2:
        return [f"The scatter of these data favours the {close[0]} or the {close[1]}, and cannot tell those two apart."]
    return ["The scatter of these data cannot tell which of the three is best."]
