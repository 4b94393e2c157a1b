"""Choose between models."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.columns import Column, listed
from slopewise.data.stacking import own_layout, response_of
from slopewise.errors import FitError, InputError
from slopewise.inference.equation import left_side
from slopewise.models import expression as e
from slopewise.models.catalogue import CATALOGUE, competitors, lookup
from slopewise.models.categories import for_each_level, names_for
from slopewise.models.model import named_model
from slopewise.models.printing import Notation
from slopewise.problem import Problem
from slopewise.results import ranking
from slopewise.results.comparison import Comparison
from slopewise.results.fit import Fit
from slopewise.results.result import warn_of
from slopewise.verbs import options
from slopewise.verbs.build import build_problem
from slopewise.verbs.fit import fitted
from slopewise.verbs.roles import names_in, opened
from slopewise.verbs.spec import ModelLike, Spec

MAX_MODELS = 100

Constraints = Mapping[str, Mapping[str, Any]]
"""`start`, `fixed` and `bounds`, each by parameter name."""


def compare(
    data: Any = None,
    models: Iterable[ModelLike] | ModelLike | None = None,
    *,
    x: Any = None,
    y: Any = None,
    sigma: Any = None,
    sigma_x: Any = None,
    weights: Any = None,
    loss: str = "squares",
    noise: str = "normal",
    trials: Any = None,
    systematic: Any = None,
    covariance: Any = None,
    errors: str = "auto",
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    exclude: Iterable[int] = (),
    x_range: tuple[Any, Any] | None = None,
    **reading: Any,
) -> Comparison:
    """Fit several models to the same rows and rank them by AICc. The other arguments are those of `fit`.

    By default the spreadsheet trendline families and the monotonic named curves compete. Peaks and waves do only when
    named, since a searched position or frequency beats a line even on pure noise.

    `start`, `fixed` and `bounds` apply to every model that has a parameter of that name.
    """
    spec = Spec.of("compare", locals())._replace(start=None, fixed=None, bounds=None)
    named = [] if models is None else [models] if isinstance(models, str) or callable(models) else list(models)
    if len(named) > MAX_MODELS:
        raise InputError(f"There are {len(named):,} models to compare, and the limit is {MAX_MODELS}. Name fewer.")
    candidates = named or competitors()
    mentioned = [name for model in candidates for name in spec._replace(model=model).mentioned]
    spec = opened(spec, [*(names_in(x) or ()), *(names_in(y) or ()), *mentioned])
    constraints = _given(start=start, fixed=fixed, bounds=bounds)
    problems = _on_the_same_rows(spec, candidates, constraints)
    _check_names(constraints, problems.values())
    reference = next((problem for problem in problems.values() if problem.model.left is None), None)
    response = _response(reference or next(iter(problems.values())))
    fits, short, skipped = {}, [], {}
    for name, problem in problems.items():
        try:
            if _response(problem) != response:
                raise InputError(f"It fits {_response(problem)}, not {response}, so its residuals cannot be compared.")
            fits[name] = _fit(_constrained(problem, constraints), asked=bool(named))
        except (InputError, FitError) as error:
            skipped[name] = error
        free = len(
            set(problem.model.params) - for_each_level(constraints.get("fixed", {}), problem.model.params).keys()
        )
        needed = ranking.rows_needed(free, problem.noise)
        if _response(problem) == response and 0 < (n := problem.data.summary.n) < needed:
            short.append(name)
            skipped[name] = InputError(f"It needs at least {needed} rows to be ranked, and there are {n}.")
    if not fits.keys() - skipped.keys():
        name, reason = next(iter(skipped.items()))
        raise type(reason)(f"None of the models applies. For {name}: {reason}")
    result = ranking.ranked(fits, short, {name: str(error) for name, error in skipped.items()})
    warn_of(result.best.warnings)
    return result


def _given(**constraints: Any) -> Constraints:
    for option, values in constraints.items():
        if values is not None and not isinstance(values, Mapping):
            raise InputError(f"{option} takes a dict by parameter name, which applies to each model that has the name.")
    return {option: values for option, values in constraints.items() if values}


def _check_names(constraints: Constraints, problems: Iterable[Problem]) -> None:
    params = list(dict.fromkeys(name for problem in problems for name in problem.model.params))
    for option, values in constraints.items():
        options.values_by_name(option, dict.fromkeys(values, 0), params)
    # A fault in a value is the caller's, and no reason to pass over a model. The spare name keeps one parameter free.
    options.constraints([*params, ""], **constraints)


def _constrained(problem: Problem, constraints: Constraints) -> Problem:
    params = problem.model.params
    known = names_for(params)
    own = {option: {k: v for k, v in values.items() if k in known} for option, values in constraints.items()}
    start, fixed, bounds = options.constraints(params, **own)
    return replace(problem, start=start, fixed=fixed, bounds=bounds).within_domain()


def insisting(spec: Spec, names: Collection[str]) -> Spec:
    """With bounds that hold nothing back, and say only that these names in a formula are parameters and no slips."""
    return spec._replace(bounds={name: (None, None) for name in spec.mentioned if name in names} | (spec.bounds or {}))


def _on_the_same_rows(spec: Spec, models: Sequence[ModelLike], constraints: Constraints) -> dict[str, Problem]:
    """A row that any model has to skip is skipped by all."""
    insisted = {name for values in constraints.values() for name in values}

    def built(carry: Sequence[Column] = ()) -> dict[str, Problem]:
        problems: dict[str, Problem] = {}
        plain = None
        for model in dict.fromkeys(models):
            name = lookup(model) if isinstance(model, str) else None
            if plain and name in CATALOGUE:
                problem = replace(plain, model=named_model(name))
            else:
                problem = build_problem(insisting(spec._replace(model=model), insisted), carry)
                plain = problem if name in CATALOGUE and problem.data.layout.x else plain
            label = problem.model.name
            while label in problems and problem.model.function:
                label += "'"
            problems[label] = problem
        return problems

    problems = built()
    used = {
        frozenset(problem.data.layout.columns) for problem in problems.values() if not problem.data.layout.responses
    }
    return problems if len(used) <= 1 else built(carry=sorted(frozenset.union(*used), key=lambda c: c.name))


def _response(problem: Problem) -> str:
    if (layout := problem.data.layout).responses:
        each = []
        for index, n in enumerate(np.bincount(response_of(problem.data.sample))):
            notation = Notation(own_layout(layout, index, False).short_names)
            each.append(f"{n:,} readings of {notation.write(e.branch(left_side(problem), index))}")
        return listed(sorted(each), len(each), quote=False)
    return Notation(problem.data.layout.short_names).write(left_side(problem))


def _fit(problem: Problem, asked: bool) -> Fit:
    """A model that nobody asked for competes only with a fit that is sound."""
    fit = fitted(problem)
    if not asked and fit.solution.estimates.undetermined:
        raise FitError(f"The data cannot determine {listed(fit.solution.estimates.undetermined, quote=False)}.")
    if not asked and any(note.code == "pole" for note in fit.warnings):
        raise FitError("Its best fit has a pole inside the data.")
    return fit
