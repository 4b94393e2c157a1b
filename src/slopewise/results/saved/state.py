"""Write down a fit: what predicting needs, the rows that drawing needs, and a checksum of each."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.data.block import Block
from slopewise.results.result import strict
from slopewise.results.saved.expression import shape_state, tree
from slopewise.results.saved.layout import layout_state

if TYPE_CHECKING:
    from slopewise.results.fit import Fit

SEALED = ("model", "equation", "origin", "n", "parameters", "alternatives", "notes", "excluded", "state")
"""The entries that loading relies on, besides the rows."""


def with_state(fit: Fit, summary: Mapping[str, Any]) -> dict[str, Any]:
    """The summary as strict JSON, with all that `load` needs. None of it depends on where the data came from."""
    if fit.problem.model.is_function:
        return strict({**summary, "state": None})
    saved = strict({**summary, "state": _state(fit)})
    return saved | {"checksum": checksum([saved[key] for key in SEALED])}


def with_rows(fit: Fit) -> dict[str, Any]:
    """`to_dict()` and the rows that the fit keeps."""
    if not fit.has_rows:
        return fit.to_dict()
    data, table = fit.data, fit.data.source.table
    rows = strict(
        {
            "read": table.description if table else "",
            "places": data.sample.places,
            "used": _block(data.sample),
            "extremes": None if data.whole else _block(data.summary.extremes),
            "left_out": _block(data.summary.left_out),
        }
    )
    return fit.to_dict() | {"rows": rows, "rows_checksum": checksum(rows)}


def checksum(value: Any) -> str:
    """It finds damage, not forgery. Tools that reorder keys or write 1.0 as 1 do not change it."""
    uniform = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(uniform, sort_keys=True).encode()).hexdigest()[:16]


def _state(fit: Fit) -> dict[str, Any]:
    problem, estimates, summary, sample_and_extremes = (
        fit.problem,
        fit.estimates,
        fit.data.summary,
        fit.data.sample_and_extremes,
    )
    weighting, diagnostics = problem.weighting, fit.diagnostics
    carried = problem.model.left and weighting and weighting.kind == "sigma" and not weighting.of_left_side
    return {
        "columns": layout_state(fit.layout),
        "ranges": [(column.min(), column.max()) for column in sample_and_extremes.x],
        "sampled": fit.data.whole is None,
        "counts": {"total": summary.total, "skipped": summary.skipped, "excluded": summary.excluded},
        "names": problem.model.params,
        "right": tree(problem.model.expr),
        "left": tree(problem.model.left),
        "weighting": weighting and [weighting.kind, tree(weighting.expr), tree(weighting.sigma_x)],
        **({"sigma_of_response": True} if carried else {}),
        "loss": problem.loss,
        "fixed": list(problem.fixed),
        "bounds": problem.bounds,
        "free": list(estimates.values),
        "at_bound": list(estimates.at_bound),
        "undetermined": estimates.undetermined,
        "shape": shape_state(estimates.shape),
        "theta": estimates.theta,
        "root": estimates.root,
        "param_root": None if np.array_equal(estimates.param_root, estimates.root) else estimates.param_root,
        "null": estimates.null,
        **({} if fit.shape_null is None else {"shape_null": fit.shape_null}),
        "norm": estimates.norm,
        "totals": fit.totals,
        "scatter": estimates.scatter and list(map(float, estimates.scatter)),
        "huber_scale": estimates.huber_scale,
        "own_notes": len(fit.notes) - len(fit.answers.notes),
        "verdict": {
            "hc3": diagnostics.hc3,
            "discounted": diagnostics.discounted,
            "ratio_advice": diagnostics.ratio_advice,
        },
    }


def _block(block: Block | None) -> dict[str, Any] | None:
    return block and {"numbers": block.rows, "columns": block.columns, "w": block.w, "sigma_x": block.sigma_x}
