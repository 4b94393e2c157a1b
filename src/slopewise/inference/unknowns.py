"""A table of unknowns, each read off the curve from the mean of its readings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.columns import free_name, listed
from slopewise.inference.calibration import Calibration, NoSolution
from slopewise.inference.readings import Readings
from slopewise.noise.reading import NewReading

if TYPE_CHECKING:
    import polars as pl

_MOST_NAMED = 3  # faulty cells in one status


class Unknown(NamedTuple):
    n: int
    status: str
    value: float | None = None
    stderr: float | None = None
    low: float | None = None
    high: float | None = None


def table(calibration: Calibration, readings: Readings) -> pl.DataFrame:
    import polars as pl

    found = [_unknown(calibration, readings, rows) for rows in readings.replicates]
    types = {"n": pl.Int64, **dict.fromkeys(("value", "stderr", "low", "high"), pl.Float64), "status": pl.String}
    firsts = [rows[0] for rows in readings.replicates]
    columns: dict[str, pl.Series] = {}
    for name, labels in readings.labels.items():
        columns[free_name(name, [*types, *columns])] = labels[firsts]
    columns |= {name: pl.Series([getattr(each, name) for each in found], dtype=kind) for name, kind in types.items()}
    return pl.DataFrame(columns)


def _unknown(calibration: Calibration, readings: Readings, rows: Sequence[int]) -> Unknown:
    used = [row for row in rows if np.isfinite(readings.values[row])]
    faults = dict.fromkeys(readings.faults[row] for row in rows if row in readings.faults)
    named = listed(faults, _MOST_NAMED, quote=False)
    if not used:
        return Unknown(0, f"no reading: {named}" if faults else "no reading")
    left_out = f"; left out {named}" if faults else ""
    try:
        mean, reading = _mean(calibration, readings, used)
        estimate = calibration.invert(mean, reading, len(used))
    except NoSolution as error:
        return Unknown(len(used), error.reason + left_out)
    if math.isnan(estimate.value):
        return Unknown(len(used), "no solution: the data do not determine the curve" + left_out)
    status = "ok"
    if any(note.code == "extrapolation" for note in estimate.notes):
        status = f"extrapolation: {'below' if estimate.value < calibration.first else 'above'} the calibrated range"
    return Unknown(len(used), status + left_out, *estimate)


@np.errstate(all="ignore")
def _mean(calibration: Calibration, readings: Readings, rows: Sequence[int]) -> tuple[float, NewReading]:
    """Weighted by each reading's precision, with a reading of their mean precision, which has the same error."""
    values = readings.values[rows]
    if readings.precision is None:
        return float(values.mean()), NewReading()
    option = readings.precision.option
    stated = readings.stated(rows, lambda: calibration.root(float(values.mean()))[0])
    precisions = stated**-2.0 if option == "sigma" else stated
    if not (np.isfinite(precisions) & (stated > 0)).all():
        raise NoSolution("", f"no solution: a reading's {option} is missing or not above zero")
    typical = float(precisions.mean())
    reading = NewReading(**{option: typical**-0.5 if option == "sigma" else typical})
    return float(np.average(values, weights=precisions)), reading
