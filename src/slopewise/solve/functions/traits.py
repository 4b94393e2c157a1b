"""Try a Python function on the data, once, and keep what that shows on the model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block, row_numbers, spread_over
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.models.calls import CallError, Meter, UnfinishedError, call
from slopewise.models.frame import Frame, Frames
from slopewise.models.function import call_of
from slopewise.models.opaque import Opaque, Traits
from slopewise.models.signature import Function
from slopewise.problem import Problem
from slopewise.solve.functions.jumps import crossing, edges_of

_TRIALS = 16
_GOLDEN = 0.618  # the fractional parts of its multiples spread evenly
_ENOUGH = 3  # trials with values: more seldom show anything new, and the fitted values are tried as well
_COMPARED_ROWS = 64
_SAME = 1e-9  # of the largest value: two ways of working out one curve differ by less
_WORK_LIMIT = 200_000  # Python calls: some 8,000 steps of solve_ivp, or half a second
_WORK_MARGIN = 20  # times the work of the lightest trial
_FIRST_LIMITS = (20_000, 2_000_000)  # for trials: the second only if none ends within the first
_SLOW_LINES = 5000  # of Python in one call, about a millisecond,
_LINES_PER_ROW = 20  # besides those of a plain loop over the rows


class _Trial(NamedTuple):
    theta: Array
    values: Array
    meter: Meter


def opaque_of(problem: Problem) -> Opaque:
    assert problem.model.opaque is not None
    return problem.model.opaque


def theta_of(problem: Problem, values: Mapping[str, float]) -> Array:
    """With the fixed parameters, in the function's own order."""
    known = {**problem.fixed, **values}
    return np.array([known[name] for name in problem.model.params])


def _modest_trials(problem: Problem, x: Array, y: Array) -> Iterator[Array]:
    """Values of every parameter that are unlikely to strain a function: slow rates and small numbers come first."""
    function = _function(problem)
    count = len(function.params)
    span, middle = float(np.ptp(x[0])) or 1.0, float(np.median(x[0]))
    scales = np.array([min(1 / span, 1.0), 1.0, middle, 1 / span, span, float(np.abs(y).max()), -1 / span, -1.0])
    low, high = np.array([problem.bounds.get(name, (-np.inf, np.inf)) for name in function.params]).T
    for turn in range(_TRIALS):
        # Unequal, since a - b or a/(a - b) may vanish or break where they are equal.
        spread = 0.6 + 0.8 * (_GOLDEN * (np.arange(count) + turn * count + 1) % 1)
        which = np.full(count, turn) if turn < _TRIALS // 2 else turn + np.arange(count) * (turn // 2)
        theta = scales[which % len(scales)] * spread
        inside = np.where(np.isfinite(high - low), (high - low) / 2, np.abs(theta)) * spread
        theta = np.where(theta < low, low + inside, np.where(theta > high, high - inside, theta))
        hints = {**function.defaults, **problem.start} if turn % 2 == 0 else {}
        given = {**hints, **problem.fixed}
        yield np.array([given.get(name, value) for name, value in zip(function.params, theta, strict=True)])


@np.errstate(all="ignore")
def with_checked_trace(problem: Problem, rows: Block, fitted: Mapping[str, float] | None = None) -> Problem:
    """A function with its own `try`, or a test of types, may treat real numbers otherwise than it was traced."""
    model, function = problem.model, _function(problem)
    if model.opaque or not rows.n:
        return problem
    some = spread_over(rows.n, _COMPARED_ROWS)
    x, y = np.array(rows.x)[:, some], rows.y[some]
    agreed = 0
    trials = _modest_trials(problem, x, y) if fitted is None else [theta_of(problem, fitted)]
    for theta in trials:
        traced = model.curve.values(x, theta, len(y))
        try:
            real = call(function, x, list(theta))
        except CallError:
            real = np.full(len(y), np.nan)
        if not _same(traced, real):
            return replace(problem, model=replace(model, expr=call_of(Opaque(function, len(x)))))
        if np.isfinite(real).any():
            agreed += 1
        if agreed == _ENOUGH:
            break
    return problem


@np.errstate(all="ignore")
def examined(problem: Problem, data: Rows, raw: Block | None = None) -> Problem:
    """The problem, with the traits of its untraced function as it shows them on `data`.

    `raw` holds the rows before any were skipped or left out.
    """
    rows, function = data.sample_and_extremes, _function(problem)
    if not rows.n:
        data.reduce(len)  # says why there are no rows
    x, frame = np.array(rows.x), None
    try:
        trials = _successes(problem, x, rows.y)
    except InputError:
        if raw is None:
            raise
        trials = []  # it may hold an array as long as all the rows
    if not trials or not all(is_row_wise(function, x, trial.theta, trial.values) for trial in trials):
        frame = frame_of(data, raw)
        if frame.x.shape != x.shape or not trials:
            trials = _successes(problem, frame.x, rows.y)
    meters = [trial.meter for trial in trials]
    slow = any(meter.solves or meter.lines > _SLOW_LINES + _LINES_PER_ROW * rows.n for meter in meters)
    limit = max(_WORK_LIMIT, _WORK_MARGIN * min(meter.calls for meter in meters))
    opaque = Opaque(function, len(x), Traits(row_wise=frame is None, slow=slow, work_limit=limit), frame)
    if frame is not None and raw is not None:
        _refuse_lost_x(opaque, raw, data, trials[0].theta)
    problem = replace(problem, model=replace(problem.model, expr=call_of(opaque)))
    if slow:
        return with_edges(problem, _edges_when_slow(problem, opaque, x, trials[0].theta))
    return with_edges(problem, [name for trial in trials for name in edges_of(opaque, x, trial.theta, problem.bounds)])


def _refuse_lost_x(opaque: Opaque, raw: Block, data: Rows, theta: Array) -> None:
    """A reading with a blank x is no harm to an integrator, but a running sum would lack it ever after."""
    left_out = row_numbers(data.summary.left_out.rows) if data.summary.left_out else ()
    blank = np.isnan(np.array(raw.x, dtype=float)).any(axis=0) & ~np.isnan(np.asarray(raw.y, dtype=float))
    lost = np.flatnonzero(blank & ~np.isin(row_numbers(raw.rows), left_out))
    x = np.array(data.sample.x)
    between = x[:, data.sample.n // 2 :][:, :2].mean(axis=1, keepdims=True)
    if len(lost) and np.isnan(opaque.values(between, list(theta))).all():
        raise InputError(
            f"x is blank in {raw.row_name(int(lost[0]))}, and the model function's other values depend on it. "
            "Fill it in, or exclude the row to go on as if it had never been."
        )


def _edges_when_slow(problem: Problem, opaque: Opaque, x: Array, theta: Array) -> list[str]:
    """Each parameter in turn is put among the x. As a rate, that may be stiff, so such a call is soon given up."""
    hasty = replace(opaque, traits=problem.model.traits._replace(work_limit=_FIRST_LIMITS[0]))
    found = []
    for index, name in enumerate(problem.model.params):
        placed = np.where(np.arange(len(theta)) == index, np.median(x[0]), theta)
        if name not in problem.fixed and crossing(hasty, x, placed, index, problem.bounds):
            found.append(name)
    return found


def with_edges(problem: Problem, names: list[str]) -> Problem:
    edges = tuple(name for name in problem.model.params if name in names)
    return replace(problem, model=problem.model.calling(traits=problem.model.traits._replace(edges=edges)))


def with_frame(problem: Problem, frame: Frame | Frames) -> Problem:
    traits = problem.model.traits._replace(row_wise=False)
    return replace(problem, model=problem.model.calling(traits=traits, frame=frame))


def of_one_group(problem: Problem) -> Problem:
    """A problem of one group's rows, whose function knew the x of all the groups."""
    opaque = problem.model.opaque
    if opaque is None or not isinstance(opaque.frame, Frames):
        return problem
    rows = problem.data.sample
    if not rows.n:
        problem.data.reduce(len)
    _refuse_a_sample(problem.data)
    return with_frame(problem, opaque.frame.of(np.array(rows.x), rows.y))


def frame_of(data: Rows, raw: Block | None) -> Frame:
    rows, summary = data.sample, data.summary
    _refuse_a_sample(data)
    if summary.n == summary.total:
        return Frame(np.array(rows.x), np.arange(rows.n), np.arange(0))
    if raw is None:
        raise InputError(
            "The model function's value in one row depends on the others, so it needs the x of the rows that were "
            "skipped or left out too. Load the table into memory first, or fit each curve with fit."
        )
    x = np.array(raw.x, dtype=float)
    present = np.isfinite(x).all(axis=0)
    numbers = row_numbers(raw.rows)[present]
    left_out = row_numbers(summary.left_out.rows) if summary.left_out else np.arange(0)
    return Frame(x[:, present], *(np.flatnonzero(np.isin(numbers, each)) for each in (rows.rows, left_out)))


def is_row_wise(function: Function, x: Array, theta: Array, values: Array) -> bool:
    """Whether a few inner rows in reverse, and one row alone, get the values that they had among all."""
    n = x.shape[1]
    inner = np.sort(np.argsort(x[0], kind="stable")[n // 3 : max(n - 1, 1) : 2])[::-1]
    varied = np.nan_to_num(np.abs(values - values[0]), posinf=0.0).argmax(keepdims=True)
    for some in (inner, varied):
        try:
            alone = Meter(math.inf).call(function, x[:, some], list(theta))
        except CallError:
            return False
        if not _same(alone, values[some], values):
            return False
    return True


def _successes(problem: Problem, x: Array, y: Array) -> list[_Trial]:
    """A few trials that gave values. If none does, the function's own first complaint is the error."""
    function = _function(problem)
    for limit in _FIRST_LIMITS:
        found, failures = [], []
        for theta in _modest_trials(problem, x, y):
            try:
                found.append(_tried(function, x, theta, limit))
            except CallError as error:
                failures.append(error)
            if len(telling := [trial for trial in found if np.isfinite(trial.values).all()]) == _ENOUGH:
                return telling
        if found:
            return found
        if not any(isinstance(failure, UnfinishedError) for failure in failures):
            break
    raise InputError(str(failures[0])) from failures[0].__cause__


def _tried(function: Function, x: Array, theta: Array, limit: float) -> _Trial:
    """The second call is the one measured, since the first may import modules or compile."""
    meter = Meter(limit, by_line=True)
    first = Meter(limit).call(function, x, list(theta))
    values = meter.call(function, x, list(theta))
    if not _same(first, values):
        raise InputError(
            "The model function gives different values each time it is called with the same arguments. "
            "Seed what is random inside it, and keep no state between calls."
        )
    return _Trial(theta, values, meter)


def _same(a: Array, b: Array, every: Array | None = None) -> bool:
    every = b if every is None else every
    size = np.abs(every[np.isfinite(every)]).max(initial=0.0)
    return bool(((np.abs(a - b) <= _SAME * size) | ~(np.isfinite(a) | np.isfinite(b))).all())


def _function(problem: Problem) -> Function:
    assert problem.model.function is not None
    return problem.model.function


def _refuse_a_sample(data: Rows) -> None:
    if data.is_sampled:
        raise InputError(
            f"The model function's value in one row depends on the others, so it needs them all at once, and these "
            f"{data.summary.n:,} are too many. Put constants in place of x[0], x.mean() and the like."
        )
