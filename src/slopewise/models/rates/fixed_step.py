"""Rough solutions for a whole batch of candidates at once, for the search.

Every member takes the same steps of ROS3 (Sandu and others, 1997), a Rosenbrock method of order three. It is L-stable,
so a rate that is far too fast for the steps settles at once instead of blowing up.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.models.curve import stack
from slopewise.models.rates.system import System

_GAMMA = 0.43586652150845899942
_C21, _C31, _C32 = -1.01561710838777020920, 4.07599564525376998248, 9.20767942983307912422
_M2, _M3 = 6.16979470438282455926, -0.42772256543218573326
_OF_TIME = (_GAMMA, 0.24291996454816804367, 2.18513800274066401165)
_GROWTH = 2.0  # the most that the time since the start grows in a step, since transients come first
_EARLIEST = 1 / 8  # of the first time or the longest step: the first step


def rough_solutions(system: System, constants: Array, initial: Array, elapsed: Array, steps: int) -> Array:
    """Times by states by members, in at least so many steps. `elapsed` is as for a `Trajectory`."""
    compiled, batch = system.compiled, initial.shape[1:]
    tape, fixed = compiled.on_arrays, list(constants)
    identity = np.eye(compiled.n)[:, :, None]

    def rates(values: Sequence[Any]) -> Array:
        return stack(tape.run(tape.load((), values)), batch)

    mesh = _mesh(np.abs(elapsed), steps)
    times = mesh * np.sign(elapsed[-1])
    path = [y := initial]
    for t, h in zip(system.start + times[:-1], np.diff(times).tolist(), strict=True):
        here = [t, *y, *fixed]
        inverse = _inverses(identity / (h * _GAMMA) - compiled.by_states(here, batch))
        drift = h * compiled.by_time(here, batch)[:, 0] if compiled.is_forced else 0.0
        k1 = np.einsum("ijb,jb->ib", inverse, rates(here) + _OF_TIME[0] * drift)
        y = y + k1
        ahead = rates([t + _GAMMA * h, *y, *fixed])
        k2 = np.einsum("ijb,jb->ib", inverse, ahead + _OF_TIME[1] * drift + _C21 / h * k1)
        k3 = np.einsum("ijb,jb->ib", inverse, ahead + _OF_TIME[2] * drift + _C31 / h * k1 + _C32 / h * k2)
        path.append(y := y + _M2 * k2 + _M3 * k3)
    return np.array(path)[np.searchsorted(mesh, np.abs(elapsed))]


def _mesh(times: Array, steps: int) -> Array:
    """Zero and the times, with long gaps divided."""
    longest = times[-1] / steps
    mesh = [0.0, min(times[0], longest) * _EARLIEST]
    for end in times.tolist():
        while mesh[-1] * _GROWTH < min(end, mesh[-1] + longest):
            mesh.append(mesh[-1] * _GROWTH)
        parts = max(round((end - mesh[-1]) / longest), 1)
        mesh += np.linspace(mesh[-1], end, parts + 1)[1:].tolist()
    return np.array(mesh)


def _inverses(matrices: Array) -> Array:
    """Gauss-Jordan in place, with the batch last. Short steps make the diagonal large, so it needs no pivoting."""
    for k in range(len(matrices)):
        column = matrices[:, k].copy()
        matrices[:, k] = 0.0
        matrices[k, k] = 1.0
        row = matrices[k] / column[k]
        matrices -= column[:, None] * row
        matrices[k] = row
    return matrices
