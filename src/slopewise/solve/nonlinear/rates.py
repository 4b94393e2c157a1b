"""Least squares for differential equations: rounds of the rough search, until their best minimum is beyond doubt."""

from collections.abc import Mapping, Sequence

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.data.progress import progress
from slopewise.errors import FitError
from slopewise.estimates import Estimates, OtherMinimum
from slopewise.problem import Problem
from slopewise.solve.local.marquardt import Minima, minimise
from slopewise.solve.local.separable import Separable
from slopewise.solve.nonlinear.candidates import CHI_SQUARE_95, Candidate, answer, candidate, preferred
from slopewise.solve.rates.search import RateSearch
from slopewise.solve.search.multistart import JUDGED_ROWS, SAME, no_minima, patterned, ranked
from slopewise.solve.search.pooling import in_order

_MOST_ROUNDS = 5
_SIGNED_ROUNDS = (2, 4)  # in which negative values are tried too
_AGREEING = 4  # descents at the best minimum, for the search to end
_AGREED = 0.02  # of the cost: rough descents that end this close agree
_ROUGHNESS = 1e-5  # of the response's sum of squares: what the rough integration may add to a cost
_MOST_FINISHED = 4  # in a round
_SAME_VALUE = 0.05  # in a logarithm
_STEPS = 40
_TOLERANCE = 1e-6
_EXACT = 1e-14  # of the response's sum of squares
_SAME_CURVE = 0.01  # of the scatter
_MOST_TWINS = 2


def searched(
    problem: Problem, model: Separable, block: Block, known: Sequence[Candidate], start: Mapping[str, float]
) -> Estimates:
    """`known` holds the minimum below a complete start, if that was improper."""
    rows = in_order(block.take(spread_over(block.n, JUDGED_ROWS)))
    minima = rate_minima(problem, model, rows, start)
    found = [*known, *(candidate(problem, model, rows, theta) for theta in minima.theta.T)]
    if not found:
        raise FitError(
            "No parameter values were found at which the equations can be integrated over all the times. "
            "Check the equations and the time of the initial values, or give start values."
        )
    twins = _twins(problem, preferred(problem, found), found, rows)
    found = [twins[0], *(each for each in found if not any(each is twin for twin in twins))]
    estimates = answer(problem, model.names, found)
    if problem.start or preferred(problem, found) is not twins[0]:
        return estimates
    others = (each.outcome for each in twins[1 : 1 + _MOST_TWINS] if isinstance(each.outcome, Estimates))
    named = (OtherMinimum(each.with_bounded, estimates.residual_norm) for each in others)
    return estimates._replace(other_minima=(*named, *estimates.other_minima))


def rate_minima(problem: Problem, model: Separable, rows: Block, start: Mapping[str, float]) -> Minima:
    """The distinct minima on the rows that come near the best, lowest first."""
    search, minima = RateSearch(model, rows, start, problem.bounds), no_minima(len(model.names))
    finished: list[Array] = []
    y = rows.weigh(rows.y)
    total, dof = y @ y, max(rows.n - len(model.names), 1)
    near = 1 + 2 * CHI_SQUARE_95 / dof
    with progress("Searching", _MOST_ROUNDS) as advance:
        for turn in range(_MOST_ROUNDS):
            least = minima.cost[0] if len(minima.cost) else np.inf
            rough = search.round(minima.theta[:, 0] if len(minima.cost) else None, turn in _SIGNED_ROUNDS)
            advance(1)
            if not len(rough.cost):
                continue
            close = rough.take(rough.cost <= rough.cost[0] * near + _ROUGHNESS * total)
            new = _distinct(model, close.theta, finished)[:_MOST_FINISHED]
            finished += new
            if new:
                minima = minima.join(minimise(model, rows, np.transpose(new), search.box, _STEPS, _TOLERANCE))
                minima = minima.take(ranked(minima.cost))
                finished += list(minima.theta.T)
            if not len(minima.cost):
                continue
            agreeing = np.count_nonzero(rough.cost <= rough.cost[0] * (1 + _AGREED) + _ROUGHNESS * total * _AGREED)
            confirmed = minima.cost[0] > least * (1 - _AGREED)
            every_state_seen = search.sees_every_state and agreeing >= 2 * _AGREEING
            agreed = every_state_seen or (confirmed and (agreeing >= _AGREEING or turn > 1))
            if turn and minima.cost[0] <= _EXACT * total:
                break
            is_wrong_model = confirmed and agreeing >= _AGREEING and turn >= _SIGNED_ROUNDS[0]
            if is_wrong_model or (agreed and not _leaves_pattern(search, rows, minima.theta[:, 0], _EXACT * total)):
                break
    minima = minima.take(minima.cost <= minima.cost[:1] * near + _EXACT * total)
    kept = _distinct(model, minima.theta, [])[:_MOST_FINISHED]
    return minima.take(np.array([any(np.array_equal(each, theta) for each in kept) for theta in minima.theta.T], bool))


def _distinct(model: Separable, theta: Array, known: Sequence[Array]) -> list[Array]:
    """The columns that differ from all that are known, and from those before them."""
    part, kept = model.nonlinear, list(known)
    for column in theta.T:
        if not any(np.allclose(column[part], each[part], rtol=_SAME_VALUE, atol=0) for each in kept):
            kept.append(column)
    return kept[len(known) :]


def _leaves_pattern(search: RateSearch, rows: Block, theta: Array, exact: float) -> bool:
    r = rows.weigh(rows.y - search.model.curve.values(rows.x, theta, rows.n))
    return bool(r @ r > exact and patterned(r[np.lexsort(np.array(rows.x))], np.zeros(())))


def _twins(problem: Problem, best: Candidate, found: Sequence[Candidate], rows: Block) -> list[Candidate]:
    """The minima that draw the best one's curve with other values, as swapped rates may, and the best itself.

    No data can choose between them. First comes the nearest to any start, then one with no negative value, and then
    the one whose first rate is the faster.
    """
    estimates = best.outcome
    if not (isinstance(estimates, Estimates) and best.finite):
        return [best]
    scatter = best.residual_norm / np.sqrt(max(problem.data.summary.n - len(best.theta), 1))
    allowed = _SAME_CURVE * scatter + np.sqrt(_EXACT) * lengths(rows.weigh(rows.y))
    twins, start = [best], problem.start
    for other in found:
        if isinstance(other.outcome, Estimates) and other.finite:
            apart = lengths(rows.weigh(other.outcome.residuals(rows) - estimates.residuals(rows)))
            if apart <= allowed and not any(np.allclose(other.theta, each.theta, SAME, 0) for each in twins):
                twins.append(other)

    def order(each: Candidate) -> tuple[float, ...]:
        assert isinstance(each.outcome, Estimates)
        values = each.outcome.with_bounded
        from_start = sum(abs(values[k] - v) / (abs(values[k]) + abs(v) or 1.0) for k, v in start.items() if k in values)
        return (
            round(from_start, 3),
            int(np.count_nonzero(each.theta < 0)),
            *(-float(f"{value:.4g}") for value in each.outcome.theta),
        )

    return sorted(twins, key=order)
