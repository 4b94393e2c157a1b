"""A fit rebuilt from its saved state."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import astuple

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.data.rows import Provenance, Rows
from slopewise.data.summary import RowSummary
from slopewise.errors import InputError
from slopewise.estimates import ChangePoint, Estimates
from slopewise.inference import parameters, prediction
from slopewise.inference.diagnostics import Diagnostics
from slopewise.inference.findings import Findings
from slopewise.models.design import Basis
from slopewise.models.model import MAX_COEFFICIENTS, Model
from slopewise.noise.base import Noise
from slopewise.noise.kinds import noise_from, noise_of_format_1
from slopewise.noise.reading import VarianceCurve
from slopewise.noise.scatter.assessment import Assessment, Correction
from slopewise.problem import Problem
from slopewise.responses import Component, JointSolution
from slopewise.results.fit import Fit
from slopewise.results.joint_fit import fit_of
from slopewise.results.saved.expression import node_from, shape_from
from slopewise.results.saved.schema import (
    FitState,
    SavedBlock,
    SavedBreak,
    SavedCorrection,
    SavedFit,
    SavedResponse,
    checked,
    or_nan,
    require,
    shaped,
    with_nans,
)
from slopewise.results.saved.state import SEALED, checksum
from slopewise.solution import Limits, Solution


def fit_from(plain: dict[str, Any], paths: tuple[Path, ...] = ()) -> Fit:
    """The inverse of `Fit.to_dict` and of `save`. Call it inside `undamaged`."""
    if plain["state"] is None:
        raise InputError(
            "A fit of a Python function cannot be loaded again, because a saved file holds no code. "
            "Fit the model as a formula, such as a*exp(-x/tau), and save that."
        )
    require(checksum([plain[key] for key in SEALED]) == plain["checksum"], "its contents do not match their checksum")
    if plain.get("rows") is not None:
        require(checksum(plain["rows"]) == plain["rows_checksum"], "its rows do not match their checksum")
    saved = checked(_migrated(plain), SavedFit)
    state, names = saved.state, saved.state.names
    require(0 < len(set(names)) == len(names) <= MAX_COEFFICIENTS, "its parameters are not all distinct")
    require(sorted([*state.fixed, *state.at_bound, *state.free]) == sorted(names), "a parameter has no role")

    layout = state.layout.restored()
    expression = partial(node_from, columns=len(layout.columns))
    left = None if state.left is None else expression(state.left)
    model = Model(saved.model, node_from(state.right, len(layout.x), names), names, left, saved.origin)
    noise = noise_from(state.noise, len(layout.x), expression, saved.rows and saved.rows.matrix)
    data = _rows(saved, layout, paths, noise)
    values = {name: or_nan(saved.parameters[name].value) for name in names}
    bounds = {
        name: (-math.inf if low is None else low, math.inf if high is None else high)
        for name, (low, high) in state.bounds.items()
    }
    problem = Problem(model, data, noise, {}, {name: values[name] for name in state.fixed}, bounds)
    estimates = _estimates(state, problem, values)
    assessment = Assessment(unordered=state.unordered, correction=_correction(state, state.correction, estimates.rank))
    solution = Solution(problem, estimates, assessed=assessment)
    if layout.responses:
        require(len(state.responses) == len(layout.responses), "a response is missing")
        components = tuple(_component(state, each, estimates.rank) for each in state.responses)
        solution = JointSolution(problem, estimates, measured=components)
    fit = fit_of(replace(solution, saved=_limits(state, solution)), _findings(saved))
    with np.errstate(all="ignore"):  # whatever is still amiss shows now, not at some later call
        prediction.with_errors(fit.solution, data.sample.take(slice(2)).x, min(data.sample.n, 2))
        fit.report()
    return fit


def _migrated(plain: dict[str, Any]) -> dict[str, Any]:
    """Format 1 spread the noise model over several entries. It has textbook errors and symmetric intervals."""
    if plain["format"] > 1:
        return plain
    return plain | {"state": plain["state"] | {"noise": noise_of_format_1(plain["state"])}}


def _component(state: FitState, saved: SavedResponse, rank: int) -> Component:
    loadings = shaped(saved.loadings, rank, -1)
    assessment = Assessment(correction=_correction(state, saved.correction, loadings.shape[1]))
    norms = saved.residual_norm, saved.loss_norm, saved.totals
    return Component(saved.n, saved.size, *norms, loadings, saved.ranges.reshape(-1, 2), assessment)


def _correction(state: FitState, saved: SavedCorrection | None, rank: int) -> Correction | None:
    if saved is None:
        return None
    covariate, knots, variances = astuple(saved.variance)
    require(covariate <= len(state.layout.x) + 1, "the scatter follows a column that is not there")
    variance = VarianceCurve(covariate, shaped(knots, -1), shaped(variances, len(knots)))
    return Correction(saved.kind, shaped(saved.factor, rank, rank), saved.dof, variance)


def _limits(state: FitState, solution: Solution) -> Limits:
    if state.intervals is None:
        return parameters.limits(solution, method="wald")._replace(method="")
    ends = {name: [math.nan if end is None else float(end) for end in state.intervals[name]] for name in state.names}
    return Limits({name: (low, high) for name, (low, high) in ends.items()}, state.interval_method)


def _rows(saved: SavedFit, layout: Layout, paths: tuple[Path, ...], noise: Noise) -> Rows:
    """All of them, a sample, or only the range that they covered."""
    state, rows, k = saved.state, saved.rows, len(layout.x)
    summary = RowSummary(saved.n, state.counts["total"], state.counts["skipped"], excluded=state.counts["excluded"])
    if rows is None:
        require(np.isfinite(state.ranges).all(), "the range of x is not finite")
        if saved.excluded:
            numbers = np.array(saved.excluded, dtype=np.int64)
            summary = summary._replace(left_out=Block([], np.zeros(len(numbers)), numbers))
        return Rows.of_ranges(shaped(state.ranges, k, 2), layout, summary, Provenance(paths), state.sampled)

    def restored(block: SavedBlock) -> Block:
        numbers = np.array(block.numbers, dtype=np.int64)
        columns = shaped(block.columns, len(layout.columns), len(numbers))
        w, noise_column = (None if c is None else shaped(c, len(numbers)) for c in (block.w, block.noise_column))
        extra = list(columns[k + 1 :])
        return Block(
            columns[:k],
            columns[k],
            numbers,
            extra,
            w,
            noise_column,
            rows.places,
            None if noise.counts else noise.adjust,
        )

    used = restored(rows.used)
    require(np.isfinite(used.columns).all(), "a fitted row has no value")
    require(used.n > 0 and (state.sampled or used.n == saved.n), "rows are missing")
    left_out, extremes = (restored(block) if block else None for block in (rows.left_out, rows.extremes))
    summary = summary._replace(left_out=left_out, extremes=extremes)
    return Rows.of(used, layout, summary, Provenance(paths, rows.read, rows.places))


def _estimates(state: FitState, problem: Problem, values: dict[str, float]) -> Estimates:
    shape = shape_from(state.shape, len(problem.data.layout.x))
    cov_factor = shaped(state.cov_factor, len(shape.names), -1)
    param_cov_factor = cov_factor if state.param_cov_factor is None else state.param_cov_factor
    free = {name: values[name] for name in state.free}
    estimates = Estimates(
        shape,
        shaped(state.theta, len(shape.names)),
        cov_factor,
        free,
        shaped(param_cov_factor, len(free), cov_factor.shape[1]),
        or_nan(state.residual_norm),
        null=None if state.null is None else shaped(state.null, len(free), -1),
        undetermined=state.undetermined,
        at_bound={name: values[name] for name in state.at_bound},
        totals=state.totals and (or_nan(state.totals[0]), or_nan(state.totals[1])),
        error_scatter=state.scatter and (or_nan(state.scatter[0]), or_nan(state.scatter[1])),
        deviance=state.deviance,
        log_likelihood=state.log_likelihood,
        joint_dof=state.joint_dof,
        steps={name: _break(name, saved, state) for name, saved in state.breaks.items()},
        shrinkage=state.penalty.restored() if state.penalty else None,
    )
    return estimates._replace(shape_null=_shape_null(state, problem, estimates))


def _break(name: str, saved: SavedBreak, state: FitState) -> ChangePoint:
    lows, highs = (tuple((rise, float(end or 0)) for rise, end in side) for side in (saved.lows, saved.highs))
    require(name in state.free and all(side and side[-1][0] == 0 for side in (lows, highs)), "a break has no position")
    needed = {*state.free, *state.at_bound}
    require(all(curve.keys() >= needed for curve in saved.curves), "a break's curves lack a parameter")
    require(not saved.is_corner or name in getattr(state.shape, "names", ()), "a corner is no parameter of the curve")
    return ChangePoint(lows, highs, saved.curves, saved.is_corner)


def _shape_null(state: FitState, problem: Problem, estimates: Estimates) -> Array | None:
    """Older files hold the null space only in the model's own parameters."""
    shape = estimates.shape
    if state.shape_null is not None:
        return shaped(state.shape_null, len(shape.names), -1)
    design = problem.model.holding({**problem.fixed, **estimates.at_bound}).design
    if estimates.null is None or not isinstance(shape, Basis) or design is None:
        return estimates.null
    active = np.eye(len(shape.names))[:, design.active]
    return active @ np.linalg.solve(Basis(design, shape.centre, shape.scale).to_params(active), estimates.null)


def _findings(saved: SavedFit) -> Findings:
    diagnostics = saved.state.diagnostics
    return Findings(
        saved.equation,
        tuple(note.restored() for note in saved.notes[: saved.state.own_notes]),
        {name: with_nans(values) for name, values in saved.alternatives.items()},
        Diagnostics((), with_nans(diagnostics.hc3), diagnostics.discounted, diagnostics.ratio_advice),
        saved.state.lack_of_fit.restored() if saved.state.lack_of_fit else None,
    )
