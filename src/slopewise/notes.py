"""What a result says beside its numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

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
