"""Rate equations with planted constants, in random units, fitted with no start.

The reference is SciPy's least squares from the planted answer, on its own integration of the same equations.
"""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import slopewise as sw

SEEDS = range(5000, 5100)
_REACHED = 0.01  # of the sum of n ln RSS, which is twice a log-likelihood


class Family(NamedTuple):
    equations: str
    states: str
    measured: tuple[str, ...]
    """The choices of which states are measured."""
    rates: Callable
    """Of the states and then the constants."""
    draw: Callable
    """Given a log-uniform sampler: the constants, each with its power of the amount; the initial values; the span."""
    known: str = ""
    """The states whose initial values are typed in."""


def _chain(u):
    return [(k := u(2, 12), 0), (k * u(0.1, 0.7) ** (1 if u(0.5, 2) > 0.8 else -0.7), 0)], [1, 0], 1


def _epidemic(u):
    recovery, ratio, seed = u(5, 15), u(2, 6), u(0.001, 0.03)
    return (
        [(recovery * ratio, -1), (recovery, 0)],
        [1, seed, 0],
        (4 - np.log(seed)) / (recovery * (ratio - 1)) + 2 / recovery,
    )


def _predation(u):
    growth, death, ratio = u(0.5, 2), u(0.5, 2), u(0.2, 2)
    constants = [(growth, 0), (growth / ratio, -1), (death, -1), (death, 0)]
    return constants, [u(1.5, 3), ratio * u(0.4, 2)], u(1.2, 3.5) * 2 * np.pi / np.sqrt(growth * death)


FAMILIES = {
    "chain": Family(
        "dA/dt = -k1*A; dB/dt = k1*A - k2*B",
        "AB",
        ("AB", "B"),
        lambda a, b, k1, k2: [-k1 * a, k1 * a - k2 * b],
        _chain,
        "B",
    ),
    "long chain": Family(
        "dA/dt = -k1*A; dB/dt = k1*A - k2*B; dC/dt = k2*B - k3*C; dD/dt = k3*C",
        "ABCD",
        ("ABCD", "BD", "AC", "BC"),
        lambda a, b, c, d, k1, k2, k3: [-k1 * a, k1 * a - k2 * b, k2 * b - k3 * c, k3 * c],
        lambda u: ([(u(3, 20), 0), (u(2, 20), 0), (u(1, 10), 0)], [1, 0, 0, 0], 1),
        "BCD",
    ),
    "reversible": Family(
        "dA/dt = -kf*A + kr*B; dB/dt = kf*A - kr*B - k2*B; dC/dt = k2*B",
        "ABC",
        ("ABC", "AB", "A", "BC"),
        lambda a, b, c, kf, kr, k2: [-kf * a + kr * b, kf * a - kr * b - k2 * b, k2 * b],
        lambda u: ([(u(5, 25), 0), (u(3, 15), 0), (u(1.5, 6), 0)], [1, 0, 0], 1),
        "BC",
    ),
    "Michaelis-Menten": Family(
        "dS/dt = -vmax*S/(km + S); dP/dt = vmax*S/(km + S)",
        "SP",
        ("SP", "S", "P"),
        lambda s, p, vmax, km: [-vmax * s / (km + s), vmax * s / (km + s)],
        lambda u: ([(1, 1), (km := u(0.1, 1.5), 1)], [1, 0], (1 + 3 * km) * u(0.9, 1.6)),
        "P",
    ),
    "epidemic": Family(
        "dS/dt = -beta*S*I; dI/dt = beta*S*I - gamma*I; dR/dt = gamma*I",
        "SIR",
        ("SIR", "I", "IR", "SI"),
        lambda s, i, r, beta, gamma: [-beta * s * i, beta * s * i - gamma * i, gamma * i],
        _epidemic,
        "R",
    ),
    "predator and prey": Family(
        "dH/dt = a*H - b*H*L; dL/dt = c*H*L - d*L",
        "HL",
        ("HL", "HL", "H"),
        lambda h, p, a, b, c, d: [a * h - b * h * p, c * h * p - d * p],
        _predation,
    ),
}


class Planted(NamedTuple):
    family: Family
    model: str
    columns: dict
    constants: np.ndarray
    initial: np.ndarray
    known: str

    def curves(self, constants, initial):
        times = np.r_[0, self.columns["t"]]
        with warnings.catch_warnings(action="ignore"):
            rates = self.family.rates
            path = odeint(lambda y, t: rates(*y, *constants), initial, times, rtol=1e-10, atol=1e-12 * max(initial))
        return dict(zip(self.family.states, path[1:].T, strict=True))

    def loss(self, curves):
        measured = {name: y for name, y in self.columns.items() if name != "t"}
        return sum(len(y) * np.log(np.sum((y - curves[name]) ** 2)) for name, y in measured.items())


def plant(name, seed):
    family, rng = FAMILIES[name], np.random.default_rng([seed, list(FAMILIES).index(name)])
    constants, initial, span = family.draw(lambda low, high: low * (high / low) ** rng.random())
    clock, amount = 10 ** rng.uniform(-3, 4), 10 ** rng.uniform(-6, 6)
    per_time = [name != "Michaelis-Menten" or i == 0 for i in range(len(constants))]
    constants = np.array(
        [k * amount**power / clock**rate for (k, power), rate in zip(constants, per_time, strict=True)]
    )
    initial = np.array(initial) * amount
    measured, n = family.measured[rng.integers(len(family.measured))], int(rng.integers(20, 50))
    times = span * clock * (np.linspace(0, 1, n) if rng.random() < 0.6 else np.sort(rng.random(n)))
    known = family.known + "L" * (measured == "H")  # the size of a predator that is never seen cannot be told
    given = [f"{state}(0) = {float(initial[family.states.index(state)])!r}" for state in known]
    planted = Planted(family, "; ".join([family.equations, *given]), {"t": times}, constants, initial, known)
    curves, noise = planted.curves(constants, initial), 0.005 * 10 ** rng.random()
    for state in measured:
        planted.columns[state] = curves[state] + noise * np.ptp(curves[state]) * rng.normal(size=n)
    return planted


def reference_loss(planted):
    """The sum of n ln RSS, by reweighted least squares from the planted answer."""
    free = np.array([state not in planted.known for state in planted.family.states])
    measured, count = [name for name in planted.columns if name != "t"], len(planted.constants)

    def curves(ratios):
        initial = planted.initial.copy()
        initial[free] *= ratios[count:]
        return planted.curves(planted.constants * ratios[:count], initial)

    def residuals(ratios, sizes=1.0):
        fitted = curves(ratios)
        return (np.array([planted.columns[name] - fitted[name] for name in measured]) / sizes).ravel()

    ratios = np.ones(count + free.sum())
    for _ in range(1 if len(measured) == 1 else 4):
        sizes = np.linalg.norm(residuals(ratios).reshape(len(measured), -1), axis=1, keepdims=True)
        ratios = least_squares(residuals, ratios, args=(sizes,), diff_step=1e-6, max_nfev=100).x
    return planted.loss(curves(ratios))


def attempt(planted):
    """How far the fit's loss is above the reference, and the processor time that it took."""
    began = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
            fit = sw.fit(planted.columns, planted.model)
    except sw.FitError:
        return np.inf, time.process_time() - began
    seconds, values = time.process_time() - began, dict(fit.params)
    initial = [values.pop(f"{state}_0", y) for state, y in zip(planted.family.states, planted.initial, strict=True)]
    return planted.loss(planted.curves(list(values.values()), initial)) - reference_loss(planted), seconds


def table(only):
    yield "Equations", "Reached", "Missed seeds", "Median time", "Worst time"
    every = []
    for name in (name for name in FAMILIES if only in name):
        results = {seed: attempt(plant(name, seed)) for seed in SEEDS}
        every += results.values()
        missed = [str(seed) for seed, (excess, _) in results.items() if not excess <= _REACHED]
        yield name, *_summary(list(results.values()), ", ".join(missed))
    yield "all", *_summary(every, "")


def _summary(results, missed):
    reached, times = sum(excess <= _REACHED for excess, _ in results), [seconds for _, seconds in results]
    return f"{reached} of {len(results)}", missed, f"{statistics.median(times):.2f} s", f"{max(times):.1f} s"
