"""What is read from a fit's rows, and what was asked of it. A saved fit keeps the first, as its rows may be gone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from slopewise.columns import listed
from slopewise.data.block import name_rows
from slopewise.data.rows import Rows
from slopewise.inference import alternatives, equation, lack_of_fit, prediction, warnings
from slopewise.inference.detection import DetectionLimits
from slopewise.inference.diagnostics import Diagnostics, diagnose
from slopewise.inference.score import Score
from slopewise.notes import Estimate, Note, Test
from slopewise.solution import Limits, Solution

if TYPE_CHECKING:
    import polars as pl


class Findings(NamedTuple):
    equation: str
    notes: tuple[Note, ...]
    alternatives: dict[str, dict[str, float]]
    diagnostics: Diagnostics
    lack_of_fit: Test | None = None

    @classmethod
    def of(cls, solution: Solution) -> "Findings":
        prediction.refuse_if_rewritten(solution)
        diagnostics = diagnose(solution)
        notes = (*warnings.of(solution), *data_notes(solution.data), *diagnostics.notes)
        return cls(equation.as_text(solution), notes, alternatives.of(solution), diagnostics, lack_of_fit.of(solution))


class Answers(NamedTuple):
    """What was asked of a fit, to be shown with it."""

    predictions: Sequence[tuple[Any, Estimate]] = ()
    inversions: Sequence[tuple[float, Estimate]] = ()
    derived: Sequence[tuple[str, Estimate]] = ()
    limits: Limits | None = None
    """If profile intervals were insisted on."""
    replicates: int = 1
    """How many readings each of the `inversions` is the mean of."""
    test: Test | None = None
    unknowns: "pl.DataFrame | None" = None
    detection_limits: DetectionLimits | None = None
    score: Score | None = None
    files: Sequence[Path] = ()
    """That the unknowns and the scored rows were read from."""
    read: Sequence[str] = ()
    """What was read of each, and what was left out."""
    basis: Sequence[str] = ()
    """Sentences on what the answers rest on: the column of readings, and any sigma or weight that was given."""
    by_response: Mapping[str, Any] = {}
    """The `Answers` of each of several."""

    @property
    def notes(self) -> tuple[Note, ...]:
        asked = (*self.predictions, *self.inversions, *self.derived)
        return tuple(note for _, estimate in asked for note in estimate.notes)


def data_notes(data: Rows) -> list[Note]:
    """What was skipped or passed over."""
    summary, notes = data.summary, []
    each = zip((f" of {c.bare}" for c in data.layout.responses), summary.skipped_by_response, strict=False)
    for whose, (count, first) in [*each] or [("", (summary.skipped, summary.skipped_rows))]:
        if count:
            rows, them = name_rows(first, data.sample.places, count) + whose, "it" if count == 1 else "them"
            notes.append(Note("rows_skipped", f"Skipped {rows} for a missing value; fill in the value to use {them}."))
    if data.layout.passed_over:
        names = listed(data.layout.passed_over)
        notes.append(
            Note("columns_left_out", f"Left out {names} as a row counter or label; name every x column to use it.")
        )
    return notes
