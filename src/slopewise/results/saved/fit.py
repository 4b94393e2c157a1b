"""A fit rebuilt from its saved state."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.estimates import Estimates
from slopewise.inference import prediction
from slopewise.inference.diagnostics import Diagnostics
from slopewise.inference.findings import Findings
from slopewise.models.design import Basis
from slopewise.models.expression import Node
from slopewise.models.model import MAX_COEFFICIENTS, Model
from slopewise.noise.base import Noise
from slopewise.noise.kinds import noise_from
from slopewise.notes import Note
from slopewise.problem import Problem
from slopewise.results.fit import Fit
from slopewise.results.saved.expression import node_from, shape_from
from slopewise.results.saved.layout import layout_from
from slopewise.results.saved.rows import rows_from
from slopewise.results.saved.state import SEALED, checksum
from slopewise.results.saved.values import count, named_numbers, number, numbers, require, texts, typed
from slopewise.solution import Solution


def fit_from(saved: dict[str, Any], paths: tuple[Path, ...] = ()) -> Fit:
    """The inverse of `Fit.to_dict` and of `save`. Call it inside `undamaged`."""
    state = saved["state"]
    if state is None:
        raise InputError(
            "A fit of a Python function cannot be loaded again, because a saved file holds no code. "
            "Fit the model as a formula, such as a*exp(-x/tau), and save that."
        )
    require(checksum([saved[key] for key in SEALED]) == saved["checksum"], "its contents do not match their checksum")
    layout = layout_from(state["columns"])
    expression = partial(node_from, columns=len(layout.columns))
    left = state["left"] and expression(state["left"])
    noise = noise_from(state, left, len(layout.x), expression)
    data = rows_from(saved, layout, paths, noise)
    names = texts(state["names"])
    require(0 < len(set(names)) == len(names) <= MAX_COEFFICIENTS, "its parameters are not all distinct")
    values = {name: number(saved["parameters"][name]["value"]) for name in names}
    problem, estimates = _problem(saved, data, values, left, noise), _solution(state, data, values)
    require(
        sorted([*problem.fixed, *estimates.at_bound, *estimates.values]) == sorted(names), "a parameter has no role"
    )
    estimates = estimates._replace(shape_null=_shape_null(state, problem, estimates))
    fit = Fit(Solution(problem, estimates), recorded=_findings(saved))
    with np.errstate(all="ignore"):  # whatever is still amiss shows now, not at some later call
        prediction.with_errors(fit.solution, data.sample.take(slice(2)).x, min(data.sample.n, 2))
        fit.report()
    return fit


def _problem(saved: Any, data: Rows, values: dict[str, float], left: Node | None, noise: Noise) -> Problem:
    state, layout = saved["state"], data.layout
    inputs, names = len(layout.x), tuple(values)
    model = Model(
        typed(saved["model"], str), node_from(state["right"], inputs, names), names, left, number(saved["origin"])
    )
    bounds = {
        name: (-math.inf if low is None else number(low), math.inf if high is None else number(high))
        for name, (low, high) in state["bounds"].items()
    }
    fixed = {name: values[name] for name in texts(state["fixed"])}
    return Problem(model, data, noise, {}, fixed, bounds)


def _solution(state: Any, data: Rows, values: dict[str, float]) -> Estimates:
    shape = shape_from(state["shape"], len(data.layout.x))
    free, at_bound = ({name: values[name] for name in texts(state[key])} for key in ("free", "at_bound"))
    theta, cov_factor = numbers(state["theta"], (len(shape.names),)), numbers(state["root"], (len(shape.names), -1))
    param_cov_factor = numbers(
        state["root" if state["param_root"] is None else "param_root"], (len(free), cov_factor.shape[1])
    )
    totals, scatter = (state[key] and tuple(numbers(state[key], (2,)).tolist()) for key in ("totals", "scatter"))
    return Estimates(
        shape,
        theta,
        cov_factor,
        free,
        param_cov_factor,
        number(state["norm"]),
        null=None if state["null"] is None else numbers(state["null"], (len(free), -1)),
        undetermined=texts(state["undetermined"]),
        at_bound=at_bound,
        totals=totals,
        scatter=scatter,
    )


def _shape_null(state: Any, problem: Problem, estimates: Estimates) -> Array | None:
    """Older files hold the null space only in the model's own parameters."""
    shape = estimates.shape
    if state.get("shape_null") is not None:
        return numbers(state["shape_null"], (len(shape.names), -1))
    design = problem.model.holding({**problem.fixed, **estimates.at_bound}).design
    if estimates.null is None or not isinstance(shape, Basis) or design is None:
        return estimates.null
    active = np.eye(len(shape.names))[:, design.active]
    return active @ np.linalg.solve(Basis(design, shape.centre, shape.scale).to_params(active), estimates.null)


def _findings(saved: Any) -> Findings:
    diagnostics, notes = saved["state"]["verdict"], saved["notes"][: count(saved["state"]["own_notes"])]
    return Findings(
        typed(saved["equation"], str),
        tuple(Note(typed(note["code"], str), typed(note["message"], str)) for note in notes),
        {name: named_numbers(values) for name, values in saved["alternatives"].items()},
        Diagnostics(
            (),
            named_numbers(diagnostics["hc3"]),
            list(map(count, diagnostics["discounted"])),
            texts(diagnostics["ratio_advice"]),
        ),
    )
