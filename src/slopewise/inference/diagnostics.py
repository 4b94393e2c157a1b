"""Read the residuals, and say plainly what speaks against the fit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.data.block import row_numbers
from slopewise.inference import scatter_notes, shape_notes
from slopewise.inference.alternatives import ratio_advice
from slopewise.inference.kept_rows import KeptRows
from slopewise.inference.outlier_notes import far_rows, outlier_notes
from slopewise.noise.residuals import weighted_residuals, weighted_rows
from slopewise.noise.scatter.fits import is_exact
from slopewise.noise.scatter.sandwich import FEWEST_DOF
from slopewise.notes import Note
from slopewise.solution import Solution

_EXACT_COUNTS = 1e-6  # of the norm of the residuals, each of which is usually about 1
_MOST_CELLS = 2_000_000  # of the sample's Jacobian: the tests of a wider fit would cost more than the fit


class Diagnostics(NamedTuple):
    notes: Sequence[Note] = ()
    hc3: Mapping[str, float] = {}
    """Standard errors for uneven scatter, which the reports of format 1 show."""
    discounted: Sequence[int] = ()
    """The rows that a robust loss gave less than full weight."""
    ratio_advice: Sequence[str] = ()


@np.errstate(all="ignore")
def diagnose(solution: Solution) -> Diagnostics:
    block, estimates, noise = solution.data.sample, solution.estimates, solution.noise
    notes = list(noise.notes(estimates, solution.dof)) if estimates.joint_dof is None else []
    if not noise.is_complete or estimates.shrinkage:
        return Diagnostics(notes)
    r = weighted_residuals(estimates, block)
    if not r.any() or (lengths(r) < _EXACT_COUNTS if noise.counts else is_exact(block, r, estimates.precision)):
        return Diagnostics(notes)
    discounted = row_numbers(block.rows)[noise.discounts(r)].tolist()
    if block.n - estimates.rank < FEWEST_DOF or (len(estimates.theta) + 1) * block.n > _MOST_CELLS:
        return Diagnostics(notes, discounted=discounted)
    kept = KeptRows.of(solution, weighted_rows(estimates, block))
    return Diagnostics(_with_findings(solution, kept, notes), {}, discounted, ratio_advice(solution))


def _with_findings(solution: Solution, kept: KeptRows, of_noise: list[Note]) -> list[Note]:
    """A missing shape leads, since it can cause all the rest."""
    far = far_rows(solution, kept)
    named = [] if solution.noise.robust else outlier_notes(solution, kept, far.places)
    blamed = far.explain_noise and any(note.code == "outlier" for note in named)
    drifts = solution.assessment.serial and not blamed
    shape = shape_notes.curvature(solution, kept, far.places, drifts)
    if blamed:
        return [*shape, *of_noise, *named, *scatter_notes.of_outliers(solution)]
    serial = [shape_notes.drift(solution, bool(shape))] if drifts else shape_notes.alternation(solution, kept)
    uneven = scatter_notes.unevenness(solution, kept) if solution.correction or not shape else []
    return [*shape, *of_noise, *serial, *named, *uneven]
