"""A table of unknowns, each read off the curve from the mean of its readings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.columns import Array, free_name, listed
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.calibration import Calibration, NoSolution
from slopewise.inference.detection import DetectionLimits
from slopewise.inference.readings import Readings
from slopewise.noise.reading import NewReading

if TYPE_CHECKING:
    import polars as pl

_MOST_NAMED = 3  # faulty cells in one status
_MOST_LISTED = 6  # replicates in one status
_FALSE_ALARMS = 0.001  # of the test of replicates: strict, as a table holds many unknowns


class Unknown(NamedTuple):
    n: int
    status: str
    value: float | None = None
    stderr: float | None = None
    low: float | None = None
    high: float | None = None


def table(calibration: Calibration, readings: Readings, limits: DetectionLimits | None = None) -> pl.DataFrame:
    import polars as pl

    found = [_unknown(calibration, readings, rows, limits) for rows in readings.replicates]
    types = {"n": pl.Int64, **dict.fromkeys(("value", "stderr", "low", "high"), pl.Float64), "status": pl.String}
    firsts = [rows[0] for rows in readings.replicates]
    columns: dict[str, pl.Series] = {}
    for name, labels in readings.labels.items():
        columns[free_name(name, [*types, *columns])] = labels[firsts]
    columns |= {name: pl.Series([getattr(each, name) for each in found], dtype=kind) for name, kind in types.items()}
    return pl.DataFrame(columns)


def _unknown(
    calibration: Calibration, readings: Readings, rows: Sequence[int], limits: DetectionLimits | None
) -> Unknown:
    used = [row for row in rows if np.isfinite(readings.values[row])]
    faults = dict.fromkeys(readings.faults[row] for row in rows if row in readings.faults)
    named = listed(faults, _MOST_NAMED, quote=False)
    if not used:
        return Unknown(0, f"no reading: {named}" if faults else "no reading")
    left_out = f"; left out {named}" if faults else ""
    try:
        mean, reading, weights = _mean(calibration, readings, used)
        estimate = calibration.invert(mean, reading, len(used))
    except NoSolution as error:
        return Unknown(len(used), error.reason + left_out)
    if math.isnan(estimate.value):
        return Unknown(len(used), "no solution: the data do not determine the curve" + left_out)
    remarks = []
    if _disagree(calibration, readings.values[used] - mean, weights, reading, estimate.value):
        remarks.append(f"replicates disagree: {listed(map(general, readings.values[used]), _MOST_LISTED, quote=False)}")
    # As ratios, since the limits are negative where the standards are.
    passed = [name for name, limit in (limits or {}).items() if estimate.value / limit < 1]
    if passed:
        remarks.append(f"below the {passed[0]} limit")
    if any(note.code == "extrapolation" for note in estimate.notes):
        side = "below" if estimate.value < calibration.first else "above"
        remarks.append(f"extrapolation: {side} the calibrated range")
    return Unknown(len(used), ("; ".join(remarks) or "ok") + left_out, *estimate)


@np.errstate(all="ignore")
def _disagree(calibration: Calibration, deviations: Array, weights: Array, reading: NewReading, x: float) -> bool:
    """The F test of the replicates' variance against that of a reading at x. The weights average 1."""
    from scipy.special import chdtrc, fdtrc

    if (dof := len(deviations) - 1) == 0:
        return False
    solution, at = calibration.solution, [np.array([x])]
    scatter = prediction.scatter_of(solution, reading, at, prediction.values(solution, at, 1))[0]
    chi_square = weights @ (deviations / scatter) ** 2
    known = solution.error_dof == math.inf
    p = chdtrc(dof, chi_square) if known else fdtrc(dof, solution.error_dof, chi_square / dof)
    return bool(p < _FALSE_ALARMS)


@np.errstate(all="ignore")
def _mean(calibration: Calibration, readings: Readings, rows: Sequence[int]) -> tuple[float, NewReading, Array]:
    """The weighted mean; a reading of the mean precision, which gives it the same error; and the weights."""
    values = readings.values[rows]
    if readings.precision is None:
        return float(values.mean()), NewReading(), np.ones(len(values))
    option = readings.precision.option
    stated = readings.stated(rows, lambda: calibration.root(float(values.mean()))[0])
    precisions = stated**-2.0 if option == "sigma" else stated
    if not (np.isfinite(precisions) & (stated > 0)).all():
        raise NoSolution("", f"no solution: a reading's {option} is missing or not above zero")
    typical = float(precisions.mean())
    reading = NewReading(**{option: typical**-0.5 if option == "sigma" else typical})
    return float(np.average(values, weights=precisions)), reading, precisions / typical
