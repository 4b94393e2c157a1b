"""The update rules. Each says where to go next, and knows nothing of models, scaling or when to stop."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.threads import serial_blas
from slopewise.descent.epoch import Pace
from slopewise.descent.objective import Objective, Point

MOMENTUM = 0.9
ADAM_DECAYS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
GROW, SHRINK = 1.2, 0.5
"""What `adaptive` multiplies a stride by: the factors of resilient backpropagation."""

_PASS_RATES = np.geomspace(1e-3, 40, 120)
"""Candidates for the sum of the rates over one pass."""
_PASS_NOISE = _PASS_RATES * -np.expm1(-2 * _PASS_RATES) / 2 - np.expm1(-_PASS_RATES) ** 2
"""The variance that a shuffled pass leaves in each scaled parameter, in squared standard errors."""


class Coordinates(NamedTuple):
    """The coordinates that a rule works in: u, where theta = scale u. With no scale, the data's own units."""

    objective: Objective
    scale: Array | None = None
    trust: float = 1.0
    """The share of each move that is made."""

    def downhill(self, point: Point) -> Array:
        return point.downhill if self.scale is None else point.downhill.dot(self.scale)

    def moved(self, point: Point, move: Array) -> Array:
        return point.theta + (move if self.scale is None else self.trust * self.scale.dot(move))


class Rule(ABC):
    """With no rate, a rule picks its own, for coordinates in which the curvature is 1 in every direction."""

    title: ClassVar[str]
    default_steps: ClassVar[int] = 10_000
    tolerance: ClassVar[float | None] = 1e-3
    """In standard errors: how near the minimum counts as converged. None for a rule that never does."""
    stability: ClassVar[float | None] = None
    """The largest stable rate over that of `batch`. None if the moves do not grow with the gradient."""
    probes: ClassVar[bool] = False
    """Whether it feels its way by the cost alone, and so has to go uphill at times."""
    noisy: ClassVar[bool] = False

    def __init__(self, rate: Any, size: int, rng: np.random.Generator, batch_size: int = 1) -> None:
        self.given, self.rate, self.size, self.rng, self.batch_size = rate is not None, rate, size, rng, batch_size
        self.forget()

    def forget(self) -> None:  # noqa: B027
        """Drop what earlier steps have built up."""

    @abstractmethod
    def pick(self, point: Point, frame: Coordinates) -> float:
        """The rate to use from here, when none was given."""

    @abstractmethod
    def propose(self, point: Point, frame: Coordinates) -> Array:
        """The parameters after one step."""

    def observe(self, before: Point, after: Point) -> None:  # noqa: B027
        """Learn from where the last proposal led."""


class OneMove(Rule):
    """A rule whose step is a single move."""

    @abstractmethod
    def move(self, downhill: Array) -> Array: ...

    def propose(self, point: Point, frame: Coordinates) -> Array:
        if self.rate is None:
            self.rate = self.pick(point, frame)
        return frame.moved(point, self.move(frame.downhill(point)))


class Batch(OneMove):
    """theta += rate * downhill."""

    title = "Batch gradient descent"
    stability = 1.0

    def pick(self, point: Point, frame: Coordinates) -> float:
        return 0.5

    def move(self, downhill: Array) -> Array:
        return self.rate * downhill


class Momentum(OneMove):
    """velocity = 0.9 velocity + downhill; theta += rate * velocity."""

    title = "Gradient descent with momentum"
    stability = 1 + MOMENTUM

    def forget(self) -> None:
        self.velocity = np.zeros(self.size)

    def pick(self, point: Point, frame: Coordinates) -> float:
        return 0.1

    def move(self, downhill: Array) -> Array:
        self.velocity = MOMENTUM * self.velocity + downhill
        return self.rate * self.velocity


class Adam(OneMove):
    """theta += rate * (running mean of downhill) / (root of its running mean square + epsilon), both unbiased."""

    title = "Adam"

    def forget(self) -> None:
        self.mean, self.square, self.count = np.zeros(self.size), np.zeros(self.size), 0
        self.rate = self.rate if self.given else None

    def pick(self, point: Point, frame: Coordinates) -> float:
        return 0.2 * float(np.abs(frame.downhill(point)).max()) or 1.0

    def move(self, downhill: Array) -> Array:
        (first, second), self.count = ADAM_DECAYS, self.count + 1
        self.mean = first * self.mean + (1 - first) * downhill
        self.square = second * self.square + (1 - second) * downhill**2
        # A fixed epsilon has units. One equal to the rate also keeps a nearly settled parameter from jittering.
        size = np.sqrt(self.square / (1 - second**self.count)) + (ADAM_EPSILON if self.given else self.rate)
        return self.rate * self.mean / (1 - first**self.count) / size


class Stochastic(Rule):
    """The update of `batch` for each few rows, in a shuffled pass over all of them."""

    title = "Stochastic gradient descent"
    default_steps = 500
    tolerance = 0.1
    stability = 1.0
    noisy = True

    def pick(self, point: Point, frame: Coordinates) -> float:
        """A high rate closes the gap and leaves noise. Take the one that leaves least of the two together."""
        land, downhill = frame.objective, frame.downhill(point)
        n = land.data.summary.n
        left = downhill.dot(downhill) * np.exp(-2 * _PASS_RATES) + self.size * land.standard_error**2 * _PASS_NOISE
        batch = min(self.batch_size, n)
        return min(float(_PASS_RATES[left.argmin()]) * batch / n, 0.5 * min(batch / self.size, 1.0))

    def propose(self, point: Point, frame: Coordinates) -> Array:
        if not self.given:
            self.rate = frame.trust * self.pick(point, frame)
        pace = Pace(self.rate, min(self.batch_size, frame.objective.data.summary.n), even=not self.given)
        with serial_blas():
            return frame.objective.sweep(point, frame.scale, pace, self.rng)


class Step(OneMove):
    """A coin picks one parameter, which moves by its stride. If the cost rose, its next move goes the other way."""

    title = "Descent by fixed steps"
    default_steps = 2000
    tolerance: ClassVar[float | None] = None
    probes = True
    factors: ClassVar[tuple[float, float]] = (1.0, 1.0)
    """For the stride, after the cost fell and after it rose."""

    def __init__(self, rate: Any, size: int, rng: np.random.Generator, batch_size: int = 1) -> None:
        super().__init__(rate, size, rng)
        self.strides, self.picked = np.ones(size), 0

    def pick(self, point: Point, frame: Coordinates) -> float:
        return max(point.gap, frame.objective.standard_error, frame.objective.rounding) / (100 * math.sqrt(self.size))

    def move(self, downhill: Array) -> Array:
        self.picked, move = int(self.rng.integers(self.size)), np.zeros(self.size)
        move[self.picked] = self.strides[self.picked]
        return self.rate * move

    def observe(self, before: Point, after: Point) -> None:
        if after.cost != before.cost:
            self.strides[self.picked] *= self.factors[0] if after.cost < before.cost else -self.factors[1]


class Adaptive(Step):
    """As `Step`, with a stride that grows while the cost falls and shrinks when it rises."""

    title = "Descent by adaptive steps"
    default_steps = 50_000
    tolerance = 1e-3
    factors = (GROW, SHRINK)


RULES: dict[str, type[Rule]] = {
    "batch": Batch,
    "sgd": Stochastic,
    "momentum": Momentum,
    "adam": Adam,
    "step": Step,
    "adaptive": Adaptive,
}
