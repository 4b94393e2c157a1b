"""The solution of a system by SciPy's LSODA, which handles stiff and smooth stretches alike, and its sensitivities.

The sensitivities S = dy/dp obey the linear equation S' = J S + F, with J and F the rates' exact derivatives by the
states and by the constants. Handing that to LSODA too would multiply the Python work of every step. But once y is
known, J and F can be evaluated at all times at once, and Radau collocation on LSODA's own steps is then one batch of
small linear solves.
"""

import math
import threading
import warnings
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from slopewise.columns import Array
from slopewise.models.curve import stack
from slopewise.models.rates.system import System

_TOLERANCE = 1e-10  # of each state, in one step
_TOLERANCE_OF_SENSITIVITIES = 1e-9
_SMALLEST = 1e-3  # of a state's size: below this its tolerance shrinks no further
_MOST_CALLS = 60_000  # of the rates: about 200 cycles of an oscillation
_CALLS_TO_ADVANCE = 1500
_STALLED = 1e-6  # of the time so far: an advance so small in those calls means a pole, or a switch that chatters
_STEADY = 1.3  # paces within this factor are the same
_BLOWN_UP = 1e40  # times the states' size: following growth on to overflow would take eight times as long
_FORCED_STEPS = 100  # at least, where the time itself appears, so that a pulse is not stepped over
_PROBES = np.linspace(0, 1, 17)  # of the span
_STAGES = 5  # of the collocation, whose order is then 9 at the ends of a step and 5 within it
_MERGED = 4  # of LSODA's steps make one of the collocation, which keeps about eight digits
# Of the span. A sensitivity may move while its state rests, and LSODA strides.
_LEAST_MESH = np.union1d(_PROBES, 2.0 ** -np.arange(5, 17))
_one_at_a_time = threading.Lock()  # LSODA keeps its state in globals


class _Stopped(Exception):
    """The solution blew up, or takes too many steps."""


class Trajectory:
    """One solution, at rising distances from the start in one direction. It is NaN from where it fails."""

    def __init__(self, system: System, constants: Sequence[float], initial: Sequence[float], elapsed: Array) -> None:
        """`elapsed` is the time since the start: all of one sign, and none of it zero."""
        self.system, self.compiled = system, system.compiled
        self.constants, self.initial, self.elapsed = constants, initial, elapsed
        self._visited: list[float] = []
        self._sizes = self._typical_sizes()
        self.values = self._as_far_as_possible(elapsed, _TOLERANCE, self._visited)
        """Times by states."""

    def _typical_sizes(self) -> Array:
        """Of each state, so that units never matter. One that starts at zero gets its inflow at the quickest pace."""
        sizes, span = np.abs(self.initial), self.elapsed[-1]
        times = self.system.start + span * _PROBES
        for _ in range(len(sizes)):
            if sizes.all():
                break
            values = [times, *sizes, *self.constants]
            flows = np.abs(stack(self.compiled.on_arrays((), values), times.shape))
            pace = max(np.abs(self.compiled.by_states(values, times.shape).diagonal()).max(), 1 / abs(span))
            sizes = np.where(sizes > 0, sizes, np.where(np.isfinite(flows), flows, 0.0).max(axis=1) / pace)
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)

    def _as_far_as_possible(self, elapsed: Array, tolerance: float, visited: list[float]) -> Array:
        values = np.full((len(elapsed), len(self.initial)), np.nan)
        count = len(elapsed)
        while count:
            visited.clear()
            try:
                values[:count] = self._integrated(elapsed[:count], tolerance, visited)
                break
            except (_Stopped, ArithmeticError):
                count = min(int(np.searchsorted(np.abs(elapsed), abs(visited[-1]))), count - 1)
        return values

    def _integrated(self, elapsed: Array, tolerance: float, visited: list[float]) -> Array:
        """Appends to `visited` each time at which the rates are evaluated."""
        from scipy.integrate import ODEintWarning, odeint

        evaluate, start = self.compiled.on_floats.at_constants(len(self.initial), self.constants), self.system.start
        blown_up = _BLOWN_UP * float(self._sizes.max() / abs(elapsed[0]))

        def rates(t: float, y: Array) -> list[float]:
            visited.append(t)
            found = evaluate(start + t, y)
            if not math.hypot(*found) < blown_up:
                raise _Stopped
            if len(visited) % _CALLS_TO_ADVANCE == 0 and _is_stuck(visited, elapsed):
                raise _Stopped
            return found

        visited.append(0.0)
        with _one_at_a_time, warnings.catch_warnings(action="ignore", category=ODEintWarning):
            values, report = odeint(
                rates,
                self.initial,
                np.concatenate([[0.0], elapsed]),
                rtol=tolerance,
                atol=tolerance * _SMALLEST * self._sizes,
                hmax=abs(elapsed[-1]) / _FORCED_STEPS if self.compiled.is_forced else 0.0,
                mxstep=_MOST_CALLS,
                full_output=True,
                tfirst=True,
            )
        if "successful" not in report["message"]:
            raise _Stopped
        return values[1:]

    @cached_property
    def sensitivities(self) -> Array:
        """Times by states by the constants and then the initial values."""
        n, p = len(self.initial), len(self.constants)
        found = np.full((len(self.elapsed), n, p + n), np.nan)
        reached = self.elapsed[np.isfinite(self.values[:, 0])]
        if not len(reached):
            return found
        steps = np.unique(self._visited)[::_MERGED] / reached[-1]
        mesh = np.union1d(steps[(steps > 0) & (steps < 1)], _LEAST_MESH)
        nodes, _, to_powers = _radau()
        try:
            at_nodes = self._collocated(mesh * reached[-1])
        except np.linalg.LinAlgError:
            return found
        share = reached / reached[-1]
        step = np.searchsorted(mesh, share) - 1
        within = (share - mesh[step]) / (mesh[step + 1] - mesh[step])
        weights = within[:, None] ** np.arange(len(nodes) + 1) @ to_powers
        found[: len(reached)] = np.einsum("ts,tsij->tij", weights, at_nodes[step])
        return found

    def _collocated(self, mesh: Array) -> Array:
        """The sensitivities at the beginning of each step and at its nodes: steps by those by states by parameters."""
        nodes, weights, _ = _radau()
        n, p, h = len(self.initial), len(self.constants), np.diff(mesh)
        times = np.maximum.accumulate(np.abs(mesh[:-1, None] + h[:, None] * nodes).ravel()) * np.sign(mesh[-1])
        states = self._as_far_as_possible(times, _TOLERANCE_OF_SENSITIVITIES, [])
        values, batch = [self.system.start + times, *states.T, *self.constants], (len(h), _STAGES)
        jacobian = self.compiled.by_states(values, times.shape).reshape(n, n, *batch)
        forcing = self.compiled.by_constants(values, times.shape).reshape(n, p, *batch)
        # Each stage is an affine map of S at the beginning of its step: a matrix for S, and then the offset.
        # The states are in units of their sizes, or the pivots would depend on their units.
        sizes = self._sizes
        jacobian *= (sizes / sizes[:, None])[:, :, None, None]
        forcing /= sizes[:, None, None, None]
        size, step = _STAGES * n, h[:, None, None]
        coupling = weights[:, None, :, None] * jacobian.transpose(2, 0, 3, 1)[:, None]
        known = np.empty((len(h), size, n + p))
        known[:, :, :n] = np.tile(np.eye(n), (_STAGES, 1))
        known[:, :, n:] = step * (weights @ forcing.transpose(2, 3, 0, 1).reshape(*batch, n * p)).reshape(
            len(h), size, p
        )
        maps = np.linalg.solve(np.eye(size) - step * coupling.reshape(len(h), size, size), known)
        ends = np.zeros((len(mesh), n + p, p + n))
        ends[:, n:, :p] = np.eye(p)
        ends[0, :n, p:] = np.diag(1 / sizes)
        for last_stage, before, after in zip(maps[:, -n:], ends, ends[1:, :n], strict=False):
            np.dot(last_stage, before, out=after)
        stages = (maps @ ends[:-1]).reshape(*batch, n, p + n)
        return np.concatenate([ends[:-1, None, :n], stages], axis=1) * sizes[:, None]


def _is_stuck(visited: Sequence[float], elapsed: Array) -> bool:
    """Whether it stands still, or keeps to a pace at which it cannot reach the next time in the calls that are left."""
    now, before = abs(visited[-1]), abs(visited[-_CALLS_TO_ADVANCE])
    advance, earlier = now - before, before - abs(visited[max(len(visited) - 2 * _CALLS_TO_ADVANCE, 0)])
    if len(visited) >= _MOST_CALLS or advance <= _STALLED * now:
        return True
    ahead = np.abs(elapsed[np.abs(elapsed) > now])
    within_reach = now + advance * _MOST_CALLS / _CALLS_TO_ADVANCE
    return bool(earlier / _STEADY < advance < earlier * _STEADY and len(ahead) and ahead[0] > within_reach)


@cache
def _radau() -> tuple[Array, Array, Array]:
    """Radau IIA on [0, 1]: nodes, Butcher matrix, and the map from values at 0 and the nodes to a polynomial."""
    roots = np.polynomial.Legendre([0] * (_STAGES - 1) + [-1, 1]).roots()
    nodes = (np.array(roots, dtype=float) + 1) / 2
    nodes[-1] = 1.0
    powers = np.arange(1, _STAGES + 1)
    weights = (nodes[:, None] ** powers / powers) @ np.linalg.inv(np.vander(nodes, increasing=True))
    return nodes, weights, np.linalg.inv(np.vander(np.r_[0.0, nodes], increasing=True))
