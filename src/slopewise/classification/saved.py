"""A classifier as plain values, and back."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from slopewise.classification.chart import shows_x
from slopewise.classification.result import Classifier, Drawn, Scorer, unchanged
from slopewise.columns import Array
from slopewise.data.layout import Layout, short_names
from slopewise.errors import InputError
from slopewise.models.design import Basis
from slopewise.models.model import linear_model
from slopewise.notes import Note
from slopewise.results.result import FORMAT, frozen, strict
from slopewise.results.saved import values as v
from slopewise.results.saved.layout import layout_from, layout_state
from slopewise.results.saved.state import checksum

_SEALED = ("classes", "ridge", "log_likelihood", "confusion", "parameters", "notes", "state")
_TIMES: dict[str, Callable[[str], Any]] = {"date": dt.date.fromisoformat, "datetime": dt.datetime.fromisoformat}
"""Labels of these types are saved as text, and read back by these."""


def described(model: Classifier) -> dict[str, Any]:
    errors, p_values, (basis, coefficients) = model.stderr, model.p_values, model.scorer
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
            "confusion": model.confusion,
            "parameters": parameters,
            "notes": model.notes,
            "state": state,
        }
    )
    return saved | {"checksum": checksum([saved[key] for key in _SEALED])}


def restored(saved: Mapping[str, Any]) -> Classifier:
    with v.undamaged("The saved classifier"):
        if v.typed(saved["format"], int) > FORMAT:
            raise InputError(f"The saved classifier has format {saved['format']}, from a newer Slopewise. Upgrade it.")
        v.require(saved["format"] == FORMAT and saved["kind"] == "classifier", "it is no classifier of format 1")
        v.require(checksum([saved[key] for key in _SEALED]) == saved["checksum"], "it does not match its checksum")
        state, written = saved["state"], v.typed(saved["classes"], list)
        layout, k = layout_from(state["layout"]), len(written)
        plain = all(isinstance(label, str | int | float | None) for label in written)
        v.require(plain and len(set(written)) == k >= 2, "it needs two different classes or more")
        labels = tuple(map(_TIMES[state["label_type"]], written) if state["label_type"] in _TIMES else written)
        scorer = _scorer(state, layout, k)
        rows = [[saved["parameters"][str(label)][name] for name in scorer.basis.design.names] for label in written[1:]]
        values, errors = (
            v.numbers([[c[key] for c in row] for row in rows], (k - 1, -1)) for key in ("value", "stderr")
        )
        v.require(np.isfinite(values).all() and not (errors <= 0).any(), "a coefficient or its error is impossible")
        confusion = np.array([[v.count(cell) for cell in row] for row in saved["confusion"]], dtype=np.int64)
        v.require(confusion.shape == (k, k) and 0 < confusion.sum() == saved["n"], "the counts do not add up")
        held_out, (ridge, log_likelihood) = (
            saved["cross_validated_accuracy"],
            _finite([saved["ridge"], saved["log_likelihood"]], 2),
        )
        return Classifier(
            layout,
            labels,
            scorer,
            frozen(values),
            frozen(np.where(np.isnan(errors), math.inf, errors)),
            float(log_likelihood),
            frozen(confusion),
            float(ridge),
            v.typed(saved["method"], str),
            tuple(Note(*v.texts([note["code"], note["message"]])) for note in v.typed(saved["notes"], list)),
            v.texts(state["details"]),
            _drawn(state["drawn"], len(layout.x) if shows_x(layout) else min(k - 1, 2), k),
            partial(unchanged, None if held_out is None else float(_finite([held_out], 1)[0])),
        )


def _finite(value: Any, *shape: int) -> Array:
    array = v.numbers(value, shape)
    v.require(np.isfinite(array).all(), "a number is missing")
    return array


def _scorer(state: Mapping[str, Any], layout: Layout, classes: int) -> Scorer:
    v.require(layout.x, "it has no x column")
    levels = tuple(layout.codings[column.name].levels if column.kind == "text" else None for column in layout.x)
    design = linear_model(tuple(short_names(layout.x)), levels).design
    assert design is not None
    centre, scale = (_finite(state[key], len(design.bases)).tolist() for key in ("centre", "scale"))
    v.require(all(factor > 0 for factor in scale), "a column's scale is impossible")
    coefficients = _finite(state["coefficients"], classes - 1, len(design.names))
    return Scorer(Basis(design, [*centre, 0.0], [*scale, 1.0]), coefficients)


def _drawn(state: Mapping[str, Any], coordinates: int, classes: int) -> Drawn:
    which = np.array([v.count(index) for index in state["classes"]], dtype=np.intp)
    v.require((which < classes).all(), "a drawn row has no class")
    return Drawn(_finite(state["places"], coordinates, len(which) or 2), which)
