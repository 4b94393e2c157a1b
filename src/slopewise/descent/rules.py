"""The update rules. Each says where to go next, and knows nothing of models, scaling or when to stop.

In the formulas, g is the negative gradient and `rate` the learning rate.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.threads import serial_blas
from slopewise.descent.epoch import Schedule
from slopewise.descent.objective import Objective, Point

MOMENTUM = 0.9
ADAM_DECAYS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
GROW, SHRINK = 1.2, 0.5
"""What `adaptive` multiplies a stride by: the factors of resilient backpropagation."""

# The rates that rules choose for themselves, for a Hessian of 1. There a rate of 1 would be Newton's step.
_BATCH_RATE = 0.5  # halves the gap at each step
_MOMENTUM_RATE = 0.1  # the velocity builds up to ten times g
_ADAM_RATE = 0.2  # of the largest gradient, since Adam's moves are about as long as its rate
_STRIDES_TO_MINIMUM = 100
_EPOCH_RATES = np.geomspace(1e-3, 40, 120)
"""Candidates for the sum of the rates over one epoch."""
_EPOCH_NOISE = _EPOCH_RATES * -np.expm1(-2 * _EPOCH_RATES) / 2 - np.expm1(-_EPOCH_RATES) ** 2
"""The variance that a shuffled epoch leaves in each scaled parameter, in squared standard errors."""


class Coordinates(NamedTuple):
    """The coordinates that a rule works in: u, where theta = scale u. With no scale, the data's own units."""

    objective: Objective
    scale: Array | None = None
    step_fraction: float = 1.0
    """The share of each move that is made."""

    def negative_gradient(self, point: Point) -> Array:
        return point.negative_gradient if self.scale is None else point.negative_gradient.dot(self.scale)

    def moved(self, point: Point, move: Array) -> Array:
        return point.theta + (move if self.scale is None else self.step_fraction * self.scale.dot(move))


class Rule(ABC):
    """With no rate, a rule picks its own, for coordinates in which the curvature is 1 in every direction."""

    title: ClassVar[str]
    default_steps: ClassVar[int] = 10_000
    tolerance: ClassVar[float | None] = 1e-3
    """In standard errors: how near the minimum counts as converged. None for a rule that never does."""
    stability: ClassVar[float | None] = None
    """The largest stable rate over that of `batch`. None if the moves do not grow with the gradient."""
    derivative_free: ClassVar[bool] = False
    """Whether it feels its way by the cost alone, and so has to go uphill at times."""
    stochastic: ClassVar[bool] = False

    def __init__(self, rate: Any, size: int, rng: np.random.Generator, batch_size: int = 1) -> None:
        self.rate, self.size, self.rng, self.batch_size = rate, size, rng, batch_size
        self.given = rate is not None
        self.forget()

    def forget(self) -> None:  # noqa: B027
        """Drop what earlier steps have built up."""

    @abstractmethod
    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        """The rate to use from here, when none was given."""

    def move(self, negative_gradient: Array) -> Array:
        """The update, in the rule's own coordinates."""
        return self.rate * negative_gradient

    def propose(self, point: Point, coordinates: Coordinates) -> Array:
        """The parameters after one step."""
        if self.rate is None:
            self.rate = self.choose_rate(point, coordinates)
        return coordinates.moved(point, self.move(coordinates.negative_gradient(point)))

    def observe(self, before: Point, after: Point) -> None:  # noqa: B027
        """Learn from where the last proposal led."""


class Batch(Rule):
    """theta += rate * g."""

    title = "Batch gradient descent"
    stability = 1.0

    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        return _BATCH_RATE


class Momentum(Rule):
    """velocity = 0.9 velocity + g; theta += rate * velocity."""

    title = "Gradient descent with momentum"
    stability = 1 + MOMENTUM

    def forget(self) -> None:
        self.velocity = np.zeros(self.size)

    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        return _MOMENTUM_RATE

    def move(self, negative_gradient: Array) -> Array:
        self.velocity = MOMENTUM * self.velocity + negative_gradient
        return self.rate * self.velocity


class Adam(Rule):
    """theta += rate * (running mean of g) / (root of its running mean square + epsilon), both unbiased."""

    title = "Adam"

    def forget(self) -> None:
        self.mean, self.square = np.zeros((2, self.size))
        self.count = 0
        self.rate = self.rate if self.given else None

    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        return _ADAM_RATE * float(np.abs(coordinates.negative_gradient(point)).max()) or 1.0

    def move(self, negative_gradient: Array) -> Array:
        first, second = ADAM_DECAYS
        self.count += 1
        self.mean = first * self.mean + (1 - first) * negative_gradient
        self.square = second * self.square + (1 - second) * negative_gradient**2
        # A fixed epsilon has units. One equal to the rate also keeps a nearly settled parameter from jittering.
        size = np.sqrt(self.square / (1 - second**self.count)) + (ADAM_EPSILON if self.given else self.rate)
        return self.rate * self.mean / (1 - first**self.count) / size


class Stochastic(Rule):
    """The update of `batch` for each few rows, in a shuffled pass over all of them."""

    title = "Stochastic gradient descent"
    default_steps = 500
    tolerance = 0.1
    stability = 1.0
    stochastic = True

    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        """A high rate closes the gap and leaves noise. Take the one that leaves least of the two together."""
        objective, g = coordinates.objective, coordinates.negative_gradient(point)
        gap_left = g.dot(g) * np.exp(-2 * _EPOCH_RATES)
        noise_left = self.size * objective.standard_error**2 * _EPOCH_NOISE
        epoch_rate = float(_EPOCH_RATES[(gap_left + noise_left).argmin()])
        n = objective.data.summary.n
        batch = min(self.batch_size, n)
        return min(epoch_rate * batch / n, _BATCH_RATE * min(batch / self.size, 1.0))

    def propose(self, point: Point, coordinates: Coordinates) -> Array:
        if not self.given:
            self.rate = coordinates.step_fraction * self.choose_rate(point, coordinates)
        schedule = Schedule(
            self.rate, min(self.batch_size, coordinates.objective.data.summary.n), balanced=not self.given
        )
        with serial_blas():
            return coordinates.objective.epoch(point, coordinates.scale, schedule, self.rng)


class Step(Rule):
    """A coin picks one parameter, which moves by its stride. If the cost rose, its next move goes the other way."""

    title = "Descent by fixed steps"
    default_steps = 2000
    tolerance: ClassVar[float | None] = None
    derivative_free = True
    factors: ClassVar[tuple[float, float]] = (1.0, 1.0)
    """For the stride, after the cost fell and after it rose."""

    def __init__(self, rate: Any, size: int, rng: np.random.Generator, batch_size: int = 1) -> None:
        super().__init__(rate, size, rng)
        self.strides = np.ones(size)
        self.picked = 0

    def choose_rate(self, point: Point, coordinates: Coordinates) -> float:
        distance = max(point.gap, coordinates.objective.standard_error, coordinates.objective.rounding)
        return distance / (_STRIDES_TO_MINIMUM * math.sqrt(self.size))

    def move(self, negative_gradient: Array) -> Array:
        self.picked = int(self.rng.integers(self.size))
        move = np.zeros(self.size)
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
