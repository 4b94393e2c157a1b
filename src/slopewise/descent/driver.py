"""The one loop that runs every rule, and decides what its end means."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.progress import progress
from slopewise.descent.objective import Objective, Point
from slopewise.descent.preconditioning import Preconditioned, Textbook
from slopewise.descent.rules import Rule

Stop = Literal["converged", "step_limit", "diverged", "stuck", "interrupted"]

_SPARE = 100  # a smooth descent goes this much nearer than it must, and rounding is allowed this much more
_BLOWN = 1e6  # times the first cost: far above the overshoot of any stable rate
_BLOWN_BY_ROWS = 1e3  # enough where single rows overshoot: the cost then leaps and falls back, and may never stay high
_SHOWN = 3  # steps that are kept whole; a blow-up is also given this many, so that it can be seen
_STILL = 1e-14  # a relative change of the cost that is only its rounding
_PROOF = 10  # steps after which a rate known to be unstable has had its chance
_GAP_ROUNDING = 1e-13  # of the first gap, where the response is all zeros and so has no rounding of its own
_CLOSING = 0.999  # a step that leaves less of the gap than this is progress, whatever the cost says


class Run(NamedTuple):
    thetas: Array
    costs: Array
    gaps: Array
    threshold: float
    stop: Stop
    rate: Any
    """The rate of the first step."""
    opening: list[Point]
    """The first few points, whole."""

    @property
    def gap(self) -> float:
        return float(self.gaps[-1])


@np.errstate(all="ignore")
def run(objective: Objective, rule: Rule, start: Point, steps: int | None, stable_rate: float = math.inf) -> Run:
    """Descend from `start`. `stable_rate` is the largest at which this rule is sure to settle."""
    monitor = _Monitor(objective, rule, start, stable_rate, every_step=rule.given and steps is not None)
    steps = rule.default_steps if steps is None else steps
    stepper = Textbook(objective, rule) if rule.given else Preconditioned(objective, rule, start)
    rate = rule.rate if rule.given else rule.choose_rate(start, stepper.coordinates)
    point, opening = start, [start]
    history = [(start.theta, start.cost, start.gap)]
    stop: Stop | None = "converged" if monitor.arrived(start) else None
    try:
        with progress("Descending", steps) as advance:
            while stop is None and len(history) <= steps:
                after = stepper.step(point)
                if after is None or not math.isfinite(after.cost):
                    stop = "stuck" if after is None else "diverged"
                    break
                stop = monitor.reason_to_stop(point, after, len(history))
                point = after
                history.append((after.theta, after.cost, after.gap))
                if len(opening) < _SHOWN:
                    opening.append(after)
                advance(1)
    except KeyboardInterrupt:
        stop = "interrupted"
    thetas, costs, gaps = map(np.array, zip(*history, strict=True))
    return Run(thetas, costs, gaps, monitor.threshold, monitor.outcome(stop, point), rate, opening)


class _Monitor:
    """The stop rule. A run stops at a gap of `aim`, and has converged if it ends within `threshold`."""

    def __init__(self, objective: Objective, rule: Rule, start: Point, stable_rate: float, every_step: bool) -> None:
        """With `every_step`, the run ends early only where further steps would change nothing but rounding."""
        self.rule = rule
        rounding = objective.rounding or _GAP_ROUNDING * start.gap
        wanted = (rule.tolerance or 0.0) * objective.standard_error
        self.aim = rounding if every_step else max(wanted if rule.stochastic else wanted / _SPARE, rounding)
        self.threshold = max(wanted, _SPARE * rounding)
        self.first = start.cost + self.threshold**2
        self.can_blow = rule.given and rule.stability is not None
        too_fast = self.can_blow and rule.rate > stable_rate
        # A shuffle may survive a rate at which some of its rows overshoot, so there only the cost can prove divergence.
        self.unstable = too_fast and not rule.stochastic
        self.ceiling = self.first * (_BLOWN_BY_ROWS if too_fast and rule.stochastic else _BLOWN)
        self.lowest = start.cost
        self.idle = 0
        self.patience = 30 * (rule.size if rule.derivative_free else 1) + 10  # a coin must have tried every parameter

    def arrived(self, point: Point) -> bool:
        return point.gap <= self.aim and self.rule.tolerance is not None

    def reason_to_stop(self, before: Point, after: Point, step: int) -> Stop | None:
        if self.arrived(after):
            return "converged"
        hopeless = (step >= _SHOWN and self._blown(after)) or (step >= _PROOF and self.unstable)
        if hopeless and after.cost > self.first:
            return "diverged"
        self.lowest = min(self.lowest, after.cost)
        if self.rule.tolerance is None or (self.rule.given and not self.rule.derivative_free):
            return None
        closing = self.threshold < after.gap < _CLOSING * before.gap
        self.idle = 0 if closing or abs(after.cost - before.cost) > _STILL * before.cost else self.idle + 1
        return "stuck" if self.idle >= self.patience else None

    def outcome(self, stop: Stop | None, last: Point) -> Stop:
        if stop in ("diverged", "interrupted"):
            return stop
        if last.gap <= self.threshold and self.rule.tolerance is not None:
            return "converged"
        return "diverged" if self._blown(last) or (self.unstable and last.cost > self.lowest) else stop or "step_limit"

    def _blown(self, point: Point) -> bool:
        return self.can_blow and point.cost > self.ceiling
