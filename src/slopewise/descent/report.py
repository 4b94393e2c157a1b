"""What a descent says: how it ended, its first steps worked by hand, and its distance from the exact fit."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from slopewise.columns import listed
from slopewise.descent.rules import ADAM_DECAYS, GROW, MOMENTUM, SHRINK
from slopewise.descent.trajectory import Trajectory
from slopewise.formatting import general, to_error
from slopewise.inference.equation import written
from slopewise.inference.findings import data_notes
from slopewise.notes import Note
from slopewise.report.document import Document, Grid, Text
from slopewise.results.result import data_lines, paragraph

_WORKED_ROWS = 3
_WORKED_PARAMETERS = 6
_LONGEST_MODEL = 200  # characters
_MOST_DIGITS = 1e9  # times its error: a larger value is not shown down to that error
_LATE = 4  # the last one in so many steps shows what a run was doing when it ended
_UPDATES = {
    "batch": "update = -rate × gradient",
    "sgd": "each batch of rows moves the parameters by -rate × its own gradient; the update is their sum over a pass",
    "momentum": f"update = {MOMENTUM} × the last update - rate × gradient",
    "adam": "update = -rate × the running mean of the gradient / the root of its running mean square "
    f"(which keep {ADAM_DECAYS[0]} and {ADAM_DECAYS[1]} of themselves each step)",
    "step": "a coin picks one parameter to move by its stride, and it turns round if the cost rose",
    "adaptive": f"a coin picks one parameter to move by its stride, which is then multiplied by {GROW} "
    f"if the cost fell and by -{SHRINK} if it rose",
}


def document(descent: Trajectory) -> Document:
    problem, layout = descent.problem, descent.end.layout
    serious = warnings(descent)
    parts: list[Text | Grid] = [Text(note.message, "warning") for note in serious]
    if len(model := written(problem, problem.model.expr)) <= _LONGEST_MODEL:
        parts.append(Text(model, "equation"))
    parts += [Text(_status(descent)), _parameters(descent), Text(_rate(descent)), _worked(descent)]
    parts += [paragraph(note) for note in notes(descent)[len(serious) :]]
    title = f"{descent.rule.title}: {layout.label(layout.y)}"
    if layout.x:
        title += f" against {listed(map(layout.label, layout.x), 6, quote=False)}"
    return Document(title, [*parts, *data_lines(problem.data)])


def warnings(descent: Trajectory) -> tuple[Note, ...]:
    undetermined = [note for note in descent.exact.warnings if note.code == "undetermined"] if descent.exact else []
    return (*([Note("diverged", _divergence(descent))] if descent.status == "diverged" else []), *undetermined)


def notes(descent: Trajectory) -> tuple[Note, ...]:
    return (*warnings(descent), *_remarks(descent), *data_notes(descent.problem.data))


def _remarks(descent: Trajectory) -> Iterator[Note]:
    if descent.exact is None:
        yield Note(
            "no_exact_fit",
            "The data determine no single best fit, so where the descent ends depends on where it starts; "
            "add rows at other values of x, or choose a simpler model.",
        )
    if descent.local_minimum and descent.exact:
        yield Note(
            "local_minimum",
            f"Downhill from here lies a local minimum ({_values(descent.local_minimum.params)}) whose cost is "
            f"{general(descent.local_minimum.rss / (2 * descent.exact.n))}, against "
            f"{general(descent.objective.lowest)} for the exact fit; give another start, or none.",
        )
    elif descent.status == "step_limit" and descent.steps:
        yield Note("not_converged", _shortfall(descent))


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count:,} steps"


def _values(params: Mapping[str, float]) -> str:
    return listed((f"{name} = {general(value)}" for name, value in params.items()), quote=False)


def _status(descent: Trajectory) -> str:
    run, objective = descent.run, descent.objective
    last = descent.steps if descent.arrival is None else descent.arrival
    taken, gap = _steps(last), float(run.gaps[last])
    costs = f"The cost went from {general(run.costs[0], 6)} to {general(run.costs[-1], 6)}"
    costs = costs if descent.steps else f"The cost at the start is {general(run.costs[0], 6)}"
    costs += f"; the lowest possible is {general(objective.lowest, 6)}." if descent.exact else "."
    ends = {
        "converged": f"Converged after {taken}",
        "diverged": f"Diverged after {taken}",
        "step_limit": f"Stopped at the step limit, {descent.steps:,}",
        "stuck": f"Stopped short after {taken}, when the cost no longer changed",
        "interrupted": f"Interrupted after {taken}",
    }
    if math.isnan(descent.distance):
        against = "the best possible" if objective.best else "the data"
        unit = 1.0
        measured = f"the predictions are {general(gap, 2)} from {against} (root mean square)"
    else:
        unit = objective.standard_error
        measured = f"{general(gap / unit, 2)} standard errors from the exact fit"
    rule = f"converged means within {general(run.threshold / unit, 2)}"
    ending = f"{ends[run.stop]}: {measured}; {rule if descent.rule.tolerance else 'this method never settles'}."
    if last < descent.steps:
        ending += f" It ran on to step {descent.steps:,}, and ended {general(run.gap / unit, 2)} away."
    return f"{ending} {costs}"


def _parameters(descent: Trajectory) -> Grid:
    exact, rows = descent.exact, []
    errors, best = (exact.stderr, exact.params) if exact else ({}, {})
    for (name, value), first in zip(descent.params.items(), descent.path[0], strict=True):
        if name in descent.problem.fixed:
            rows.append([name, general(first, 6), "fixed", "", "", ""])
            continue
        error = errors.get(name, math.nan) if math.isfinite(descent.distance) else math.nan
        row = [name, general(first, 6), _shown(value, error), "", "", ""]
        if exact and errors[name] != math.inf:
            row[3:5] = _shown(best[name], error), general(value - best[name], 2)
            row[5] = to_error(error, error) if error > 0 else ""
        rows.append(row)
    return Grid(("parameter", "start", "end", "exact fit", "off by", "standard error"), rows)


def _shown(value: float, error: float) -> str:
    """Fine enough to show a thousandth of a standard error."""
    return to_error(value, error / 10) if abs(value) < _MOST_DIGITS * error else general(value, 8)


def _rate(descent: Trajectory) -> str:
    rate = descent.rate
    noun = "stride" if descent.rule.derivative_free else "rate"
    if not descent.textbook:
        return (
            f"No {noun} was given, so the parameters were scaled until the cost curved equally in every direction, and "
            f"the {noun} began at {general(rate, 3)} in those units. {stability(descent)}"
        )
    given = _values(rate) if isinstance(rate, dict) else general(rate, 6)
    return f"The {noun} is {given}, with no scaling. {stability(descent)}"


def stability(descent: Trajectory) -> str:
    """Which rates in the data's own units are stable for this method."""
    rule, limit = descent.rule, general(descent.stable_rate, 5)
    if rule.stability is None:
        return "This method's moves do not grow with the gradient, so no rate is unstable; a large one settles badly."
    if rule.stochastic:
        return f"In the data's own units, the largest stable rate is {limit} for sgd with this batch size."
    if rule.stability == 1:
        return f"In the data's own units, the largest stable rate is {limit}."
    batch = general(descent.max_stable_rate, 5)
    return f"In the data's own units, the largest stable rate is {batch} for batch descent and {limit} with momentum."


def _worked(descent: Trajectory) -> Grid:
    """One column a step: where it starts, what it finds there, and how it moves."""
    path, layout = descent.free_path, descent.end.layout
    points = descent.run.opening[: max(descent.steps, 1)]
    block = descent.problem.data.sample.take(slice(_WORKED_ROWS))
    names = descent.names[:_WORKED_PARAMETERS]
    fitted = np.array([descent.drawn(step, block.x, block.n) for step in range(len(points))])
    gradients = np.array([descent.objective.gradient(point) for point in points])
    rows = [(name, path[: len(points), i]) for i, name in enumerate(names)]
    for i in range(block.n):
        at = f"{layout.short_names[0]} = {general(block.x[0][i], 10)}" if layout.one_x else block.row_name(i)
        rows.append((f"prediction at {at}", fitted[:, i]))
        rows.append((f"error, {general(block.y[i], 6)} - prediction", block.y[i] - fitted[:, i]))
        if block.w is not None:
            rows.append(("weight", np.full(len(points), block.w[i] ** 2)))
    n = descent.problem.data.summary.n
    rows.append(("cost" if block.n == n else f"cost, over all {n:,} rows", descent.costs[: len(points)]))
    rows += [(f"gradient for {name}", gradients[:, i]) for i, name in enumerate(names)]
    if descent.steps:
        rows += [(f"update to {name}", np.diff(path[: len(points) + 1, i])) for i, name in enumerate(names)]
    scaled = "" if descent.textbook else "in the scaled parameters, "
    follow = "" if descent.textbook else " Give a rate to have updates that you can check from these numbers."
    weight = "" if block.w is None else "weight × "
    caption = (
        f"By hand: cost = sum({weight}error²) / 2n; gradient = -mean({weight}error × d prediction / d parameter); "
        f"{scaled}{_UPDATES[descent.method]}.{follow}"
    )
    header = ["", *(f"step {i + 1}" if descent.steps else "start" for i in range(len(points)))]
    return Grid(
        header, [[label, *(general(value + 0.0, 6) for value in values)] for label, values in rows], caption, "more"
    )


def _divergence(descent: Trajectory) -> str:
    rule = descent.rule
    remedy = "or give no rate to have one chosen"
    blew = (
        f"The descent diverged at rate {general(descent.rate, 6)}"
        if not rule.derivative_free
        else "The descent diverged"
    )
    if rule.stability is None:
        return f"{blew}: a step led to where the model has no finite value. Lower the rate, change the start, {remedy}."
    if descent.rate <= descent.stable_rate:
        steeper = "That holds near the minimum, and the cost is steeper here"
        return f"{blew}. {stability(descent)} {steeper}; lower the rate, {remedy}."
    cause = "steep rows make updates overshoot" if rule.stochastic else "each step overshoots by more than the last"
    return f"{blew}: {cause}. The rate is too large. {stability(descent)} Stay below it, {remedy}."


def _shortfall(descent: Trajectory) -> str:
    rule = descent.rule
    if descent.run.stop == "stuck":
        return "The cost is flat here, but this is not the minimum; give another start, or choose another method."
    if descent.textbook and rule.stability and descent.rate > descent.stable_rate:
        return f"The rate is too large to settle at the minimum. {stability(descent)} Stay below it, or give none."
    if rule.tolerance is None and _surrounds_minimum(descent):
        return "Fixed steps wander about the minimum and never settle; method 'adaptive' shrinks them until they do."
    if rule.tolerance is None and not _still_falling(descent):
        return (
            "Fixed steps have stalled short of the minimum, since every stride from here leads uphill; "
            "give a smaller rate, or choose method 'adaptive'."
        )
    if descent.textbook and rule.stochastic and not _still_falling(descent):
        return (
            "The cost has levelled off above the minimum, because the rate is too large for the noise of single "
            "updates to die down; lower it, raise batch_size, or give no rate to have one chosen."
        )
    other = ", or give no rate to have one chosen" if descent.textbook else ""
    return f"The descent has not reached the minimum yet; allow more steps{other}."


def _late(descent: Trajectory) -> int:
    """How many of the last steps to judge by. The coin needs a few to have tried each parameter both ways."""
    return max(descent.steps // _LATE, _LATE * len(descent.names))


def _still_falling(descent: Trajectory) -> bool:
    """Whether the late steps were lower, on the whole, than as many before them. Too few to tell count as falling."""
    late, costs = _late(descent), descent.costs
    if len(costs) < 2 * late:
        return True
    return bool(np.median(costs[-late:]) < costs[-2 * late : -late].min())


def _surrounds_minimum(descent: Trajectory) -> bool:
    """Whether the late steps took every parameter to both sides of its best value, or stayed within its error."""
    if descent.exact is None:
        return not _still_falling(descent)
    late, best = _late(descent), descent.best
    path = descent.free_path[-late:]
    crossed = ((path.min(axis=0) <= best) & (best <= path.max(axis=0))).all()
    within = descent.run.gaps[-late:].max() <= descent.objective.standard_error
    return bool(crossed or (within and not _still_falling(descent)))
