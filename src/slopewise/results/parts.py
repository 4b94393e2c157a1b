"""How the parts of a sum are shown: the table of peaks, and each part's curve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.formatting import as_cell, plus_minus
from slopewise.inference import peaks
from slopewise.inference.equation import units_of
from slopewise.report.book import Book, Sheet, SheetColumn
from slopewise.report.document import GREY, Grid, Marks
from slopewise.solution import Solution

if TYPE_CHECKING:
    import polars as pl

_GREEN = 2
_FAINT = 2e-3  # of a peak's height: below this it would only hide the baseline
_AROUND = np.linspace(-2, 2, 41)  # full widths from a centre, where a peak is drawn finely


def peak_frame(solution: Solution) -> pl.DataFrame:
    import polars as pl

    if not solution.model.peaks:
        raise InputError(
            f"The model {solution.model.name!r} has no named peaks. Fit gauss, lorentz, voigt, or a sum such as "
            "3*gauss + line."
        )
    return pl.DataFrame(peaks.table(solution), schema=list(peaks.Peak._fields), orient="row")


def peak_grids(solution: Solution) -> list[Grid]:
    """One, if the model has peaks."""
    if not (parts := solution.model.peaks):
        return []
    units = units_of(solution.problem)
    x, y = (units.get(parts[0].names[name], "") for name in ("center", "a"))
    columns = {"center": x, "height": y, "FWHM": x, "area": x and y and f"{y}·{x}"}
    header = ["peak", *(f"{name} ({unit})" if unit else name for name, unit in columns.items())]
    rows = [
        (as_cell(number), *map(plus_minus, peak[::2], peak[1::2]))
        for number, peak in enumerate(peaks.table(solution), 1)
    ]
    return [Grid(header, rows)]


def with_peak_sheet(book: Book, solution: Solution) -> Book:
    if not solution.model.peaks:
        return book
    columns = zip(peaks.Peak._fields, zip(*peaks.table(solution), strict=True), strict=True)
    sheet = Sheet("Peaks", [SheetColumn(name, list(values)) for name, values in columns])
    return book._replace(sheets=[*book.sheets, sheet])


def through_peaks(solution: Solution, grid: Array) -> Array:
    """The grid, with enough points on each peak of a sum to draw it whole."""
    if not solution.model.is_sum:
        return grid
    more = np.ravel([peak.center + peak.fwhm * _AROUND for peak in peaks.table(solution)])
    return np.union1d(grid, more[(grid.min() < more) & (more < grid.max())])


def _without_tails(peak: Array) -> Array:
    return np.where(np.abs(peak) >= _FAINT * np.abs(peak).max(), peak, np.nan)


def part_marks(solution: Solution, grid: Array) -> list[Marks]:
    """Each peak standing on the sum of the other parts, which is the baseline; with no peaks, each part as it is."""
    model = solution.model
    if not model.is_sum or len(model.parts) == 1:
        return []
    values = peaks.components(solution, [grid], len(grid))
    raised = [_without_tails(values.pop(part.label)) for part in model.peaks]
    raised = raised or [values.pop(label) for label in list(values)]
    baseline = sum(values.values(), np.zeros(len(grid)))
    marks = [Marks("dashed", grid, baseline + each, colour=_GREEN) for each in raised]
    marks[0] = marks[0]._replace(label="peaks" if model.peaks else "parts")
    return [*marks, Marks("dashed", grid, baseline, label="baseline", colour=GREY)] if values else marks
