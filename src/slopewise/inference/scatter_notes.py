"""Say what the scatter was found to be, what that did to the errors, and what would do better."""

import math

import numpy as np

from slopewise.columns import Array
from slopewise.formatting import general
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
        return f"The errors allow for that; the textbook's, as a spreadsheet gives them, assume {textbook_assumes}."
    if not solution.noise.correctable:
        return f"The errors assume {textbook_assumes}, and may mislead; {solution.noise.not_corrected}."
    if solution.problem.corrects:
        return "That hardly changes these errors."
    return f"These are textbook errors, which assume {textbook_assumes}; leave errors at auto to have them corrected."


def unevenness(solution: Solution, residuals: Residuals, fitted: Array, variance: Array, sampled: str) -> list[Note]:
    """`variance` is that which was found for each row."""
    assessment, notes = solution.assessment, []
    curve, noise = assessment.uneven, solution.noise
    if curve and noise.counts:
        ratio = general(math.sqrt(variance.mean()), 2)
        message = f"The counts scatter about {ratio} times as much as chance alone would make them{sampled}."
        notes.append(Note("overdispersion", f"{message} {consequence(solution, 'chance alone')}"))
    elif curve and variance.max() > _NOTICEABLE**2 * variance.min():
        block, layout = solution.data.sample, solution.layout
        along = [fitted, *block.x][curve.covariate]
        name = [layout.y, *layout.x][curve.covariate].bare
        ratio, at_low, at_high = math.sqrt(variance.max() / variance.min()), *variance[[along.argmin(), along.argmax()]]
        monotone = {at_low, at_high} == {variance.min(), variance.max()} or max(at_low, at_high) / min(
            at_low, at_high
        ) > ratio
        change = f"{'grows' if at_high > at_low else 'shrinks'} about {general(ratio, 2)}-fold as {name} rises"
        change = change if monotone else f"varies about {general(ratio, 2)}-fold with {name}"
        subject, assumed = (
            ("Beyond what was stated, the", "the stated scatter") if noise.weights else ("The", "equal scatter")
        )
        advice = _better_weights(solution, residuals, fitted, variance)
        ending = consequence(solution, assumed) + advice
        if solution.correction and solution.model.alternative == "mean of ratios" and not noise.weights:
            ending = (
                "That is why the three estimates of the slope differ, and why its error is not the textbook's, which "
                "a spreadsheet gives by taking every point as equally good."
            )
        notes.append(Note("uneven_scatter", f"{subject} scatter {change}{sampled}. {ending}"))
    if assessment.between_groups > 1 and not notes:
        message = f"The scatter differs about {general(assessment.between_groups, 2)}-fold between the curves."
        notes.append(Note("uneven_scatter", f"{message} {consequence(solution, 'one scatter for all')}"))
    return notes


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
