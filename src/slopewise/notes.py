"""What a result says beside its numbers."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

WARNING_CODES = ("undetermined", "at_bound", "pole", "separation", "rival_solution")
"""The notes that make part of an answer meaningless. They are warned of, and reported first."""


class Note(NamedTuple):
    code: str
    message: str

    @property
    def is_warning(self) -> bool:
        return self.code in WARNING_CODES


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and interval. It unpacks as those four numbers."""

    value: float
    stderr: float
    low: float
    high: float
    notes: tuple[Note, ...] = field(default=(), compare=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.stderr, self.low, self.high))

    def to_dict(self) -> dict[str, float]:
        return dict(zip(("value", "stderr", "low", "high"), self, strict=True))


@dataclass(frozen=True, repr=False)
class Test:
    """A test of a restriction. It prints as one sentence."""

    statistic: float
    dof: int | tuple[int, float]
    """Of a chi-square, or the two of an F."""
    p_value: float
    sentence: str

    __test__ = False  # it is none of pytest's

    def __repr__(self) -> str:
        return self.sentence

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
