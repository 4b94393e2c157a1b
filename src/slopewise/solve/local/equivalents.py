"""Choose among parameter sets that draw the same curve: labels in order, signs positive, phases small.

Where there are start values, their order, signs and phases are kept instead. Every change is checked on the data.
"""

import itertools
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.algebra.batched import Box
from slopewise.columns import Array
from slopewise.data.block import Block, pick
from slopewise.models import expression as e
from slopewise.models.calculus import derivative
from slopewise.models.expression import Node
from slopewise.models.tape import Tape
from slopewise.solve.local.marquardt import rounding
from slopewise.solve.local.separable import Separable

_MOST_PAIRS = 12  # with more stepped parameters than this, signs are only tried one at a time


@np.errstate(all="ignore")
def tidy(model: Separable, rows: Block, theta: Array, start: Mapping[str, float], box: Box | None) -> Array:
    """`theta` is parameters by batch."""
    phases, families = _structure(model)
    theta, wanted = theta.copy(), np.array([start.get(name, np.nan) for name in model.names])
    weights = np.ones(len(theta))
    weights[model.nonlinear], weights[list(phases)] = len(theta), 0
    signs = np.where(wanted < 0, -weights, weights)[:, None]

    def faults(sets: Array) -> Array:
        return weights @ (signs * sets < 0)

    def choose(members: Any, sets: list[Array]) -> None:
        """For each member, take the first set with the fewest wrong signs, of those that draw the same curve."""
        if not members.any():
            return
        index = np.flatnonzero(members)
        trial = np.hstack([each[:, index] for each in (*sets, theta)])
        data = pick(rows, np.tile(index, len(sets) + 1))
        r = model.residuals(data, trial, box).reshape(len(sets) + 1, len(index), -1)
        change = np.vecdot(r - r[-1], r - r[-1])
        same = (change <= 1e-10 * np.vecdot(r[-1], r[-1]) + 1e8 * rounding(pick(rows, index))).ravel()
        if box is not None:
            same &= ((box[0] <= trial.T) & (box[1] >= trial.T)).all(axis=1)
        scores = np.where(same, faults(trial), np.inf).reshape(change.shape)
        scores[-1] = np.minimum(scores[-1], 1e300)
        theta[:, index] = trial[:, scores.argmin(axis=0) * len(index) + np.arange(len(index))]

    def periods() -> dict[int, Array]:
        return {i: np.abs(2 * np.pi / tape((), list(theta))[0]) for i, tape in phases.items()}

    unsure = (signs * theta < 0)[slice(None) if phases else model.nonlinear].any(axis=0)
    while unsure.any():
        before = faults(theta)
        choose(unsure, [theta, *_flips(model, theta, periods())])
        unsure &= (faults(theta) < before) & (faults(theta) > 0)
    for family in families:
        if orders := _orders(family, theta, wanted):
            choose((orders[0] != theta).any(axis=0) | (signs * theta < 0).any(axis=0), orders)
    for i, period in periods().items():
        turns = np.rint((theta[i] - np.nan_to_num(wanted[i])) / period)
        choose(turns != 0, [_with(theta, i, theta[i] - turns * period)])
    return theta


def relabelled(model: Separable, theta: Array) -> list[Array]:
    """The values with each two like parts exchanged."""
    pairs = [np.array(pair) for family in _structure(model)[1] for pair in itertools.combinations(family, 2)]
    return [_with(theta, pair, theta[pair[::-1]]) for pair in pairs]


def _with(theta: Array, index: Any, values: Array) -> Array:
    changed = theta.copy()
    changed[index] = values
    return changed


def _flips(model: Separable, theta: Array, periods: Mapping[int, Array]) -> list[Array]:
    nonlinear = range(len(theta))[model.nonlinear]
    pairs = itertools.combinations(nonlinear, 2) if len(nonlinear) <= _MOST_PAIRS else ()
    flipped = [_with(theta, subset, -theta[subset]) for subset in (*nonlinear, *map(list, pairs))]
    return flipped + [_with(theta, i, theta[i] + period / 2) for i, period in periods.items()]


def _orders(family: Array, theta: Array, wanted: Array) -> list[Array]:
    """The members of a family (one a row) in rising order or that of their starts, and then in the opposite one."""
    known = ~np.isnan(wanted[family]).any(axis=0)
    keys = [j for j in np.flatnonzero(known) if len(set(wanted[family[:, j]])) == len(family)]
    if not keys and not np.isnan(wanted[family]).all():
        return []
    key = keys[0] if keys else 0
    places = family[np.argsort(wanted[family[:, key]], kind="stable")]
    ranked = np.take_along_axis(theta[family], np.argsort(theta[family[:, key]], axis=0)[:, None], axis=0)
    return [_with(theta, places, ranked), _with(theta, places, ranked[::-1])][: 1 if keys else 2]


@lru_cache(maxsize=256)
def _structure(model: Separable) -> tuple[dict[int, Tape], list[Array]]:
    """For each phase, how fast it turns its wave; and the families of like parts, whose parameters may be swapped."""
    nonlinear = model.names[model.nonlinear]
    phases: dict[int, Tape] = {}
    alike: dict[Node, list[tuple[str, ...]]] = {}
    for node in (node for part in (*model.terms, model.offset) for node in e.walk(part) if node.has_data):
        own = tuple(name for name in e.leaves(node, "param") if name in nonlinear)
        for name in own if node.op in ("sin", "cos") else ():
            if not (speed := derivative(node.args[0], e.param(name))).has_data:
                phases[model.names.index(name)] = Tape(model.names, [speed])
        if own:
            alike.setdefault(anonymous(node, own), []).append(own)
    families = []
    placed: set[str] = set()
    for members in sorted((list(dict.fromkeys(each)) for each in alike.values()), key=lambda m: -len(m[0])):
        names = [name for member in members for name in member]
        kept = [j for j in range(len(members[0])) if all(names.count(member[j]) == 1 for member in members)]
        own_names = {member[j] for member in members for j in kept}
        if len(members) > 1 and kept and own_names.isdisjoint(placed):
            families.append(np.array([[model.names.index(member[j]) for j in kept] for member in members]))
            placed |= own_names
    return phases, families


def anonymous(node: Node, names: tuple[str, ...]) -> Node:
    return e.rewrite(node, lambda n: e.param(str(names.index(n.value))) if n.op == "param" and n.value in names else n)
