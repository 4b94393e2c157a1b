"""Does the curve miss the means of replicates by more than they scatter?

The residual sum splits into pure error, about those means, and lack of fit. Their mean squares make an F test.
"""

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, Columns
from slopewise.inference.hypotheses import Claim, f_test
from slopewise.inference.residual_tests import pure_error
from slopewise.noise.residuals import weighted_residuals
from slopewise.noise.scatter.batch import Projected
from slopewise.noise.scatter.fits import is_exact
from slopewise.noise.scatter.levels import tangents
from slopewise.notes import Test
from slopewise.solution import Solution

_REPEATED = 1e-12  # of the residual sum: replicates with less pure error are copies


@np.errstate(all="ignore")
def of(solution: Solution) -> Test | None:
    """On the rows that the fit keeps, at their weights. Correlated rows have no pure error."""
    data, estimates = solution.data, solution.estimates
    if estimates.shrinkage:
        return None
    block = data.sample.unadjusted()
    if not data.has_values or solution.noise.couples_rows or not _may_repeat(block.x):
        return None
    r, rank = weighted_residuals(estimates, block), estimates.rank
    if not np.isfinite(r).all() or not r.any() or is_exact(block, r, solution.estimates.precision):
        return None
    r = r / lengths(r)
    if data.is_sampled or estimates.error_scatter or solution.noise.adjust:
        # These rows' squares are not what was minimised. One Gauss-Newton step makes them so.
        jacobian, levels = tangents(estimates, block)
        refitted = Projected.of(np.nan_to_num(jacobian, posinf=0, neginf=0)[None], r[None], levels)
        r, rank = refitted.residuals[0], int(refitted.rank[0])
    where = f", in a sample of {block.n:,} rows" if data.is_sampled else ""
    return against_pure_error(block.x, r, block.weigh(np.ones(block.n)), block.n - rank, where)


def against_pure_error(x: Columns, r: Array, weights: Array, dof: int, where: str = "") -> Test | None:
    """`r` are weighted residuals with `dof` degrees of freedom. None if either part would have none."""
    pure, pure_dof = pure_error(x, r, weights)
    squares = float(r @ r)
    if not (0 < pure_dof < dof and pure > _REPEATED * squares):
        return None
    claim = Claim(
        f"Lack of fit: the curve misses the replicates by more than they scatter{where}",
        f"The replicates show no lack of fit{where}",
    )
    ratio = max(squares - pure, 0.0) / (dof - pure_dof) / (pure / pure_dof)
    return f_test(claim, ratio, dof - pure_dof, pure_dof)


def _may_repeat(x: Columns) -> bool:
    """Far quicker than comparing whole rows."""
    return len(x) > 0 and all(len(np.unique(column)) < len(column) for column in x)
