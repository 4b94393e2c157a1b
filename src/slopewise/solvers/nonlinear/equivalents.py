"""Choose among parameter sets that draw the same curve: labels in order, signs positive, phases small.

Where there are start values, their order, signs and phases are kept instead. Every change is checked on the data.
"""

import itertools
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.solvers.nonlinear.marquardt import rounding
from slopewise.solvers.nonlinear.separable import Separable
from slopewise.solvers.stacked import Box
from slopewise.table import Array

_MOST_PAIRS = 12  # with more stepped parameters than this, signs are only tried one at a time


@np.errstate(all="ignore")
def tidy(model: Separable, rows: Block, theta: Array, start: Mapping[str, float], box: Box | None) -> Array:
    """`theta` is one parameter set."""
    phases, families = _structure(model)
    wanted = np.array([start.get(name, np.nan) for name in model.names])
    weights = np.ones(len(theta))
    weights[model.stepped], weights[list(phases)] = len(theta), 0
    wrong_sign = np.where(wanted < 0, -weights, weights)

    def faults(sets: Array) -> Array:
        return weights @ (wrong_sign[:, None] * sets < 0)

    def best_of(sets: list[Array]) -> Array:
        """The first with the fewest wrong signs, of those that are the same curve."""
        trial = np.array([*sets, theta]).T
        r = model.residuals(rows, trial, box)
        change = np.vecdot(r - r[-1], r - r[-1])
        same = change <= 1e-10 * (r[-1] @ r[-1]) + 1e8 * rounding(rows)
        if box is not None:
            same &= ((box[0] <= trial.T) & (trial.T <= box[1])).all(axis=1)
        return trial[:, np.where(same, faults(trial), np.inf).argmin()] if same.any() else theta

    def periods() -> dict[int, float]:
        return {i: abs(2 * np.pi / tape((), list(theta))[0]) for i, tape in phases.items()}

    if phases or families or (wrong_sign * theta < 0)[model.stepped].any():
        for _ in range(len(theta)):
            before = faults(theta[:, None])[0]
            theta = best_of([theta, *_flips(model, theta, periods())]) if before else theta
            if faults(theta[:, None])[0] == before:
                break
    for family in families:
        if (orders := _orders(family, theta, wanted)) and not np.array_equal(orders[0], theta):
            theta = best_of(orders)
    for i, period in periods().items():
        if turns := np.rint((theta[i] - np.nan_to_num(wanted[i])) / period):
            theta = best_of([np.where(np.arange(len(theta)) == i, theta - turns * period, theta)])
    return theta


def _flips(model: Separable, theta: Array, periods: Mapping[int, float]) -> list[Array]:
    stepped, index = range(len(theta))[model.stepped], np.arange(len(theta))
    subsets = [*((i,) for i in stepped), *(itertools.combinations(stepped, 2) if len(stepped) <= _MOST_PAIRS else ())]
    flipped = [np.where(np.isin(index, subset), -theta, theta) for subset in subsets]
    return flipped + [np.where(index == i, theta + period / 2, theta) for i, period in periods.items()]


def _orders(family: Array, theta: Array, wanted: Array) -> list[Array]:
    """The members of a family (one a row) in rising order or that of their starts, and then in the opposite one."""
    known = ~np.isnan(wanted[family]).any(axis=0)
    keys = [j for j in np.flatnonzero(known) if len(set(wanted[family[:, j]])) == len(family)]
    if not keys and not np.isnan(wanted[family]).all():
        return []
    key = keys[0] if keys else 0
    places = family[np.argsort(wanted[family[:, key]], kind="stable")]
    sources, orders = family[np.argsort(theta[family[:, key]], kind="stable")], [theta.copy(), theta.copy()]
    orders[0][places], orders[1][places] = theta[sources], theta[sources[::-1]]
    return orders[:1] if keys else orders


@lru_cache(maxsize=256)
def _structure(model: Separable) -> tuple[dict[int, Tape], list[Array]]:
    """For each phase, how fast it turns its wave; and the families of like parts, whose parameters may be swapped."""
    stepped = model.names[model.stepped]
    phases: dict[int, Tape] = {}
    alike: dict[Node, list[tuple[str, ...]]] = {}
    for node in (node for part in (*model.terms, model.offset) for node in e.walk(part) if node.has_data):
        own = tuple(name for name in e.leaves(node, "param") if name in stepped)
        for name in own if node.op in ("sin", "cos") else ():
            if not (speed := derivative(node.args[0], e.param(name))).has_data:
                phases[model.names.index(name)] = Tape(model.names, [speed])
        if own:
            alike.setdefault(_anonymous(node, own), []).append(own)
    families, placed = [], set()
    for members in sorted((list(dict.fromkeys(each)) for each in alike.values()), key=lambda m: -len(m[0])):
        names = [name for member in members for name in member]
        kept = [j for j in range(len(members[0])) if all(names.count(member[j]) == 1 for member in members)]
        own_names = {member[j] for member in members for j in kept}
        if len(members) > 1 and kept and own_names.isdisjoint(placed):
            families.append(np.array([[model.names.index(member[j]) for j in kept] for member in members]))
            placed |= own_names
    return phases, families


def _anonymous(node: Node, names: tuple[str, ...]) -> Node:
    return e.rewrite(node, lambda n: e.param(str(names.index(n.value))) if n.op == "param" and n.value in names else n)
