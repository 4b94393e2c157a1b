"""How far to go along a step: the one line search, for Gauss-Newton, Fisher's scoring and Newton's method."""

import math
from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, TypeVar

Point = TypeVar("Point")
Judgement = Literal["good", "too long", "too short"]


class Trial(NamedTuple, Generic[Point]):
    share: float
    """Of the whole step."""
    judgement: Judgement
    point: Point


def line_search(
    judge: Callable[[float], tuple[Judgement, Point]], most_trials: int, first: float = 1.0, cut: float = 0.5
) -> Trial[Point]:
    """The first trial that is good, or else the last.

    The shares that were too short and too long bracket the answer, and the next lies `cut` of the way between them.
    Until one is too long, the share doubles. With a judge that finds none too short, this is plain backtracking.
    """
    share, low, high = first, 0.0, math.inf
    for _ in range(most_trials):
        trial = Trial(share, *judge(share))
        if trial.judgement == "good":
            break
        if trial.judgement == "too short":
            low = share
        else:
            high = share
        share = 2 * low if high == math.inf else low + cut * (high - low)
    return trial
