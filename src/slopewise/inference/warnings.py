"""The notes that make part of an answer meaningless."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from slopewise.columns import closest, listed
from slopewise.data.layout import short_names
from slopewise.estimates import OtherMinimum
from slopewise.formatting import general
from slopewise.notes import Note
from slopewise.solution import Solution


def of(solution: Solution) -> tuple[Note, ...]:
    estimates, notes = solution.estimates, []
    if estimates.undetermined:
        notes.append(Note("undetermined", _undetermined(solution) + solution.problem.advice_on_start))
    for name, value in estimates.at_bound.items():
        message = (
            f"{name} is held at its bound {general(value, 10)} and would go past it, so it has no error estimate and "
            "the other errors treat it as fixed; widen the bound or check the model."
        )
        notes.append(Note("at_bound", _at_own_limit(solution, name, value) or message))
    if pole := _pole(solution, estimates.values):
        message = (
            f"The fitted curve has a pole at {pole}, between the points, so it means nothing near there; "
            "keep the pole out with bounds or x_range, or choose another model."
        )
        notes.append(Note("pole", message))
    notes += [Note("rival_solution", _other_minimum(solution, other)) for other in estimates.other_minima]
    return tuple(notes)


def _at_own_limit(solution: Solution, name: str, value: float) -> str:
    """For a bound that the caller did not set."""
    fixed = "it has no error estimate and the other errors treat it as fixed"
    if value in solution.model.domain.get(name, ()):
        return f"{name} is {general(value)}, the least that it can be, so {fixed}; a simpler shape fits as well."
    if solution.model.places_peaks and value not in solution.problem.bounds.get(name, ()):
        return (
            f"{name} is held at {general(value)}, since its peak would turn over or leave the data, so {fixed}; "
            "try fewer peaks or another baseline."
        )
    return ""


def _pole(solution: Solution, values: Mapping[str, float]) -> str:
    """Where the curve with these values has a pole among the rows, in words."""
    free = solution.problem.free
    if free.design:
        return ""
    from slopewise.solve.search.poles import pole_among

    theta = np.array([{**solution.params, **values}[name] for name in free.params])
    place = pole_among(free.curve, solution.data, theta) or ()
    return ", ".join(
        f"{name} = {general(x)}" for name, x in zip(short_names(solution.layout.visible.x), place, strict=False)
    )


def _other_minimum(solution: Solution, other: OtherMinimum) -> str:
    values = ", ".join(
        f"{name} at a limit of the model" if math.isinf(value) else f"{name} = {general(value)}"
        for name, value in other.values.items()
    )
    if other.residual_norm == solution.estimates.loss_norm:
        return (
            f"Other values draw the very same curve ({values}), so no data of this kind can tell them apart; "
            "choose between them with start or bounds."
        )
    pole = _pole(solution, other.values) if all(map(math.isfinite, other.values.values())) else ""
    passed_over = f", but has a pole at {pole}" if pole else ""
    loss = "deviance" if solution.noise.counts else "residual sum"
    rss = other.residual_norm * other.residual_norm
    return (
        f"A different solution fits about as well ({values}; {loss} {general(rss)} against "
        f"{general(solution.deviance)}){passed_over}; choose between them with start or bounds, or measure more points."
    )


def _undetermined(solution: Solution) -> str:
    names, runaway = solution.estimates.undetermined, solution.estimates.runaway
    if solution.model.is_regression:
        remedy = "leave out a column that is constant or follows from the others"
    else:
        remedy = f"fix {'it' if len(names) == 1 else 'one of them'}, simplify the model, or measure over a wider range"
    what = "determine" if len(names) == 1 else "separate"
    reason = "other values fit the measured points equally well"
    if runaway:
        going = f"{listed(runaway, quote=False)} go{'es' * (len(runaway) == 1)} to zero, infinity or another limit"
        reason = f"the fit gets no worse as {going}, so the values shown mean little"
    return f"The data cannot {what} {listed(names, quote=False)}: {reason}; {remedy}.{typos(solution, names)}"


def typos(solution: Solution, names: Sequence[str]) -> str:
    """A question for each of these parameters of a formula whose name is close to that of an unused column."""
    used = (*solution.layout.columns, *solution.layout.responses)
    unused = [column for column in solution.data.provenance.columns if column not in used]
    spare = unused if solution.model.is_typed else []
    near = {name: closest(name, spare) for name in names if len(name) > 2}
    return "".join(f" Is {name} meant to be the column {close!r}?" for name, close in near.items() if close)
