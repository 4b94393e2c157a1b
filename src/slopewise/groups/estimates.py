"""The numbers of many fits, as they are gathered."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.columns import Array
from slopewise.data.groups import Groups
from slopewise.data.summary import RowSummary
from slopewise.noise.scatter.assessment import Kind
from slopewise.notes import Note
from slopewise.problem import Problem
from slopewise.results.fit import Fit

if TYPE_CHECKING:
    import polars as pl

KINDS = get_args(Kind)


class GroupEstimates(NamedTuple):
    """The last axis of each array is the curve."""

    keys: pl.DataFrame
    values: Array
    """Of the free parameters."""
    errors: Array
    residual_norms: Array
    counts: Array
    origins: Array
    kinds: Array
    """Of the errors, as positions in `KINDS`."""
    cov_factors: Array
    """Of the errors that are quoted."""
    dofs: Array
    """Of the residuals: with shared parameters, those of all the curves."""
    error_dofs: Array
    failures: dict[int, Exception]
    warnings: dict[int, Sequence[Note]]
    summary: RowSummary = RowSummary(0, 0)
    unlabelled: int = 0
    """Rows that belong to no group."""

    @classmethod
    def blank(cls, keys: pl.DataFrame, problem: Problem) -> GroupEstimates:
        p, count = len(problem.free.params), len(keys)
        values, errors = np.full((2, p, count), np.nan)
        residual_norms, error_dofs = np.full((2, count), np.nan)
        counts, dofs = np.zeros((2, count), np.intp)
        origins, kinds, factors = (
            np.full(count, problem.model.origin),
            np.zeros(count, np.int8),
            np.zeros((p, p, count)),
        )
        return cls(keys, values, errors, residual_norms, counts, origins, kinds, factors, dofs, error_dofs, {}, {})

    @classmethod
    def join(cls, parts: Sequence[GroupEstimates]) -> GroupEstimates:
        """In the order of their keys."""
        import polars as pl

        every = pl.concat([part.keys for part in parts if len(part.keys)], how="vertical_relaxed")
        keys, sorting, _ = Groups.by(every.to_dict())
        order = np.arange(len(keys))[sorting]
        places = np.split(order.argsort(), np.cumsum([len(part.keys) for part in parts])[:-1])
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts], -1)[..., order] for name in cls._fields[1:10]
        }
        pairs = list(zip(parts, places, strict=True))
        failures = {int(place[i]): error for part, place in pairs for i, error in part.failures.items()}
        warnings = {int(place[i]): notes for part, place in pairs for i, notes in part.warnings.items()}
        summary = reduce(RowSummary.merge, (part.summary for part in parts))
        unlabelled = sum(part.unlabelled for part in parts)
        return cls(keys, **arrays, failures=failures, warnings=warnings, summary=summary, unlabelled=unlabelled)

    @property
    def rss(self) -> float:
        return float(np.nansum(self.residual_norms**2))

    def dof(self, shared: bool) -> int:
        """Of all the curves that were fitted."""
        dofs = self.dofs[~np.isnan(self.residual_norms)]
        return int(dofs[:1].sum() if shared else dofs.sum())

    def enter(self, index: int, fit: Fit) -> None:
        names, params, stderr = fit.solution.problem.free.params, fit.params, fit.stderr
        self.values[:, index], self.errors[:, index] = [params[k] for k in names], [stderr[k] for k in names]
        self.residual_norms[index], self.counts[index] = fit.solution.estimates.residual_norm, fit.n
        self.kinds[index], self.dofs[index], self.error_dofs[index] = (
            KINDS.index(fit.errors),
            fit.dof,
            fit.solution.error_dof,
        )
        factor, rows = fit.solution.param_cov_factor, [names.index(name) for name in fit.solution.estimates.values]
        self.cov_factors[..., index] = 0
        self.cov_factors[rows, : factor.shape[1], index] = factor
        if warnings := fit.warnings:
            self.warnings[index] = warnings

    def set_factors(self, members: Array, factors: Array) -> None:
        """Their first axis is the curve."""
        self.cov_factors[..., members], self.errors[:, members] = factors.transpose(1, 2, 0), lengths(factors).T

    def fail(self, index: int, error: Exception) -> None:
        self.values[:, index] = self.errors[:, index] = self.residual_norms[index] = np.nan
        self.failures[index] = type(error)(str(error))  # without its traceback, which holds the rows


def label_of(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
