"""The numbers of many fits, as they are gathered."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple, get_args

import numpy as np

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
    failures: dict[int, Exception]
    warnings: dict[int, Sequence[Note]]
    summary: RowSummary = RowSummary(0, 0)
    unlabelled: int = 0
    """Rows that belong to no group."""

    @classmethod
    def blank(cls, keys: pl.DataFrame, problem: Problem) -> GroupEstimates:
        values, errors = np.full((2, len(problem.free.params), len(keys)), np.nan)
        residual_norms, counts, origins = (np.full(len(keys), each) for each in (np.nan, 0, problem.model.origin))
        return cls(keys, values, errors, residual_norms, counts, origins, np.zeros(len(keys), np.int8), {}, {})

    @classmethod
    def join(cls, parts: Sequence[GroupEstimates]) -> GroupEstimates:
        """In the order of their keys."""
        import polars as pl

        every = pl.concat([part.keys for part in parts if len(part.keys)], how="vertical_relaxed")
        keys, sorting, _ = Groups.by(every.to_dict())
        order = np.arange(len(keys))[sorting]
        places = np.split(order.argsort(), np.cumsum([len(part.keys) for part in parts])[:-1])
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts], -1)[..., order] for name in cls._fields[1:7]
        }
        pairs = list(zip(parts, places, strict=True))
        failures = {int(place[i]): error for part, place in pairs for i, error in part.failures.items()}
        warnings = {int(place[i]): notes for part, place in pairs for i, notes in part.warnings.items()}
        summary = reduce(RowSummary.merge, (part.summary for part in parts))
        unlabelled = sum(part.unlabelled for part in parts)
        return cls(keys, **arrays, failures=failures, warnings=warnings, summary=summary, unlabelled=unlabelled)

    def enter(self, index: int, fit: Fit) -> None:
        names, params, stderr = fit.solution.problem.free.params, fit.params, fit.stderr
        self.values[:, index], self.errors[:, index] = [params[k] for k in names], [stderr[k] for k in names]
        self.residual_norms[index], self.counts[index] = fit.solution.estimates.residual_norm, fit.n
        self.kinds[index] = KINDS.index(fit.errors)
        if warnings := fit.warnings:
            self.warnings[index] = warnings

    def fail(self, index: int, error: Exception) -> None:
        self.values[:, index] = self.errors[:, index] = self.residual_norms[index] = np.nan
        self.failures[index] = type(error)(str(error))  # without its traceback, which holds the rows
