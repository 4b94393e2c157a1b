"""Questions put to many curves: do they differ, by how much, and what follows from each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array, listed
from slopewise.data.groups import Grouped
from slopewise.data.progress import progress
from slopewise.errors import FitError, InputError
from slopewise.groups.estimates import GroupEstimates
from slopewise.inference import hypotheses
from slopewise.inference.derived import expression_of
from slopewise.inference.distributions import quantile
from slopewise.inference.parameters import MOST_PROFILED_ROWS
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.notes import Estimate, Note, Test
from slopewise.problem import Problem
from slopewise.results.fit import Fit

if TYPE_CHECKING:
    from slopewise.groups.together import Spread, Together

MOST_PROFILED_CURVES = 100
CONTRASTS = ("ratio", "difference")


class Contrast(NamedTuple):
    parameter: str
    kind: str
    group: Any
    reference: Any
    estimate: Estimate


class Answers(NamedTuple):
    """What was asked of the curves, to be shown with them."""

    tests: Sequence[tuple[str, Test]] = ()
    contrasts: Sequence[Contrast] = ()
    derived: Sequence[tuple[str, Array]] = ()
    """A name, and four rows: the value, its standard error and the ends of its interval."""


@dataclass(frozen=True, eq=False)
class Questions:
    problem: Problem
    by_curve: GroupEstimates
    fit_of: Callable[[int], Fit]
    shared: tuple[str, ...]
    grouped: Grouped | None
    """If the rows are in memory."""

    @cached_property
    def _together(self) -> Together | None:
        """None where the curves cannot be fitted as one."""
        from slopewise.groups.together import Together

        noise, model = self.problem.noise, self.problem.model
        if self.grouped is None or not noise.can_share(model.left) or self.problem.jumps:
            return None
        if self.grouped.borrowed:
            self.fit_of(int(np.isnan(self.by_curve.values[0]).argmin()))  # refuses rows that have changed
        with suppress(*[FitError] * (not self.shared)):
            return Together.of(self.problem, self.grouped, self.by_curve, self.shared)
        return None

    def _rows_of(self, names: Sequence[str]) -> list[int]:
        """Among the free parameters."""
        problem = self.problem
        for name in names:
            if name not in problem.model.params:
                raise InputError(f"{name!r} is no parameter of these curves. Use {listed(problem.model.params)}.")
            if name in (*problem.fixed, *self.shared):
                how = "fixed" if name in problem.fixed else "shared"
                raise InputError(f"{name} is {how}, so it is the same in every curve. Leave it free to compare them.")
            if name in problem.model.shifting and np.ptp(self.by_curve.origins):
                raise InputError(f"Each curve has its {name} at an origin of its own. Compare another parameter.")
        return [problem.free.params.index(name) for name in names]

    def differ(self, names: Sequence[str]) -> Test:
        """With none named, in all that they do not share."""
        tested = names or [name for name in self.problem.free.params if name not in self.shared]
        rows, fitted = self._rows_of(tested), len(self.by_curve.keys) - len(self.by_curve.failures)
        if not rows:
            raise InputError("Every parameter is shared, so the curves are one. Share fewer to compare them.")
        if fitted < 2:
            raise InputError(f"A comparison needs two curves that could be fitted, and there are {fitted}.")
        claim, together = _claim(names, fitted), self._together
        if together and together.noise.factors is None:
            with suppress(FitError):
                full, restricted = together.joint, together.sharing(tested)
                extra = restricted.scatter[1] - full.scatter[1]
                if not self.problem.free.design:  # a parameter that runs off to a limit has still been fitted
                    extra = len(rows) * (fitted - 1)
                return hypotheses.extra_sum(claim, restricted.loss_norm, full.loss_norm, extra, together.noise.dof)
        known = np.flatnonzero(
            np.isfinite(self.by_curve.errors[rows]).all(axis=0) if not together else self._determined(rows)
        )
        if len(known) < 2:
            raise InputError(
                f"Fewer than two curves have errors for {listed(tested)}: the rest have no degrees of freedom, or do "
                "not determine it. Add rows."
            )
        return _wald(_claim(names, len(known)), self._spread(rows, pooled=True).take(known))

    def _determined(self, rows: Sequence[int]) -> Array:
        assert self._together is not None
        joint = self._together.joint
        open_ = np.asarray((joint.undetermined | joint.at_bound)[rows].any(axis=0))
        return ~open_[self._together.places] & ~np.isnan(self.by_curve.values[0])

    def _spread(self, rows: Sequence[int], pooled: bool) -> Spread:
        from slopewise.groups.together import apart

        together = self._together if pooled else None
        return together.spread(rows) if together else apart(self.by_curve, rows)

    def contrast(self, name: str, curves: list[int], kind: str, level: float) -> Estimate:
        """The first of two curves against the second. Separate curves each bring their own error, as Welch's do."""
        if kind not in CONTRASTS:
            raise InputError(f"There is no contrast {kind!r}. Choose 'ratio' or 'difference'.")
        rows = self._rows_of([name])
        (a, b), errors = self.by_curve.values[rows[0], curves].tolist(), self.by_curve.errors[rows[0], curves]
        value = a - b if kind == "difference" else a / b if b else math.nan
        significant = (quantile(level, math.inf) * errors < np.abs([a, b])).all()
        if kind == "ratio" and value > 0 and not significant and not self.problem.free.design:
            return self._ratio_of_profiles(name, curves, level)
        if not np.isfinite(errors).all():
            error = math.inf if np.isinf(errors).any() else math.nan
            return Estimate(value, error, -error, error)
        spread = self._spread(rows, pooled=bool(self.shared)).take(curves)
        if kind == "ratio" and not (value > 0 and significant):
            return _fieller(spread, level)
        error, dof = spread.error_of(
            np.array([[1.0], [-1.0]]) if kind == "difference" else np.array([[1 / a], [-1 / b]])
        )
        half_width = quantile(level, dof) * error
        if kind == "difference":
            return Estimate(value, error, value - half_width, value + half_width)
        with np.errstate(over="ignore"):
            low, high = (value * np.exp([-half_width, half_width])).tolist()
        return Estimate(value, value * error, low, high)

    @np.errstate(all="ignore")
    def _ratio_of_profiles(self, name: str, curves: list[int], level: float) -> Estimate:
        """Where an error rivals its value, as for a drug that does little, it says nothing of the limits.

        They then come from each curve's own interval, whose distances in logarithms add in squares (Zou and Donner).
        """
        estimates = np.array([tuple(self.fit_of(i).derive(name, level)) for i in curves])
        values, errors = estimates[:, 0], estimates[:, 1]
        logs = np.log(np.maximum(np.sort(estimates[:, 2:] / values[:, None]), 0))
        value = float(values[0] / values[1])
        low, high = (value * np.exp(np.array([-1, 1]) * np.hypot(logs[0], logs[1, ::-1]))).tolist()
        return Estimate(value, value * float(lengths(errors / values)), low, high)

    @np.errstate(all="ignore")
    def derive(self, text: str, level: float) -> Array:
        """Four rows, as in `Answers`. There is no value for a curve that failed, or that does not determine it."""
        problem, by_curve = self.problem, self.by_curve
        expr, names = expression_of(text, problem.model), problem.free.params
        curve = curve_of(e.substitute(expr, problem.fixed), names)
        value = curve.values([], by_curve.values.T, 1)[:, 0] + 0 * by_curve.residual_norms
        gradient = curve.gradient([], by_curve.values.T, 1)[:, :, 0]
        used = [i for i, name in enumerate(names) if name in expr.params]
        error = lengths(np.einsum("ig,ikg->gk", gradient[used], by_curve.cov_factors[used]))
        worst = by_curve.errors[used].max(axis=0, initial=0.0)
        error = np.where(np.isfinite(worst), error, worst)
        dofs, index = np.unique(by_curve.error_dofs, return_inverse=True)
        half_width = np.where(np.isinf(error), error, error * np.array([quantile(level, dof) for dof in dofs])[index])
        found = np.array([value, error, value - half_width, value + half_width])
        found[:, ~np.isfinite(value)] = np.nan
        if len(value) <= MOST_PROFILED_CURVES:
            wanted = np.flatnonzero(np.isfinite(value) & (by_curve.counts <= MOST_PROFILED_ROWS)).tolist()
            with progress("Profiling", len(wanted)) as advance:
                for i in (
                    wanted if problem.noise.counts or not problem.free.design or problem.noise.mean_dependent else ()
                ):
                    found[:, i] = tuple(self.fit_of(i).derive(text, level))
                    advance(1)
        found[0, np.isinf(found[1])] = np.nan
        return found


def _claim(names: Sequence[str], count: int) -> hypotheses.Claim:
    curves = "the two curves" if count == 2 else f"the {count:,} curves"
    if not names:
        groups = "both groups" if count == 2 else f"all {count:,} groups"
        return hypotheses.Claim(f"One curve will not do for {groups}", f"One curve may do for {groups}")
    which = listed(names, quote=False)
    return hypotheses.Claim(
        f"{which} differ{'s' * (len(names) == 1)} between {curves}",
        f"The data do not show that {which} differ{'s' * (len(names) == 1)} between {curves}",
    )


def _wald(claim: hypotheses.Claim, spread: Spread) -> Test:
    """Curves that each estimate their own scatter take Welch's correction."""
    count, q = spread.values.shape
    if not lengths(spread.own).all():
        raise InputError("The curves fit exactly, so there is no scatter to judge a difference by. Give sigma.")
    chi_square, extra = spread.distance_from_equal(), q * (count - 1)
    doubt = float((1 / spread.dof).sum()) * (1 - 1 / count) ** 2 / (count * count - 1)
    if spread.pooled or not doubt:
        return hypotheses.wald_test(claim, chi_square, extra, float(spread.dof[0]))
    return hypotheses.wald_test(claim, chi_square / (1 + 2 * (count - 2) * doubt), extra, 1 / (3 * doubt))


def _fieller(spread: Spread, level: float) -> Estimate:
    """The ratios r at which a - r b is not significant, for values that have no logarithm in common."""
    a, b = spread.values[:, 0].tolist()
    ratio = a / b if b else math.nan
    error, dof = spread.error_of(np.array([[1.0], [-ratio if b else 0.0]]))
    of_a, of_b, of_sum = (spread.error_of(np.array([each]).T)[0] ** 2 for each in ([1.0, 0.0], [0.0, 1.0], [1.0, 1.0]))
    q2 = quantile(level, dof) ** 2
    square, middle, constant = b * b - q2 * of_b, a * b - q2 * (of_sum - of_a - of_b) / 2, a * a - q2 * of_a
    if not square > 0:
        note = Note("unbounded", "The ratio has no limits, since what it divides by may be zero; take the difference.")
        return Estimate(ratio, error / abs(b) if b else math.inf, -math.inf, math.inf, (note,))
    half_width = math.sqrt(max(middle * middle - square * constant, 0.0))
    return Estimate(ratio, error / abs(b), (middle - half_width) / square, (middle + half_width) / square)
