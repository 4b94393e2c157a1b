"""Where a fitted curve goes to infinity between the points.

A pole is a zero of something that the formula divides by. Each such divisor is followed along the rows, and a change of
sign is closed in on. It is no pole if the curve stays bounded there, as sin(u)/u does.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.data.rows import Rows
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.curve import Curve, spread, stack
from slopewise.models.expression import Node
from slopewise.models.opaque import opaque_in
from slopewise.models.tape import Tape
from slopewise.solve.search.pooling import in_order

_PER_GAP = 4  # points from one row to the next, for a divisor that could cross zero and come back
_HALVINGS = 40  # these place a zero well within `_NEAR`
_MOST_ZEROS = 8  # of one divisor: tan has any number, and they are alike
_NEAR = 1e-9  # of a gap between rows
_TOWERING = 10  # times the curve's size at the rows: rounding in 0/0 does not come near it
_PROBES = 8  # each is sixteen times as close
_ZOOM = 64  # points about a divisor's closest approach to zero, where it may dip through and back


@np.errstate(all="ignore")
def may_have_pole(curve: Curve, x: Columns, theta: Array) -> Array:
    """For each column of `theta`, whether a divisor changes sign along the rows."""
    found = np.zeros(theta.shape[1], bool)
    if divisors := _divisors(curve.expr):
        path = _path(x, divisors)
        values = stack(_tape(curve.names, divisors)(path, spread(theta.T)), (len(found), path[0].shape[-1]))
        found |= ((values > 0).any(axis=2) & (values < 0).any(axis=2)).any(axis=0)
    return found


def pole_among(curve: Curve, data: Rows, theta: Array) -> list[float] | None:
    possible = _divisors(curve.expr) or _can_be_probed(curve.expr)
    return pole_of(curve, in_order(data.sample_and_extremes).x, theta) if possible else None


@np.errstate(all="ignore")
def pole_of(curve: Curve, x: Columns, theta: Array) -> list[float] | None:
    """The inputs at a pole among the sorted rows, if there is one."""
    if _can_be_probed(curve.expr):
        return _probed(curve, x[0], theta)
    divisors = _divisors(curve.expr)
    if not divisors:
        return None
    tape = _tape(curve.names, divisors)
    path = np.array(_path(x, divisors))
    for i, values in enumerate(stack(tape(path, list(theta)), path.shape[1:])):
        divisor = partial(_divisor, tape, i, theta)
        before, after = _brackets(path, values)
        if not before.size and not _straight(divisors):
            closest = int(np.nan_to_num(np.abs(values), nan=np.inf).argmin())
            left, right = path.take([closest - 1, closest + 1], axis=1, mode="clip").T
            zoomed = np.linspace(left, right, _ZOOM, axis=1)
            before, after = _brackets(zoomed, divisor(zoomed))
        if not before.size:
            continue
        zeros = _bisected(divisor, before, after)
        step = _NEAR * (after - before)
        beside = np.abs([curve.values(at, theta, zeros.shape[1]) for at in (zeros - step, zeros + step)])
        if (poles := (beside > _TOWERING * np.abs(curve.values(x, theta, len(x[0]))).max()).any(axis=0)).any():
            return zeros[:, poles.argmax()].tolist()
    return None


def _can_be_probed(expr: Node) -> bool:
    """Whether it is a function of one x that can be called anywhere, at little cost."""
    if (opaque := opaque_in(expr)) is None or opaque.traits is None:
        return False
    return opaque.traits.row_wise and not opaque.traits.slow and opaque.inputs == 1


def _probed(curve: Curve, x: Array, theta: Array) -> list[float] | None:
    """A function shows no divisors, so close in on where it bends most."""
    points = _between_rows(np.unique(x))
    size = np.abs(curve.values([x], theta, len(x))).max()
    for _ in range(_PROBES if len(points) > 2 else 0):
        values = curve.values([points], theta, len(points))
        sharpest = int(np.nan_to_num(np.abs(np.diff(values, 2))).argmax())
        if abs(values[sharpest + 1]) > _TOWERING**4 * size:  # a narrow peak between two rows may be tall too
            return [float(points[sharpest + 1])]
        points = np.linspace(points[max(sharpest - 1, 0)], points[min(sharpest + 3, len(points) - 1)], _ZOOM)
    return None


def _divisor(tape: Tape, index: int, theta: Array, x: Array) -> Array:
    return tape(x, list(theta))[index]


def _brackets(path: Array, values: Array) -> tuple[Array, Array]:
    """The points before and after each change of sign."""
    signed = np.flatnonzero(np.abs(values) > 0)
    changes = np.flatnonzero(np.diff(values[signed] > 0))[:_MOST_ZEROS]
    return path[:, signed[changes]], path[:, signed[changes + 1]]


def _bisected(divisor: Callable[[Array], Array], before: Array, after: Array) -> Array:
    positive = divisor(before) > 0
    for _ in range(_HALVINGS):
        middle = (before + after) / 2
        same = (divisor(middle) > 0) == positive
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    return before


def _path(x: Columns, divisors: tuple[Node, ...]) -> list[Array]:
    """The rows, with points between them unless every divisor is straight."""
    return list(x) if _straight(divisors) else [_between_rows(column) for column in x]


def _between_rows(column: Array) -> Array:
    inner = column[..., :-1, None] + np.diff(column)[..., None] * np.arange(_PER_GAP) / _PER_GAP
    return np.concatenate([inner.reshape(*column.shape[:-1], -1), column[..., -1:]], axis=-1)


@lru_cache(maxsize=256)
def _straight(divisors: tuple[Node, ...]) -> bool:
    return not any(derivative(node, e.data(i)).has_data for node in divisors for i in e.leaves(node, "data"))


@lru_cache(maxsize=256)
def _tape(names: tuple[str, ...], divisors: tuple[Node, ...]) -> Tape:
    return Tape(names, divisors)


@lru_cache(maxsize=256)
def _divisors(expr: Node) -> tuple[Node, ...]:
    """What the curve breaks at a zero of, where the parameters decide that zero's place."""
    found: list[Node] = []
    for node in e.walk(expr):
        if node.op == "div":
            found += _vanishing(node.args[1])
        elif node.op == "tan":
            found.append(Node("cos", node.args[0]))
        elif node.op == "pow" and not _positive(node.args[1]):
            found += _vanishing(node.args[0])
    return tuple(dict.fromkeys(node for node in found if node.params and node.has_data))


def _vanishing(node: Node) -> list[Node]:
    """The simplest parts of `node` whose zeros are its zeros."""
    if _positive(node):
        return []
    if node.op == "mul":
        return [*_vanishing(node.args[0]), *_vanishing(node.args[1])]
    return _vanishing(node.args[0]) if node.op in ("div", "neg", "pow", "abs", "sqrt") else [node]


def _positive(node: Node, or_zero: bool = False) -> bool:
    """Whether the form alone shows it."""
    if node.op == "number":
        return node.value > 0
    if node.op == "add":
        return all(_positive(arg, True) for arg in node.args) and (or_zero or any(map(_positive, node.args)))
    if node.op in ("mul", "div"):
        return all(_positive(arg, or_zero) for arg in node.args)
    if node.op == "pow":
        exponent = node.args[1]
        odd = exponent.op == "number" and exponent.value % 2 == 1
        return _positive(node.args[0]) or (or_zero and not odd)
    return node.op in ("exp", "cosh") or (or_zero and node.op in ("abs", "sqrt"))
