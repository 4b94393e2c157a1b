"""Find where a function jumps as one parameter moves, by bisection: a jump is a change that halving does not shrink."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models.opaque import Opaque

Bounds = Mapping[str, tuple[float, float]]

SPLIT = 0.4871  # of an interval: off centre, so that no split lands exactly on a row of evenly spaced x
_HALVINGS = 46  # these leave a bracket near the spacing of floats
_LAST_HALVINGS = 5
_FADED = 1e-3  # of the first change: what halving shrinks this far is smooth
_STEADY = 0.01  # a jump changes by less than this share in the last halvings, where a pole grows
_ROUNDING = 1e-7  # of the largest value: a smaller jump may be cancellation
_BESIDE = (1e-5, 2e-5, 3e-5, 5e-5)  # of a bracket: this near a step its rows stay put, where rounding errors jump again
_AT_ONCE = 2  # x values that can change sides together: the two ends of a box
_NEARBY = 1 / 8  # of the span of x
_OVERHANG = 1e-3  # likewise: a bracket of all the rows ends this far outside them
_NUDGE = 1e-4  # of the distance between two jumps
_ON_A_ROW = 1e-11  # of the size of x


class Jump(NamedTuple):
    below: float
    above: float
    """The parameter's values just before and just after it."""
    rows: Array
    """A mask of those that jump."""


@np.errstate(all="ignore")
def jump_between(curve: Callable[[float], Array], low: float, high: float) -> Jump | None:
    """One of the largest jumps of any row, as the parameter goes from low to high."""
    left, right = curve(low), curve(high)
    sizes = [float(np.abs(right - left).max())]
    for _ in range(_HALVINGS):
        if not sizes[-1] > _FADED * sizes[0] or sizes[-1] > sizes[0] / _FADED:
            return None
        middle = low + SPLIT * (high - low)
        if not low < middle < high:
            break
        values = curve(middle)
        first, second = np.abs(values - left).max(), np.abs(right - values).max()
        if first >= second:
            high, right = middle, values
        else:
            low, left = middle, values
        sizes.append(float(np.abs(right - left).max()))
    size, earlier = sizes[-1], sizes[max(len(sizes) - 1 - _LAST_HALVINGS, 0)]
    # heaviside and sign take a middle value on the row itself, which halves the jump once.
    steady = min(abs(size - earlier), abs(2 * size - earlier)) <= _STEADY * size
    if not (steady and size > _ROUNDING * np.abs(left).max()):
        return None
    return Jump(low, high, np.abs(right - left) > _FADED * size)


def column_met(jump: Jump, x: Array) -> int | None:
    """The input, if any, whose value in the first row that jumps is the parameter's own."""
    at = x[:, jump.rows.argmax()]
    met = np.abs(at - jump.below) <= jump.above - jump.below + _ON_A_ROW * np.abs(x).max(axis=1)
    return int(met.argmax()) if met.any() else None


def along(opaque: Opaque, x: Array, theta: Array, index: int) -> Callable[[float], Array]:
    """The function's values, as a function of one parameter."""
    return lambda value: opaque.values(x, [*theta[:index], np.float64(value), *theta[index + 1 :]])


def edges_of(opaque: Opaque, x: Array, theta: Array, bounds: Bounds) -> list[str]:
    """The parameters that move a step across the rows."""
    return [name for i, name in enumerate(opaque.function.params) if crossing(opaque, x, theta, i, bounds)]


def crossing(opaque: Opaque, x: Array, theta: Array, index: int, bounds: Bounds) -> tuple[Jump, Jump] | None:
    """Two jumps in different rows. One alone may be a singular value, as n = 0 is for 0^n."""
    curve = along(opaque, x, theta, index)
    limits = bounds.get(opaque.function.params[index], (-np.inf, np.inf))
    for bracket in _brackets(x, float(theta[index]), opaque.slow):
        low, high = np.clip(bracket, *limits).tolist()
        first = jump_between(curve, low, high)
        if first is None or not _is_step(first, x) or _flickers(curve, first, high - low):
            continue
        for part in ((first.above, high), (low, first.below)):
            second = jump_between(curve, *part)
            if second and _is_step(second, x) and (second.rows != first.rows).any():
                return first, second
    return None


def couplings(opaque: Opaque, x: Array, theta: Array, index: int, other: int) -> list[float]:
    """How far the other edge must move, for each unit of this one, to keep a jump where it is.

    With a box's centre and width, neither moves one end alone. Both signs are given, since the ends mirror each other.
    """
    own, others = crossing(opaque, x, theta, index, {}), crossing(opaque, x, theta, other, {})
    if not (own and others):
        return []
    position = own[0].below
    spacing = abs(own[1].below - position)
    nudge = _NUDGE * abs(others[1].below - others[0].below)
    curve = along(opaque, x, theta + nudge * (np.arange(len(theta)) == other), index)
    jump = jump_between(lambda value: curve(value)[own[0].rows], position - spacing / 8, position + spacing / 8)
    shift = jump.below - position if jump else 0.0
    return [nudge / shift, -nudge / shift] if abs(shift) > _NUDGE**2 * spacing else []


def _brackets(x: Array, value: float, slow: bool) -> Iterator[tuple[float, float]]:
    yield value - abs(value) / 2, value + abs(value) / 2
    for column in () if slow else x:  # far from a rate's value, an integrator is stiff
        span = float(np.ptp(column))
        yield value - _NEARBY * span, value + _NEARBY * span
        yield float(column.min()) - _OVERHANG * span, float(column.max()) + _OVERHANG * span


def _flickers(curve: Callable[[float], Array], jump: Jump, bracket: float) -> bool:
    before, after = curve(jump.below)[jump.rows], curve(jump.above)[jump.rows]
    sides = ((jump.below, -bracket, before), (jump.above, bracket, after))
    changes = (curve(end + share * away)[jump.rows] - level for end, away, level in sides for share in _BESIDE)
    return any(np.abs(change).max() > np.abs(after - before).max() / 4 for change in changes)


def _is_step(jump: Jump, x: Array) -> bool:
    """As against a branch on the parameter alone, which moves every row."""
    if jump.rows.all():
        return False
    return min(len(np.unique(column[jump.rows])) for column in x) <= _AT_ONCE or column_met(jump, x) is not None
