"""A fit rebuilt from its saved state."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import Array
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.inference.diagnostics import Diagnostics
from slopewise.models.design import Basis
from slopewise.models.model import MAX_COEFFICIENTS, Model
from slopewise.noise.weights import Weighting
from slopewise.problem import Estimates, Problem
from slopewise.report.document import Chart
from slopewise.results import fit_chart
from slopewise.results.fit import Fit
from slopewise.results.result import WARNING_CODES, Note
from slopewise.results.saved.expression import node_from, shape_from
from slopewise.results.saved.layout import layout_from
from slopewise.results.saved.rows import SavedRows, rows_from
from slopewise.results.saved.state import SEALED, checksum
from slopewise.results.saved.values import count, named_numbers, number, numbers, require, texts, typed


class Findings(NamedTuple):
    """What was worked out from the rows, which a saved fit may no longer have."""

    equation: str = ""
    notes: tuple[Note, ...] = ()
    alternatives: dict[str, dict[str, float]] = {}  # noqa: RUF012
    diagnostics: Diagnostics = Diagnostics()


@dataclass(frozen=True, repr=False, eq=False)
class SavedFit(Fit):
    findings: Findings = Findings()  # noqa: RUF009

    @property
    def data(self) -> SavedRows:
        assert isinstance(self.estimates.data, SavedRows)
        return self.estimates.data

    @property
    def equation(self) -> str:
        return self.findings.equation

    @property
    def diagnostics(self) -> Diagnostics:
        return self.findings.diagnostics

    @property
    def alternatives(self) -> dict[str, dict[str, float]]:
        return {name: dict(values) for name, values in self.findings.alternatives.items()}

    @property
    def warnings(self) -> tuple[Note, ...]:
        return tuple(note for note in self.findings.notes if note.code in WARNING_CODES)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self.findings.notes, *self.answers.notes)

    @property
    def has_rows(self) -> bool:
        return self.data.has_rows

    @property
    def shape_null(self) -> Array | None:
        return self.estimates.shape_null

    def intervals(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[float, float]]:
        problem = self.problem
        symmetric = problem.free.design and not problem.errors_in_x and not problem.bounds
        if method == "profile" and self.data.streamed and not symmetric:
            self.data.refuse()
        return super().intervals(level, method)

    def chart(self) -> Chart:
        return super().chart() if self.has_rows else fit_chart.curve_alone(self)


def fit_from(saved: dict[str, Any], paths: tuple[Path, ...] = ()) -> SavedFit:
    """The inverse of `Fit.to_dict` and of `save`. Call it inside `undamaged`."""
    state = saved["state"]
    if state is None:
        raise InputError(
            "A fit of a Python function cannot be loaded again, because a saved file holds no code. "
            "Fit the model as a formula, such as a*exp(-x/tau), and save that."
        )
    require(checksum([saved[key] for key in SEALED]) == saved["checksum"], "its contents do not match their checksum")
    data = rows_from(saved, layout_from(state["columns"]), paths)
    names = texts(state["names"])
    require(0 < len(set(names)) == len(names) <= MAX_COEFFICIENTS, "its parameters are not all distinct")
    values = {name: number(saved["parameters"][name]["value"]) for name in names}
    problem, estimates = _problem(saved, data, values), _solution(state, data, values)
    require(
        sorted([*problem.fixed, *estimates.at_bound, *estimates.values]) == sorted(names), "a parameter has no role"
    )
    estimates = estimates._replace(shape_null=_shape_null(state, problem, estimates))
    fit = SavedFit(problem, estimates, findings=_findings(saved))
    with np.errstate(all="ignore"):  # whatever is still amiss shows now, not at some later call
        fit.errors_at(data.sample.take(slice(2)).x, min(data.sample.n, 2))
        fit.report()
    return fit


def _problem(saved: Any, data: Rows, values: dict[str, float]) -> Problem:
    state, layout = saved["state"], data.layout
    inputs, columns, names = len(layout.x), len(layout.columns), tuple(values)
    left = state["left"] and node_from(state["left"], columns)
    model = Model(
        typed(saved["model"], str), node_from(state["right"], inputs, names), names, left, number(saved["origin"])
    )
    weighting = None
    if state["weighting"] is not None:
        kind, stated, sigma_x = state["weighting"]
        require(kind in ("sigma", "weights"), "its weighting is of no known kind")
        of_left_side = left is not None and not state.get("sigma_of_response")  # as in older files
        sigma_x = sigma_x and node_from(sigma_x, columns)
        weighting = Weighting(kind, node_from(stated, columns), inputs, sigma_x, of_left_side)
    bounds = {
        name: (-math.inf if low is None else number(low), math.inf if high is None else number(high))
        for name, (low, high) in state["bounds"].items()
    }
    fixed = {name: values[name] for name in texts(state["fixed"])}
    return Problem(model, data, weighting, typed(state["loss"], str), {}, fixed, bounds)


def _solution(state: Any, data: Rows, values: dict[str, float]) -> Estimates:
    shape = shape_from(state["shape"], len(data.layout.x))
    free, at_bound = ({name: values[name] for name in texts(state[key])} for key in ("free", "at_bound"))
    theta, root = numbers(state["theta"], (len(shape.names),)), numbers(state["root"], (len(shape.names), -1))
    param_root = numbers(state["root" if state["param_root"] is None else "param_root"], (len(free), root.shape[1]))
    totals, scatter = (state[key] and tuple(numbers(state[key], (2,)).tolist()) for key in ("totals", "scatter"))
    return Estimates(
        shape,
        theta,
        root,
        free,
        param_root,
        number(state["norm"]),
        data,
        null=None if state["null"] is None else numbers(state["null"], (len(free), -1)),
        undetermined=texts(state["undetermined"]),
        at_bound=at_bound,
        totals=totals,
        scatter=scatter,
        huber_scale=None if state["huber_scale"] is None else number(state["huber_scale"]),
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
