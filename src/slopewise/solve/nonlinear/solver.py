"""Least squares for a model that is not linear in its parameters: find the minima, check the best, search on."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from slopewise.algebra.batched import box_of
from slopewise.columns import Array
from slopewise.data.block import Block, spread_over
from slopewise.errors import FitError
from slopewise.estimates import Estimates
from slopewise.problem import Problem
from slopewise.solve.domain import check_rows
from slopewise.solve.local.cancellation import minimise_soundly
from slopewise.solve.local.marquardt import approach
from slopewise.solve.local.separable import Separable, separable_of
from slopewise.solve.nonlinear import rates
from slopewise.solve.nonlinear.candidates import Candidate, answer, candidate, contenders, far_origin, preferred
from slopewise.solve.nonlinear.conclude import canonical
from slopewise.solve.nonlinear.doubts import in_doubt, leaves_pattern, simpler_fits
from slopewise.solve.nonlinear.twins import with_twins
from slopewise.solve.search.fringes import fringe_seeds
from slopewise.solve.search.functions import FunctionSearch
from slopewise.solve.search.multistart import JUDGED_ROWS, Search
from slopewise.solve.search.poles import pole_of
from slopewise.solve.search.pooling import in_order, pooled_in_one_pass, thinned
from slopewise.solve.search.waves import waves_in

_MOST_STEPS = 500
_HANDOVER = 1e-4  # of the cost: when a step would gain less, undamped steps take over
_LIKELIHOOD_ROWS = 2000  # on more, few counts are strays that least squares can ignore
_LIKELIHOOD_STARTS = 4
_LIKELIHOOD_STEPS = 50
_CELLS, _CELLS_FOR_WAVES = 1 << 16, 1 << 19  # into which a pass pools the rows


@np.errstate(all="ignore")
def solve_nonlinear(problem: Problem, may_search: bool = True) -> Estimates:
    try:
        return _minimum(problem, may_search)
    except FitError as error:
        raise FitError(f"{error}{_advice(problem)}") from None


def _advice(problem: Problem) -> str:
    if not (origin := far_origin(problem)):
        return ""
    name, at = problem.data.layout.short_names[0], f"{origin:.15g}"
    return f" With {name} so far from zero, type the formula in ({name} - {at}), or a power in ({name}/{at})."


def _minimum(problem: Problem, may_search: bool) -> Estimates:
    """Downhill from the start if it is complete. If it is not, or leads to no proper minimum, by a search."""
    free = problem.free
    model, block = separable_of(free.expr, free.params), _sample_of(problem)
    intact = not problem.model.traits.row_wise
    started = all(name in problem.start for name in model.names[model.nonlinear])
    candidates = []
    if started:
        found, proper = _from_start(problem, model, block, intact)
        if isinstance(found.outcome, Estimates) and (proper or not may_search):
            return found.outcome
        candidates = [found] if found.residual_norm < np.inf else []
    if problem.model.places_peaks:
        from slopewise.solve.nonlinear.placed import placed_minima

        if placed := placed_minima(problem):
            return answer(problem, model.names, [*candidates, *placed])
    if model.curve.is_integrated:
        return rates.searched(problem, model, block, candidates, {} if started else problem.start)
    search = _search(problem, model, block, intact, {} if started else problem.start)
    candidates = _searched(problem, search, candidates)
    candidates += _by_likelihood(problem, search, candidates)
    if not candidates:
        check_rows([model.expr], problem.data)
        raise FitError(
            "No parameter values were found at which the model has a value on every row. "
            "Check the formula, or give start values."
        )
    estimates = answer(problem, model.names, candidates)
    return estimates if problem.start else with_twins(problem, estimates, search.equals)


def _from_start(problem: Problem, model: Separable, block: Block, intact: bool) -> tuple[Candidate, bool]:
    """The minimum below the start, and whether it passes the last check. A pole that the start has is wanted."""
    rows = block if intact or block.n <= JUDGED_ROWS else thinned(block, JUDGED_ROWS, block.y - block.y.mean())
    rows = rows if intact else in_order(rows)
    start, box = np.array([[problem.start.get(name, 0.0)] for name in model.names]), box_of(problem.bounds, model.names)
    minima = minimise_soundly(model, rows, start, box, _MOST_STEPS, _HANDOVER)
    if not np.isfinite(minima.cost[0]):
        return Candidate(start[:, 0], np.inf, FitError()), False
    found = candidate(problem, model, rows, minima.theta[:, 0])
    start[model.linear, 0] = found.theta[model.linear]
    new_pole = found.pole and pole_of(model.curve, rows.x, start[:, 0]) is None
    return found, found.finite and not new_pole and not simpler_fits(model, rows, found.theta, box).size


def _sample_of(problem: Problem) -> Block:
    block = problem.data.sample_and_extremes.unadjusted()
    if not block.n:
        problem.data.reduce(len)  # says why there are no rows
    return _in_safe_units(block)


def _in_safe_units(block: Block) -> Block:
    """Weighted so that no square overflows."""
    size = float(np.abs(block.weigh(block.y)).max())
    return block if 1e-60 < size < 1e60 or not size else block._replace(w=block.weigh(np.full(block.n, 1 / size)))


def _search(problem: Problem, model: Separable, block: Block, intact: bool, start: Mapping[str, float]) -> Search:
    """Pooling could lose a fast wave, and beyond the rows that are kept it takes a pass, which few parts can spare."""
    n = problem.data.summary.n
    if not model.curve.has_formula:
        return FunctionSearch(model, block if intact else in_order(block), start, problem.bounds, n, intact)
    few_parts = model.nonlinear.stop - model.nonlinear.start <= 2
    if len(block.x) == 1 and not waves_in(model.expr) and (block.n == n or not few_parts):
        return _pooled_search(problem, model, block, start)
    return Search(model, in_order(block), start, problem.bounds, n)


def _pooled_search(problem: Problem, model: Separable, block: Block, start: Mapping[str, float]) -> Search:
    n = problem.data.summary.n
    if block.n < n:
        cells = min(_CELLS_FOR_WAVES if waves_in(model.expr) else _CELLS, n)
        block = _in_safe_units(pooled_in_one_pass(problem.data, cells))
    return Search(model, in_order(block), start, problem.bounds, n, pool=True)


def _searched(problem: Problem, search: Search, known: list[Candidate]) -> list[Candidate]:
    """With what the search finds and, if the best of it is in doubt, what searching on finds."""
    waiting = contenders(problem, search, search.run(), known)
    traits = problem.model.traits
    if traits.slow or not traits.row_wise or not len(search.open):
        return [*known, *waiting]
    if not problem.model.has_formula:  # calls are dear, so only a plainly poor fit is worth more of them
        found = [*known, *waiting]
        if found and leaves_pattern(search, preferred(problem, found)):
            found += list(contenders(problem, search, search.further(np.transpose([c.theta for c in found])), found))
        return found
    found, fringes = [*known, *islice(waiting, 1)], fringe_seeds(search)
    doubtful = (
        not found or bool(fringes.size) or in_doubt(problem, search, min(found, key=lambda each: each.residual_norm))
    )
    if not (doubtful and _is_sample(search)):  # a sample's runners-up are slow to finish, and pooling will rank them
        found += waiting
    return _searched_on(problem, search, found, fringes) if doubtful else found


def _by_likelihood(problem: Problem, search: Search, known: list[Candidate]) -> list[Candidate]:
    """A better minimum for counts, if one lies below the least-squares fits of softened counts.

    Squares forgive a curve that gives a stray count no chance, such as a step or a narrow peak, and from there the
    likelihood has no slope to follow. A curve through counts that are moved off their limits gives every one a chance.
    """
    noise, model, rows = problem.noise, search.model, problem.data.sample
    if not noise.counts or (problem.model.traits.slow and any(each.finite for each in known)):
        return []
    if not search.intact:
        rows = in_order(rows.take(spread_over(rows.n, _LIKELIHOOD_ROWS)))
    softened = noise.softened(rows).unadjusted()
    if model.curve.has_formula:
        gentle = Search(model, softened, search.start, problem.bounds, rows.n)
    else:
        gentle = FunctionSearch(model, softened, search.start, problem.bounds, rows.n, search.intact)
    starts = gentle.run().theta[:, :_LIKELIHOOD_STARTS]
    if not starts.size:
        return []
    whole = separable_of(model.expr, model.names, project=False)
    found = approach(whole, rows, starts, search.box, _LIKELIHOOD_STEPS, _HANDOVER)
    best = int(found.cost.argmin())
    solved = [each.theta for each in known if each.residual_norm < np.inf]
    least = whole.costs(rows, np.transpose(solved), search.box).min() if solved else np.inf
    if not found.cost[best] < least * (1 - _HANDOVER):
        return []
    return [candidate(problem, model, rows.unadjusted(), found.theta[:, best])]


def _is_sample(search: Search) -> bool:
    """Whether it skips rows that could be pooled."""
    return not search.pool and len(search.block.x) == 1 and search.rows.n < search.total


def _searched_on(problem: Problem, search: Search, found: list[Candidate], fringes: Array) -> list[Candidate]:
    model, starts = search.model, [fringes, _relaxed(problem, search)]
    for each in found:
        starts += [each.theta[:, None], simpler_fits(model, search.judged, each.theta, search.box)]
    seeds, searches = np.hstack(starts), [search]
    if _is_sample(search):
        pooled = _pooled_search(problem, model, search.block, search.start)
        searches = [pooled, search] if waves_in(model.expr) else [pooled]
    for wider in searches:
        new = contenders(problem, wider, wider.further(seeds), found)
        found = [*found, *(islice(new, 1) if _is_sample(wider) else new)]
    if found and preferred(problem, found).pole:
        found = [*found, *contenders(problem, searches[0], searches[0].further(seeds, without_poles=True), found)]
    return found


def _relaxed(problem: Problem, search: Search) -> Array:
    """The minima with no bounds or fixed values, where amplitudes are projected and nothing stands in the way."""
    if not (problem.fixed or problem.bounds):
        return np.zeros((len(search.model.names), 0))
    model = separable_of(problem.model.expr, problem.model.params)
    theta = Search(model, search.block, search.start, {}, search.total, pool=search.pool).run().theta
    return theta[[model.names.index(name) for name in search.model.names]]


@np.errstate(all="ignore")
def rough_guess(problem: Problem) -> dict[str, float]:
    """A start in the right valley, for methods that only go downhill. Given starts are kept."""
    free = problem.free
    model = separable_of(free.expr, free.params)
    block = _sample_of(problem)
    if problem.model.places_peaks:
        from slopewise.solve.nonlinear.placed import rough_placement

        theta = rough_placement(problem)
    else:
        theta = _search(problem, model, block, not problem.model.traits.row_wise, problem.start).rough()
    if theta is None:
        check_rows([free.expr], problem.data)
        raise FitError("No start was found at which the model has a value on every row. Give start values.")
    guess = canonical(problem, dict(zip(model.names, theta.tolist(), strict=True))) if not problem.start else None
    values = guess or dict(zip(model.names, theta.tolist(), strict=True))
    return {name: problem.start.get(name, values[name]) for name in free.params}
