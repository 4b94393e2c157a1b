"""Say what the scatter was found to be, what that did to the errors, and what would do better."""

import math

import numpy as np

from slopewise.columns import Array
from slopewise.formatting import general
from slopewise.inference.kept_rows import KeptRows
from slopewise.inference.residual_tests import Residuals
from slopewise.noise.scatter import reml
from slopewise.noise.scatter.batch import Projected
from slopewise.notes import Note
from slopewise.solution import Solution

_FLOORS = np.geomspace(1e-6, 3, 40)  # of the largest variance
_CLEARLY_LIKELIER = 3.0  # in log-likelihood
_WORTHWHILE = 0.8  # of some error: weights that gain less are not worth advice
_MOST_CELLS = 1 << 22
_NOTICEABLE = 1.5  # a ratio of scatter


def consequence(solution: Solution, textbook_assumes: str) -> str:
    """The end of a note: what became of the errors."""
    if solution.correction:
        return f"The errors allow for that. The textbook's, which a spreadsheet gives, assume {textbook_assumes}."
    if not solution.noise.correctable:
        return f"The errors assume {textbook_assumes}, and may mislead; {solution.noise.not_corrected}."
    if solution.problem.corrects:
        return "That hardly changes these errors."
    return f"These are textbook errors, which assume {textbook_assumes}. Leave errors at auto to have them corrected."


def of_outliers(solution: Solution) -> list[Note]:
    """Why the errors were corrected, where outliers alone are the cause."""
    if not solution.correction:
        return []
    if solution.correction.kind == "serial":
        finding = "The outliers make neighbouring rows miss the curve alike."
        return [Note("serial_correlation", f"{finding} {consequence(solution, 'independent rows')}")]
    return [Note("uneven_scatter", f"The outliers make the scatter uneven. {consequence(solution, 'equal scatter')}")]


def unevenness(solution: Solution, kept: KeptRows) -> list[Note]:
    curve, between_groups = solution.assessment.uneven, solution.assessment.between_groups
    if curve and solution.noise.counts:
        ratio = general(math.sqrt(kept.variance.mean()), 2)
        finding = f"The counts scatter about {ratio} times as much as chance alone would make them{kept.sampled}."
        return [Note("overdispersion", f"{finding} {consequence(solution, 'chance alone')}")]
    is_the_reason = solution.correction and solution.correction.kind == "uneven" and between_groups == 1
    if curve and (is_the_reason or kept.variance.max() > _NOTICEABLE**2 * kept.variance.min()):
        subject = "Beyond what was stated, the" if solution.noise.weights else "The"
        finding = f"{subject} scatter {_change(solution, kept, curve.covariate)}{kept.sampled}."
        return [Note("uneven_scatter", f"{finding} {_what_follows(solution, kept)}")]
    if between_groups > 1:
        finding = f"The scatter differs about {general(between_groups, 2)}-fold between the curves."
        return [Note("uneven_scatter", f"{finding} {consequence(solution, 'one scatter for all')}")]
    return []


def _change(solution: Solution, kept: KeptRows, covariate: int) -> str:
    """A trend, if the ends hold over half of the range of scatter in logarithms."""
    along = [kept.fitted, *kept.x, solution.data.sample.weigh(np.ones(len(kept.fitted)))][covariate]
    name = [solution.layout.y.bare, *(column.bare for column in solution.layout.x), "the weight"][covariate]
    ratio = math.sqrt(kept.variance.max() / kept.variance.min())
    end_to_end = math.sqrt(kept.variance[along.argmax()] / kept.variance[along.argmin()])
    if abs(math.log(end_to_end)) < math.log(ratio) / 2:
        return f"varies about {general(ratio, 2)}-fold with {name}"
    return f"{'grows' if end_to_end > 1 else 'shrinks'} about {general(ratio, 2)}-fold as {name} rises"


def _what_follows(solution: Solution, kept: KeptRows) -> str:
    weighted = solution.noise.weights
    if solution.correction and solution.model.alternative == "mean of ratios" and not weighted:
        return (
            "That is why the least-squares slope and the mean ratio differ. It is also why the error is not the "
            "textbook's, which a spreadsheet gives by taking every point as equally good."
        )
    advice = _better_weights(solution, kept.plain, kept.fitted, kept.variance)
    return consequence(solution, "the stated scatter" if weighted else "equal scatter") + advice


@np.errstate(all="ignore")
def _better_weights(solution: Solution, residuals: Residuals, fitted: Array, variance: Array) -> str:
    """Weights of a floor plus the fitted value or its square, if those suit the residuals and would gain much."""
    block, noise = solution.data.sample, solution.noise
    if (
        not noise.correctable
        or solution.model.left is not None
        or block.n * len(_FLOORS) * residuals.q.shape[1] > _MOST_CELLS
    ):
        return ""
    sizes, stated = np.abs(fitted), 1.0 if block.w is None else (block.w / block.w.max()) ** 2
    forms = [(power, float(f"{floor * sizes.max() ** power:.2g}")) for power in (1, 2) for floor in _FLOORS]
    candidates = np.array([variance, *(stated * (floor + sizes**power) for power, floor in forms)])
    candidates /= candidates.mean(axis=1, keepdims=True)
    if not (np.isfinite(candidates).all() and candidates.min() > 0):
        return ""
    rows = Projected(residuals.q.T[None], residuals.r[None], np.array([residuals.q.shape[1]]))
    found, *scores = reml.likelihoods(rows, candidates[None], np.ones((1, block.n), bool)).log[0]
    best = int(np.argmax(scores))
    if scores[best] < max(found - _CLEARLY_LIKELIER, _CLEARLY_LIKELIER):
        return ""
    q, new = residuals.q, candidates[1 + best]
    moves = np.linalg.solve((q.T / new) @ q, q.T / new)
    present = np.linalg.cholesky((q.T * candidates[0]) @ q)
    if np.linalg.svd(np.linalg.solve(present, moves * np.sqrt(candidates[0])), compute_uv=False).min() > _WORTHWHILE:
        return ""
    power, floor = forms[best]
    term = "y^2" if power == 2 else "y" if fitted.min() > 0 else "abs(y)"
    return f" Weights of 1/({general(floor, 2)} + {term}) would make the fit itself more precise."
