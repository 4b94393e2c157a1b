"""A result's predictions for the rows of another table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import find, free_name, listed
from slopewise.data.block import Block, row_numbers
from slopewise.data.tables import Piece, Table
from slopewise.data.written import with_labels
from slopewise.errors import InputError
from slopewise.inference.calibration import extrapolation
from slopewise.notes import Note
from slopewise.results.fit import Fit
from slopewise.results.fit_chart import is_transformed, response_label
from slopewise.results.joint_fit import JointFit

if TYPE_CHECKING:
    import polars as pl

    from slopewise.classification.result import Classifier


class PredictedRows(NamedTuple):
    """Some rows of the table, and what is predicted for them."""

    given: Mapping[str, Any]
    predicted: Mapping[str, Any]
    inputs: Sequence[str]

    def frame(self) -> pl.DataFrame:
        import polars as pl

        columns = dict(self.given)
        for name, values in self.predicted.items():
            columns[free_name(name, list(columns))] = values
        return pl.DataFrame(columns).fill_nan(None)

    def records(self) -> list[dict[str, Any]]:
        """As in `Fit.to_dict()`: `x` is one value, or a list of them for several inputs."""
        rows = self.frame().rows()
        names, k = list(self.given), len(self.given)
        at = [names.index(name) for name in self.inputs]
        return [
            {name: value for name, value in zip(names, row, strict=False) if name not in self.inputs}
            | {"x": row[at[0]] if len(at) == 1 else [row[i] for i in at]}
            | dict(zip(self.predicted, row[k:], strict=True))
            for row in rows
        ]


class Predictions:
    """Iterate for batches, in bounded memory. The `notes` are complete after the last."""

    def __init__(
        self,
        result: Fit | Classifier,
        table: Table,
        x: Sequence[str] = (),
        keep: Sequence[str] = (),
        level: float = 0.95,
        reading: Mapping[str, float | str] | None = None,
    ) -> None:
        """`x` names the inputs if their names differ. `reading` gives `sigma` or `weight`, as a number or a column."""
        self.result, self.level = result, level
        needed = [column.name for column in result.layout.x]
        if x and len(x) != len(needed):
            raise InputError(f"The model reads {listed(needed)}. Give one -x for each, in that order.")
        self.inputs = [find(table.columns, name).name for name in x] or result.layout.counterparts(table)
        self.shown = list(dict.fromkeys([*(find(table.columns, name).name for name in keep), *self.inputs]))
        copied = [name for name in self.shown if name not in self.inputs]
        self.table = with_labels(result.layout.as_fitted(table, self.inputs), copied)
        self.reading = {k: find(table.columns, v).name if isinstance(v, str) else v for k, v in (reading or {}).items()}
        if self.reading and not isinstance(result, Fit):
            raise InputError("A classifier has no sigma or weight. Leave that option out.")
        self._notes: dict[str, Note] = {}

    @property
    def notes(self) -> list[Note]:
        return [*(note for note in self.result.notes if note.is_warning), *self._notes.values()]

    def __iter__(self) -> Iterator[PredictedRows]:
        stated = [value for value in self.reading.values() if isinstance(value, str)]
        for piece in self.table.pieces(list(dict.fromkeys(self.shown + stated)) or [self.table.columns[0].name]):
            # Under the fit's own names, so that the columns are found whatever the file calls them.
            own = self.result.layout.x or self.table.columns[:1]
            values = {c.name: piece.values[name] for c, name in zip(own, self.inputs or piece.values, strict=False)}
            inputs = Table(Piece(values, piece.rows), own)
            result = self.result
            predicted = self._of_fit(result, inputs, piece) if isinstance(result, Fit) else _classes(result, inputs)
            yield PredictedRows({name: piece.values[name] for name in self.shown}, predicted, self.inputs)

    def _of_fit(self, fit: Fit, inputs: Table, piece: Piece) -> dict[str, Any]:
        """The columns of several responses begin with their names, or their left sides."""
        if not isinstance(fit, JointFit):
            return self._of_curve(fit, fit, inputs, piece)
        return {
            f"{response_label(part) if is_transformed(part) else response}_{name}": values
            for response, part in fit.solution.parts.items()
            for name, values in self._of_curve(Fit(part), Fit(part.for_readings), inputs, piece).items()
        }

    def _of_curve(self, fit: Fit, for_readings: Fit, inputs: Table, piece: Piece) -> dict[str, Any]:
        values = fit.predict(inputs)
        confidence = (np.nan, np.nan) if fit.penalty else fit.band(inputs, "confidence", self.level)
        reading = {k: piece.values[v] if isinstance(v, str) else v for k, v in self.reading.items()}
        try:
            band = for_readings.band(inputs, "prediction", self.level, **reading)
        except InputError as error:
            if reading:
                raise
            band = (np.full(len(values), np.nan),) * 2
            self._note(Note("no_interval", f"low and high are empty. {error}"))
        self._note(*extrapolation(fit.solution, fit.layout.inputs(inputs)[0]))
        if not (good := np.isfinite(values)).all():
            row = Block([], values, row_numbers(piece.rows), places=self.table.places).row_name(int(good.argmin()))
            cause = "a value is missing, or the model has none there"
            self._note(Note("rows_skipped", f"Some predictions are empty, the first in {row}: {cause}. Check x."))
        names = ("value", "low", "high", "confidence_low", "confidence_high")
        return dict(zip(names, (np.where(good, each, np.nan) for each in (values, *band, *confidence)), strict=True))

    def _note(self, *notes: Note) -> None:
        for note in notes:
            self._notes.setdefault(note.code, note)


def _classes(classifier: Classifier, inputs: Table) -> dict[str, Any]:
    import polars as pl

    shares = zip(classifier.classes, np.asarray(classifier.predict_proba(inputs)).T, strict=True)
    labels = pl.Series(np.asarray(classifier.predict(inputs)).tolist())
    return {"class": labels} | {f"p({label})": share for label, share in shares}
