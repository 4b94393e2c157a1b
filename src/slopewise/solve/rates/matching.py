"""Starts that the measured states give directly, with no integration."""

from collections.abc import Sequence

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.rates.state import states_in
from slopewise.solve.local.marquardt import minimise
from slopewise.solve.local.separable import separable_of
from slopewise.solve.rates.scales import Response

_GAPS = 30  # between rows, at most: over wider gaps the noise of a slope is less
_STEPS = 8
_TOLERANCE = 1e-3
_SEED = 1e-3  # of a state's size: the least first value, since a state that begins at zero may never grow


def with_first_readings(responses: Sequence[Response], names: Sequence[str], theta: Array) -> Array:
    """With each measured state's initial value at its reading nearest the start."""
    theta = theta.copy()
    for each in (each for each in responses if each.expr.op == "state"):
        state = each.expr.value
        if (first := state.initial(each.expr.args)[state.place]).op == "param":
            reading = float(np.interp(state.system.start, each.time, each.values))
            is_seed = each.values.max() > -each.values.min() and -each.size / 10 < reading < _SEED * each.size
            theta[names.index(first.value)] = _SEED * each.size if is_seed else reading
    return theta


def with_slopes_matched(responses: Sequence[Response], names: Sequence[str], theta: Array) -> Array:
    """Gradient matching: a rate whose states are all measured is fitted to the slopes between readings."""
    measured = {each.expr: each for each in responses if each.expr.op == "state"}
    theta = theta.copy()
    for node, own in measured.items():
        rate = node.value.rates(node.args)[node.value.place]
        if len(own.time) < 3 or not set(states_in(rate)) <= measured.keys():
            continue
        rate = _on_readings(rate, list(measured))
        if not rate.params:
            continue
        times = own.time[:: 1 + len(own.time) // _GAPS]
        paths = [times, *(np.interp(times, each.time, each.values) for each in measured.values())]
        changes = np.diff(np.interp(times, own.time, own.values))
        middles = [(path[1:] + path[:-1]) / 2 for path in paths]
        block = Block(middles, changes / np.diff(times), range(len(changes)), w=np.diff(times) / own.size)
        model = separable_of(rate, tuple(sorted(rate.params)))
        places = [names.index(name) for name in model.names]
        found = minimise(model, block, theta[places], None, _STEPS, _TOLERANCE).theta
        theta[places] = np.where(np.isfinite(found) & (found != 0), found, theta[places])
    return theta


def _on_readings(node: Node, states: list[Node]) -> Node:
    """With the states as data columns, after the time."""
    if node.op == "state":
        return e.data(1 + states.index(node))
    return Node(node.op, *(_on_readings(arg, states) for arg in node.args), value=node.value) if node.args else node
