"""Choose between models."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.data.block import Block
from slopewise.errors import FitError, InputError
from slopewise.models.catalogue import CATALOGUE, lookup
from slopewise.models.model import named_model
from slopewise.models.printing import Notation
from slopewise.problem import Problem
from slopewise.results.comparison import Comparison, Entry
from slopewise.results.equation import left_side
from slopewise.results.fit import Fit
from slopewise.results.result import warn_of
from slopewise.table import listed
from slopewise.verbs import options
from slopewise.verbs.fit import fitted
from slopewise.verbs.pose import ModelLike, mentioned, pose
from slopewise.verbs.roles import names_in, opened

MAX_MODELS = 100
_EXACT = (1e-10, 1e-14)  # of the response's norms about its mean and about zero: residuals below this tie


def compare(
    data: Any = None,
    models: Iterable[ModelLike] | ModelLike | None = None,
    *,
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    weights: Any = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Comparison:
    """Fit several models to the same rows and rank them by AICc. The other arguments are those of `fit`.

    By default the spreadsheet trendline families and the monotonic named curves compete. Peaks and waves do only when
    named, since a searched position or frequency beats a line even on pure noise.
    """
    named = [] if models is None else [models] if isinstance(models, str) or callable(models) else list(models)
    if len(named) > MAX_MODELS:
        raise InputError(f"There are {len(named):,} models to compare, and the limit is {MAX_MODELS}. Name fewer.")
    candidates = named or [name for name, row in CATALOGUE.items() if row.competes]
    excluded = options.rows_to_exclude(exclude)
    wanted = [*(names_in(x) or ()), *(names_in(y) or ()), *(name for m in candidates for name in mentioned(m))]
    table, reading = opened(data, wanted, excluded, reading)
    shared = {"x": x, "y": y, "sigma": sigma, "weights": weights, "exclude": excluded, "x_range": x_range, **reading}
    problems = _on_the_same_rows(table, candidates, shared)
    reference = next((problem for problem in problems.values() if problem.model.left is None), None)
    response = _response(reference or next(iter(problems.values())))
    entries, skipped = [], {}
    for name, problem in problems.items():
        try:
            if _response(problem) != response:
                raise InputError(f"It fits {_response(problem)}, not {response}, so its residuals cannot be compared.")
            entries.append(_entry(name, problem, asked=bool(named)))
        except (InputError, FitError) as error:
            skipped[name] = error
    if not entries:
        name, reason = next(iter(skipped.items()))
        raise type(reason)(f"None of the models applies. For {name}: {reason}")
    result = Comparison.of(entries, {name: str(error) for name, error in skipped.items()})
    warn_of(result.best.cautions)
    return result


def _on_the_same_rows(table: Any, models: Sequence[ModelLike], shared: dict[str, Any]) -> dict[str, Problem]:
    """A row that any model has to skip is skipped by all."""

    def posed(**more: Any) -> dict[str, Problem]:
        problems: dict[str, Problem] = {}
        plain = None
        for model in dict.fromkeys(models):
            name = lookup(model) if isinstance(model, str) else None
            if plain and name in CATALOGUE:
                problem = replace(plain, model=named_model(name))
            else:
                problem = pose(table, model, verb="compare", **shared, **more)
                plain = problem if name in CATALOGUE else plain
            label = problem.model.name
            while label in problems and problem.model.is_function:
                label += "'"
            problems[label] = problem
        return problems

    problems = posed()
    used = {frozenset(problem.data.layout.columns) for problem in problems.values()}
    return problems if len(used) == 1 else posed(carry=sorted(frozenset.union(*used), key=lambda c: c.name))


def _response(problem: Problem) -> str:
    return Notation(problem.data.layout.short_names).write(left_side(problem))


def _entry(name: str, problem: Problem, asked: bool) -> Entry:
    """AICc counts the variance as a parameter, unless sigma states it."""
    k = len(problem.model.params) + (not problem.absolute)
    fit = fitted(problem)
    n = fit.n
    if n - k - 1 <= 0:
        raise InputError(f"It needs at least {k + 2} rows to be ranked, and there are {n}.")
    if not asked and fit.solution.undetermined:
        raise FitError(f"The data cannot determine {listed(fit.solution.undetermined, quote=False)}.")
    if not asked and problem.model.design is None and not _monotonic(fit):
        raise FitError("Its best fit has a pole inside the data.")
    if problem.absolute:
        misfit = fit.rss
    else:
        floor = float(np.dot(_EXACT, fit.totals))
        misfit = n * (2 * math.log(max(fit.solution.norm, floor, 1e-300)) - math.log(n))
    if problem.follows_fit:  # each model then has weights of its own
        misfit -= 2 * fit.data.reduce(_log_weights)
    return Entry(name, fit, misfit + 2 * k + 2 * k * (k + 1) / (n - k - 1))


def _monotonic(fit: Fit) -> bool:
    x = np.unique(fit.data.outline.x[0])
    values = fit.values_at([x], len(x))
    steps, slack = np.diff(values), 1e-9 * np.ptp(values)
    return bool((steps >= -slack).all() or (steps <= slack).all())


def _log_weights(block: Block) -> float:
    return 0.0 if block.w is None else float(np.log(block.w).sum())
