"""What a classification found, as the report, the chart, the workbook and a saved file see it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slopewise.classification.likelihood import LinearPredictor
from slopewise.columns import Array
from slopewise.data.layout import Layout
from slopewise.inference.distributions import two_sided_p
from slopewise.inference.score import Score
from slopewise.notes import Note


def shows_x(layout: Layout) -> bool:
    """Whether the figure's axes are the x columns themselves, rather than log-odds."""
    return len(layout.x) <= 2 and all(column.kind != "text" for column in layout.x)


class Drawn(NamedTuple):
    """A fair sample of the rows, for the figure."""

    places: Array
    """One or two coordinates of each: the x columns if they are few, else the first log-odds."""
    classes: Array
    """Empty if the rows are not kept. `places` then holds only the ends of their range."""


@dataclass(frozen=True, repr=False, eq=False)
class LogisticModel:
    layout: Layout
    labels: tuple[Any, ...]
    predictor: LinearPredictor
    values: Array
    """The coefficients, one row for each class but the first."""
    errors: Array
    log_likelihood: float
    confusion: Array
    """`confusion[i, j]` counts the fitted rows of `classes[i]` that are predicted as `classes[j]`."""
    ridge: float
    """As given or, where the classes are separated, as chosen. 0 for plain maximum likelihood."""
    method: str
    recorded_notes: tuple[Note, ...]
    details: tuple[str, ...]
    """What was read, and how the answer was reached."""
    drawn: Drawn
    validate: Callable[[], float | None]
    files: Sequence[Path] = ()
    scored: Score | None = None
    """The accuracy on other rows, if that was asked for."""

    @property
    def classes(self) -> list[Any]:
        """Sorted. The first is the reference, whose log-odds are zero."""
        return list(self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        return self.predictor.basis.design.names

    @property
    def params(self) -> dict[Any, dict[str, float]]:
        """By class and then by name. The reference class has none."""
        return self._by_class(self.values)

    @property
    def stderr(self) -> dict[Any, dict[str, float]]:
        """Infinite for an undetermined coefficient."""
        return self._by_class(self.errors)

    @property
    def p_values(self) -> dict[Any, dict[str, float]]:
        """Wald's, for each coefficient being zero. NaN under a ridge, which biases the test."""
        tested = np.isfinite(self.errors) & (not self.ridge)
        z = np.where(tested, self.values, math.nan) / self.errors
        return self._by_class(np.array([[two_sided_p(value, math.inf) for value in row] for row in z]))

    @property
    def n(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """On the fitted rows, which flatters the model."""
        return int(self.confusion.trace()) / self.n

    @cached_property
    def cross_validated_accuracy(self) -> float | None:
        """On rows held out of the fit, a fifth at a time. None where that is not quick."""
        return self.validate()

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.recorded_notes

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The notes that make part of the answer meaningless."""
        return tuple(note for note in self.notes if note.is_warning)

    def _by_class(self, rows: Array) -> dict[Any, dict[str, float]]:
        named = (dict(zip(self.names, row, strict=True)) for row in rows.tolist())
        return dict(zip(self.labels[1:], named, strict=True))


def unchanged(accuracy: float | None) -> float | None:
    """A `LogisticModel.validate` for an accuracy that is already known. Unlike a lambda, it can be pickled."""
    return accuracy
