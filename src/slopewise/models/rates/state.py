"""A state of a system as a node of an expression.

The node's arguments are the time, the system's constants and the initial values, each an expression. So fixing,
substituting and differentiating work on it as on any other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.rates.fixed_step import rough_solutions
from slopewise.models.rates.integration import Trajectory
from slopewise.models.rates.system import System

_MOST_CACHED = 1 << 16  # values of the time: with more, only the last integration is kept


class State(NamedTuple):
    system: System
    place: int
    along: int | None = None
    """The constant or initial value, counted in that order, along which this is a derivative."""
    rough_steps: int = 0
    """If not zero, it is integrated in about so many fixed steps, and has no derivatives."""

    @property
    def name(self) -> str:
        return self.system.states[self.place]

    def partials(self, args: Sequence[Node]) -> list[Node]:
        """By each argument. Along the time, that is the state's own rate."""
        assert self.along is None, "Second derivatives by parameters are not worked out."
        by_others = (Node("state", *args, value=self._replace(along=i)) for i in range(len(args) - 1))
        return [self.rates(args)[self.place], *by_others]

    def siblings(self, args: Sequence[Node]) -> list[Node]:
        """Every state of the same solution."""
        return [Node("state", *args, value=self._replace(place=i)) for i in range(len(self.system.states))]

    def rates(self, args: Sequence[Node]) -> list[Node]:
        """Each state's derivative, as an expression of the states' nodes and of these arguments."""
        inputs = [args[0], *self.siblings(args), *args[1:]]
        return [e.rewrite(rate, lambda n: inputs[n.value] if n.op == "data" else n) for rate in self.system.rates]

    def initial(self, args: Sequence[Node]) -> Sequence[Node]:
        return args[1 + self.system.constants :]

    def __call__(self, *args: Any) -> Array:
        arrays = [np.asarray(arg, dtype=float) for arg in args]
        solved = _solved if arrays[0].size <= _MOST_CACHED else _solved_last
        found = solved(self.system, self.rough_steps, *((each.shape, each.tobytes()) for each in arrays))
        flat = found.values if self.along is None else found.sensitivities[:, :, self.along]
        return flat[:, self.place].reshape(found.shape).copy()


def states_in(*exprs: Node) -> list[Node]:
    """The distinct nodes of states."""
    return list(dict.fromkeys(node for expr in exprs for node in e.walk(expr) if node.op == "state"))


def roughly(expr: Node, steps: int) -> Node:
    """With each state integrated in about so many fixed steps."""
    if expr.op == "state":
        return Node("state", *expr.args, value=expr.value._replace(rough_steps=steps))
    return Node(expr.op, *(roughly(arg, steps) for arg in expr.args), value=expr.value) if expr.args else expr


class _Solutions:
    """Every state at each element of the broadcast arguments, laid out flat. The times may come in any order."""

    def __init__(self, system: System, rough_steps: int, time: Array, *others: Array) -> None:
        self.system = system
        self.shape = np.broadcast_shapes(time.shape, *(each.shape for each in others))
        others = tuple(np.broadcast_arrays(*others))
        sets = np.reshape(others, (len(others), -1))
        members = np.arange(sets.shape[1])
        if not rough_steps and len(members) > 1:
            sets, members = np.unique(sets, axis=1, return_inverse=True)
        self.members = np.broadcast_to(members.reshape(others[0].shape), self.shape).ravel()
        self.elapsed = np.broadcast_to(time - system.start, self.shape).ravel()
        self.constants, self.initial = sets[: system.constants], sets[system.constants :]
        self.values = np.where((self.elapsed == 0)[:, None], self.initial.T[self.members], np.nan)
        self._trajectories: list[tuple[Array, Array, Trajectory]] = []
        with np.errstate(all="ignore"):
            if rough_steps:
                self._integrate_roughly(rough_steps)
            else:
                self._integrate(np.flatnonzero(np.isfinite(sets).all(axis=0)))

    def _each_way(self, elements: Array) -> Iterator[tuple[Array, Array, Array]]:
        """After the start and before it: the elements, their distinct times from it outward, and the place of each."""
        for sign in (1, -1):
            distance = sign * self.elapsed[elements]
            ahead = (distance > 0) & (distance < np.inf)
            if ahead.any():
                distances, places = np.unique(distance[ahead], return_inverse=True)
                yield elements[ahead], sign * distances, places

    def _integrate_roughly(self, steps: int) -> None:
        for elements, times, places in self._each_way(np.arange(len(self.elapsed))):
            found = rough_solutions(self.system, self.constants, self.initial, times, steps)
            self.values[elements] = found[places, :, self.members[elements]]

    def _integrate(self, members: Array) -> None:
        for member in members:
            constants, initial = self.constants[:, member].tolist(), self.initial[:, member].tolist()
            for elements, times, places in self._each_way(np.flatnonzero(self.members == member)):
                trajectory = Trajectory(self.system, constants, initial, times)
                self.values[elements] = trajectory.values[places]
                self._trajectories.append((elements, places, trajectory))

    @cached_property
    def sensitivities(self) -> Array:
        n, p = len(self.initial), len(self.constants)
        found = np.where((self.elapsed == 0)[:, None, None], np.eye(n, p + n, p), np.nan)
        with np.errstate(all="ignore"):
            for elements, places, trajectory in self._trajectories:
                found[elements] = trajectory.sensitivities[places]
        return found


def _solve(system: System, rough_steps: int, *packed: tuple[tuple[int, ...], bytes]) -> _Solutions:
    return _Solutions(system, rough_steps, *(np.frombuffer(values).reshape(shape) for shape, values in packed))


_solved, _solved_last = lru_cache(maxsize=4)(_solve), lru_cache(maxsize=1)(_solve)
