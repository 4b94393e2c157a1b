"""Accuracy on rows that the classifier has not seen."""

from typing import Any

import numpy as np

from slopewise.classification.likelihood import likeliest
from slopewise.classification.model import LogisticModel
from slopewise.columns import listed, number_or_text
from slopewise.data.labels import labels_of
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.inference import new_rows
from slopewise.inference.score import Score

_NO_CLASS = -1


def accuracy(model: LogisticModel, table: Table) -> Score:
    """A row that lacks a value is skipped. One whose label the fit never saw counts as wrong."""
    from slopewise.files.find.fields import Field

    name = new_rows.counterpart(table, model.layout.y)
    if isinstance(model.labels[0], str):
        table = table.with_fields({name: Field.as_label})
    x, piece = new_rows.with_inputs(model.layout, table, [name])
    labels = labels_of(piece.values[name])
    written = labels.levels.tolist()
    classes = [_class_of(model, label) for label in written]
    if written and set(classes) == {_NO_CLASS}:
        raise InputError(f"Column {name!r} holds {listed(written)}, but the classes are {listed(model.labels)}.")
    true = labels.spread(np.array(classes, dtype=float), np.nan)
    log_odds = model.predictor.log_odds(x, len(piece.rows))
    complete = np.isfinite(log_odds.sum(axis=0)) & ~np.isnan(true)
    if not complete.any():
        raise InputError("No row to score has both a label and every x. Fill in the values.")
    return Score(float((likeliest(log_odds) == true)[complete].mean()), int(complete.sum()))


def _class_of(model: LogisticModel, label: Any) -> int:
    """Text must match text as it is written. A number or a truth value also matches the text that spells it."""
    for index, known in enumerate(model.labels):
        both_text = isinstance(known, str) and isinstance(label, str)
        if known == label or (not both_text and _spelt(known) == _spelt(label)):
            return index
    return _NO_CLASS


def _spelt(label: Any) -> float | str:
    return number_or_text(str(label).lower())
