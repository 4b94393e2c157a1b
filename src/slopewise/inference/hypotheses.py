"""The three kinds of test, each as one sentence.

A restricted fit is set against the full one by the extra sum of squares where the scatter is estimated, and by the
likelihood ratio where it is known. Wald's test needs only the full fit's covariance, so it serves corrected errors.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.errors import InputError
from slopewise.formatting import general, p_value
from slopewise.notes import Test

LEVEL = 0.05
_TIED = 1e-10  # of the largest eigenvalue of a correlation matrix: a smaller one is a restriction that repeats others


class Claim(NamedTuple):
    """How the sentence begins, if the data reject the restriction and if they do not."""

    rejected: str
    kept: str


def extra_sum(claim: Claim, restricted: float, full: float, extra: int, dof: float) -> Test:
    """From the roots of the two losses. `dof` is that of the full fit's scatter, and infinite if that is known."""
    if extra <= 0:
        raise InputError("There is nothing to test: the data do not determine what the restriction would fix.")
    if dof == math.inf:
        return likelihood_ratio(claim, max((restricted - full) * (restricted + full), 0.0), extra)
    _check_freedom(dof)
    ratio = restricted / full if full else math.inf if restricted else 1.0
    return f_test(claim, max(ratio * ratio - 1, 0.0) * dof / extra, extra, dof)


def f_test(claim: Claim, statistic: float, extra: int, dof: float, name: str = "F") -> Test:
    from scipy.special import fdtrc

    _check_freedom(dof)
    dof = int(dof) if dof == int(dof) else float(dof)
    freedom = f"{extra:,} and {general(dof, 3) if isinstance(dof, float) else f'{dof:,}'} degrees"
    return _test(claim, name, statistic, (extra, dof), freedom, float(fdtrc(extra, dof, statistic)))


def likelihood_ratio(claim: Claim, statistic: float, extra: int, name: str = "likelihood-ratio chi-square") -> Test:
    from scipy.special import chdtrc

    return _test(
        claim, name, statistic, extra, f"{extra:,} degree{'s' * (extra != 1)}", float(chdtrc(extra, statistic))
    )


def wald_test(claim: Claim, chi_square: float, extra: int, dof: float) -> Test:
    """See `distance`. `dof` is that of the errors."""
    if dof == math.inf:
        return likelihood_ratio(claim, chi_square, extra, "Wald chi-square")
    return f_test(claim, chi_square / extra, extra, dof, "Wald F")


def distance(differences: Array, cov_factor: Array) -> tuple[float, int]:
    """d' (L L')⁻¹ d, and the rank of L, which has a row for each difference."""
    errors = lengths(cov_factor)
    if not errors.all():
        return (math.inf if differences[errors == 0].any() else 0.0), len(errors)
    scaled = cov_factor / errors[:, None]
    sizes, directions = np.linalg.eigh(scaled @ scaled.T)
    kept = sizes > _TIED * sizes.max()
    return float((((differences / errors) @ directions[:, kept]) ** 2 / sizes[kept]).sum()), int(kept.sum())


def _check_freedom(dof: float) -> None:
    if not dof > 0:
        raise InputError("There are too few degrees of freedom for a test of any kind. Add rows, or give sigma.")


def _test(claim: Claim, name: str, statistic: float, dof: int | tuple[int, float], freedom: str, p: float) -> Test:
    shown = p_value(p)
    chance = f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"
    evidence = f"{name} = {_three_digits(statistic)} on {freedom} of freedom, {chance}"
    return Test(float(statistic), dof, p, f"{claim.rejected if p < LEVEL else claim.kept} ({evidence}).")


def _three_digits(value: float) -> str:
    """With its trailing zeros."""
    return f"{value:#.3g}".rstrip(".") if 1e-4 <= value < 999.5 else general(value, 3)
