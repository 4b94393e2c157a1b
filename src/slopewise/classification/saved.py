"""A classifier as plain values, and back."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from slopewise.classification.likelihood import LinearPredictor
from slopewise.classification.model import Drawn, LogisticModel, shows_x, unchanged
from slopewise.columns import Array
from slopewise.data.layout import Layout, short_names
from slopewise.errors import InputError
from slopewise.models.design import Basis
from slopewise.models.model import linear_model
from slopewise.results.result import FORMAT, frozen, strict
from slopewise.results.saved import schema
from slopewise.results.saved.schema import Count, Finite, Label, Texts, require
from slopewise.results.saved.state import checksum, layout_state

_SEALED = ("classes", "ridge", "log_likelihood", "confusion", "parameters", "notes", "state")
_TIMES: dict[str, Callable[[Any], Any]] = {"date": dt.date.fromisoformat, "datetime": dt.datetime.fromisoformat}
"""Labels of these types are saved as text, and read back by these."""


class SavedDrawn(Struct):
    places: Array
    classes: list[Count]


class ClassifierState(Struct):
    layout: schema.SavedLayout
    label_type: str
    centre: Array
    scale: Array
    coefficients: Array
    details: Texts
    drawn: SavedDrawn


class SavedClassifier(Struct):
    format: Literal[1, 2]
    kind: Literal["classifier"]
    classes: Annotated[tuple[Label, ...], Meta(min_length=2)]
    n: Count
    method: str
    ridge: Finite
    log_likelihood: Finite
    cross_validated_accuracy: Finite | None
    confusion: list[list[Count]]
    parameters: dict[str, dict[str, schema.SavedParameter]]
    notes: list[schema.SavedNote]
    state: ClassifierState


def described(model: LogisticModel) -> dict[str, Any]:
    errors, p_values = model.stderr, model.p_values
    basis, coefficients = model.predictor
    parameters = {
        label: {
            k: {"value": value, "stderr": errors[label][k], "p_value": p_values[label][k]} for k, value in row.items()
        }
        for label, row in model.params.items()
    }
    state = {
        "layout": layout_state(model.layout),
        "label_type": type(model.labels[0]).__name__,
        "centre": basis.centre[:-1],
        "scale": basis.scale[:-1],
        "coefficients": coefficients,
        "details": model.details,
        "drawn": model.drawn._asdict(),
    }
    saved = strict(
        {
            "format": FORMAT,
            "kind": "classifier",
            "x": [column.name for column in model.layout.x],
            "y": model.layout.y.name,
            "classes": model.classes,
            "n": model.n,
            "method": model.method,
            "ridge": model.ridge,
            "log_likelihood": model.log_likelihood,
            "accuracy": model.accuracy,
            "cross_validated_accuracy": model.cross_validated_accuracy,
            **({"score": model.scored.value} if model.scored else {}),
            "confusion": model.confusion,
            "parameters": parameters,
            "notes": model.notes,
            "state": state,
        }
    )
    return saved | {"checksum": checksum([saved[key] for key in _SEALED])}


def restored(plain: Mapping[str, Any]) -> LogisticModel:
    with schema.undamaged("The saved classifier"):
        if schema.checked(plain["format"], int) > FORMAT:
            raise InputError(f"The saved classifier has format {plain['format']}, from a newer Slopewise. Upgrade it.")
        require(checksum([plain[key] for key in _SEALED]) == plain["checksum"], "it does not match its checksum")
        saved = schema.checked(plain, SavedClassifier)
        state, k = saved.state, len(saved.classes)
        require(len(set(saved.classes)) == k, "its classes are not all distinct")
        layout = state.layout.restored()
        predictor = _predictor(state, layout, k)
        table = [[saved.parameters[str(c)][name] for name in predictor.basis.design.names] for c in saved.classes[1:]]
        values = np.array([[cell.value for cell in row] for row in table], dtype=float)
        errors = np.array([[math.inf if cell.stderr is None else cell.stderr for cell in row] for row in table])
        require(np.isfinite(values).all() and (errors > 0).all(), "a coefficient or its error is impossible")
        confusion = np.array(saved.confusion, dtype=np.int64)
        require(confusion.shape == (k, k) and 0 < confusion.sum() == saved.n, "the counts do not add up")
        return LogisticModel(
            layout,
            tuple(map(_TIMES[state.label_type], saved.classes)) if state.label_type in _TIMES else saved.classes,
            predictor,
            frozen(values),
            frozen(errors),
            saved.log_likelihood,
            frozen(confusion),
            saved.ridge,
            saved.method,
            tuple(note.restored() for note in saved.notes),
            state.details,
            _drawn(state.drawn, len(layout.x) if shows_x(layout) else min(k - 1, 2), k),
            partial(unchanged, saved.cross_validated_accuracy),
        )


def _finite(array: Array, *shape: int) -> Array:
    require(np.isfinite(array).all(), "a number is missing")
    return schema.shaped(array, *shape)


def _predictor(state: ClassifierState, layout: Layout, classes: int) -> LinearPredictor:
    require(layout.x, "it has no x column")
    levels = tuple(layout.codings[column.name].levels if column.kind == "text" else None for column in layout.x)
    design = linear_model(tuple(short_names(layout.x)), levels).design
    assert design is not None
    centre = _finite(state.centre, len(design.bases)).tolist()
    scale = _finite(state.scale, len(design.bases)).tolist()
    require(all(factor > 0 for factor in scale), "a column's scale is impossible")
    coefficients = _finite(state.coefficients, classes - 1, len(design.names))
    return LinearPredictor(Basis(design, [*centre, 0.0], [*scale, 1.0]), coefficients)


def _drawn(saved: SavedDrawn, coordinates: int, classes: int) -> Drawn:
    which = np.array(saved.classes, dtype=np.intp)
    require((which < classes).all(), "a drawn row has no class")
    return Drawn(_finite(saved.places, coordinates, len(which) or 2), which)
