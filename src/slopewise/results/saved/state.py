"""Write down a fit: what predicting needs, the rows that drawing needs, and a checksum of each. See `schema.py`."""

import hashlib
import json
from typing import Any

import numpy as np

from slopewise.columns import Column
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.estimates import ChangePoint
from slopewise.inference import parameters, peaks, prediction
from slopewise.inference.findings import Answers, Findings
from slopewise.models.curve import Shape
from slopewise.models.design import Basis
from slopewise.models.expression import Node
from slopewise.noise.kinds import noise_state
from slopewise.noise.scatter.assessment import Correction
from slopewise.results.fit_report import has_intercept
from slopewise.results.result import FORMAT, strict
from slopewise.solution import Limits, Solution

_MOST_MATRIX_ROWS = 1000
SEALED = ("model", "equation", "origin", "n", "parameters", "alternatives", "notes", "excluded", "state")
"""The entries that loading relies on, besides the rows."""


def described(solution: Solution, findings: Findings, answers: Answers, limits: Limits) -> dict[str, Any]:
    """Strict JSON, with all that `load` needs. None of it depends on where the data came from."""
    summary = _summary(solution, findings, answers, limits)
    if solution.model.function:
        return strict({**summary, "state": None})
    saved = strict({**summary, "state": _state(solution, findings, limits)})
    return saved | {"checksum": checksum([saved[key] for key in SEALED])}


def _summary(solution: Solution, findings: Findings, answers: Answers, limits: Limits) -> dict[str, Any]:
    diagnostics, left_out, table = findings.diagnostics, solution.data.summary.left_out, {}
    for row in parameters.table(solution, limits.ends):
        cells: dict[str, Any] = {key: getattr(row, key) for key in ("value", "stderr", "low", "high", "p_value")}
        if row.unit:
            cells["unit"] = row.unit
        if answers.limits:
            cells["profile_low"], cells["profile_high"] = row.low, row.high
        if row.name in diagnostics.hc3:
            cells["stderr_hc3"] = diagnostics.hc3[row.name]
        table[row.name] = cells
    return {
        "format": FORMAT,
        "kind": "fit",
        "model": solution.model.name,
        "equation": findings.equation,
        "x": [column.name for column in solution.layout.x],
        "y": solution.layout.y.name,
        "origin": solution.model.origin,
        "n": solution.n,
        "dof": solution.dof,
        "rss": solution.rss,
        "deviance": solution.deviance,
        "log_likelihood": solution.log_likelihood_if_known,
        "scatter": solution.scatter,
        **({} if solution.noise.rho is None else {"rho": solution.noise.rho}),
        **_penalty(solution),
        "errors": solution.correction.kind if solution.correction else "textbook",
        "intervals": limits.method or "wald",
        "r_squared": solution.r_squared(),
        **({} if has_intercept(solution) else {"r_squared_uncentered": solution.r_squared(centred=False)}),
        "parameters": table,
        **({"peaks": [peak._asdict() for peak in peaks.table(solution)]} if solution.model.peaks else {}),
        "alternatives": findings.alternatives,
        "notes": (*findings.notes, *answers.notes),
        "excluded": left_out.rows if left_out else [],
        **({"discounted": diagnostics.discounted} if solution.noise.robust else {}),
        "predictions": [{"x": x, **estimate.to_dict()} for x, estimate in answers.predictions],
        "inversions": [{"y": y, **estimate.to_dict()} for y, estimate in answers.inversions],
        "derived": [{"expression": text, **estimate.to_dict()} for text, estimate in answers.derived],
        "lack_of_fit": findings.lack_of_fit and findings.lack_of_fit.to_dict(),
        **_if_asked(answers),
    }


def _penalty(solution: Solution) -> dict[str, Any]:
    shrinkage = solution.estimates.shrinkage
    return {shrinkage.kind: shrinkage.strength, "penalty": shrinkage._asdict()} if shrinkage else {}


def _if_asked(answers: Answers) -> dict[str, Any]:
    found = {
        "replicates": answers.replicates if answers.replicates != 1 else None,
        "test": answers.test and answers.test.to_dict(),
        "unknowns": None if answers.unknowns is None else answers.unknowns.to_dicts(),
        "detection_limits": answers.detection_limits,
        "score": answers.score and answers.score.value,
    }
    return {key: answer for key, answer in found.items() if answer is not None}


def rows_state(solution: Solution) -> dict[str, Any]:
    """The rows that a fit keeps."""
    data, matrix = solution.data, solution.noise.matrix
    if not data.has_values:
        return {}
    data.scan()
    rows = strict(
        {
            "read": data.provenance.description,
            "places": data.sample.places,
            "used": _block(data.sample),
            "extremes": _block(data.summary.extremes) if data.is_sampled else None,
            "left_out": _block(data.summary.left_out),
            "matrix": matrix if matrix is not None and len(matrix) <= _MOST_MATRIX_ROWS else None,
        }
    )
    return {"rows": rows, "rows_checksum": checksum(rows)}


def checksum(value: Any) -> str:
    """It finds damage, not forgery. Tools that reorder keys or write 1.0 as 1 do not change it."""
    uniform = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(uniform, sort_keys=True).encode()).hexdigest()[:16]


def _state(solution: Solution, findings: Findings, limits: Limits) -> dict[str, Any]:
    problem, estimates, summary = solution.problem, solution.estimates, solution.data.summary
    diagnostics, shape_null, correction = findings.diagnostics, prediction.shape_null(solution), solution.correction
    return {
        "columns": layout_state(solution.layout),
        "ranges": [(column.min(), column.max()) for column in solution.data.sample_and_extremes.x],
        "sampled": solution.data.is_sampled,
        "counts": {"total": summary.total, "skipped": summary.skipped, "excluded": summary.excluded},
        "names": problem.model.params,
        "right": tree(problem.model.expr),
        "left": tree(problem.model.left),
        "noise": noise_state(solution.noise, tree),
        "correction": correction_state(correction),
        "unordered": solution.assessment.unordered,
        "interval_method": limits.method,
        "intervals": {name: [str(end) if np.isinf(end) else end for end in ends] for name, ends in limits.ends.items()},
        "deviance": estimates.deviance,
        "log_likelihood": solution.log_likelihood_if_known,
        "joint_dof": estimates.joint_dof,
        **_penalty(solution),
        "fixed": list(problem.fixed),
        "bounds": problem.bounds,
        "free": list(estimates.values),
        "at_bound": list(estimates.at_bound),
        "undetermined": estimates.undetermined,
        "shape": _shape(estimates.shape),
        "theta": estimates.theta,
        "root": estimates.cov_factor,
        "param_root": None
        if np.array_equal(estimates.param_cov_factor, estimates.cov_factor)
        else estimates.param_cov_factor,
        "null": estimates.null,
        **({} if shape_null is None else {"shape_null": shape_null}),
        "norm": estimates.residual_norm,
        "totals": solution.totals,
        "scatter": estimates.error_scatter and list(map(float, estimates.error_scatter)),
        **({"lack_of_fit": findings.lack_of_fit.to_dict()} if findings.lack_of_fit else {}),
        **({"breaks": {name: _break(step) for name, step in estimates.steps.items()}} if estimates.steps else {}),
        "own_notes": len(findings.notes),
        "verdict": {
            "hc3": diagnostics.hc3,
            "discounted": diagnostics.discounted,
            "ratio_advice": diagnostics.ratio_advice,
        },
    }


def correction_state(correction: Correction | None) -> dict[str, Any] | None:
    return correction and {**correction._asdict(), "variance": correction.variance._asdict()}


def _break(step: ChangePoint) -> dict[str, Any]:
    lows, highs = (
        [(rise, str(end) if np.isinf(end) else end) for rise, end in side] for side in (step.lows, step.highs)
    )
    return {**step._asdict(), "lows": lows, "highs": highs}


def layout_state(layout: Layout) -> dict[str, Any]:
    """It says nothing of where the columns came from."""

    def column_state(column: Column) -> dict[str, Any]:
        state: dict[str, Any] = {"name": column.name, "kind": column.kind}
        coding = layout.codings.get(column.name)
        if coding is not None and coding.kind == "text":
            state["levels"] = coding.levels
        elif coding is not None and coding.kind == "date":
            state["epoch"] = int(coding.epoch)
        if column.name in layout.styles:
            state["style"] = layout.styles[column.name]._asdict()
        return state

    return {
        "x": list(map(column_state, layout.x)),
        "y": column_state(layout.y),
        "extra": list(map(column_state, layout.extra)),
        "passed_over": layout.passed_over,
        **({"responses": list(map(column_state, layout.responses))} if layout.responses else {}),
    }


def tree(node: Node | None) -> list[Any] | None:
    """`slope*x` is `["mul", ["param", "slope"], ["data", 0]]`."""
    if node is None:
        return None
    if node.op == "state":
        system = node.value.system
        own = [list(system.states), list(map(tree, system.rates)), system.start, system.time]
        return [node.op, list(map(tree, node.args)), node.value.place, own]
    return [node.op, *map(tree, node.args), *([] if node.value is None else [node.value])]


def _shape(shape: Shape) -> dict[str, Any]:
    """A linear model keeps its shifted, scaled basis: the plain coefficients of a polynomial may not carry it."""
    if not isinstance(shape, Basis):
        return {"kind": "curve", "expression": tree(shape.expr), "names": shape.names}
    design = shape.design
    return {
        "kind": "basis",
        "bases": list(map(tree, design.bases)),
        "chains": design.chains,
        "intercept": design.intercept,
        "offset": tree(design.offset),
        "centre": shape.centre,
        "scale": shape.scale,
    }


def _block(block: Block | None) -> dict[str, Any] | None:
    return block and {"numbers": block.rows, "columns": block.columns, "w": block.w, "sigma_x": block.noise_column}
