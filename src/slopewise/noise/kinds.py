"""Which noise model the options ask for, and how one is saved."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from slopewise.errors import InputError
from slopewise.models.expression import Node
from slopewise.noise.base import Noise
from slopewise.noise.errors_in_x import ErrorsInX
from slopewise.noise.huber import Huber
from slopewise.noise.normal import EQUAL_SCATTER, Normal
from slopewise.noise.sigma import StatedSigma
from slopewise.noise.weights import RowWeights

PER_ROW = ("sigma", "weights", "sigma_x")
"""The options that give each row a value: a column, a number, an array or an expression."""
BY_LOSS: dict[str, type[Noise]] = {kind.loss: kind for kind in (Normal, Huber)}


def check_combination(sigma: Any, sigma_x: Any, weights: Any, loss: str) -> None:
    if not isinstance(loss, str) or loss not in BY_LOSS:
        raise InputError(f"There is no loss {loss!r}. Choose {' or '.join(map(repr, BY_LOSS))}.")
    if sigma is not None and weights is not None:
        raise InputError(
            "sigma and weights cannot be combined. Give sigma for known uncertainties, weights for relative trust."
        )
    if sigma_x is not None and sigma is None:
        raise InputError("sigma_x needs sigma: the fit weighs errors in x against errors in y. Give both.")
    if loss == "huber" and sigma is not None:
        raise InputError(
            f"loss='huber' cannot be combined with {'sigma' if sigma_x is None else 'sigma and sigma_x'}: "
            "the Huber loss estimates the scatter that sigma states. Give weights of 1/sigma^2 instead."
        )


def noise_of(per_row: Mapping[str, Node], loss: str, response: int, of_left_side: bool = False) -> Noise:
    """`per_row` holds the expression of each option that was given, and `response` is that column's index."""
    kind: Literal["sigma", "weights"] = "sigma" if "sigma" in per_row else "weights"
    weights = RowWeights(kind, per_row[kind], response, of_left_side) if kind in per_row else None
    if loss != Normal.loss:
        return BY_LOSS[loss](weights)
    if weights is None:
        return EQUAL_SCATTER
    if "sigma_x" in per_row:
        return ErrorsInX(weights, per_row["sigma_x"])
    return StatedSigma(weights) if kind == "sigma" else Normal(weights)


def noise_state(noise: Noise, left: Node | None, tree: Callable[[Node | None], Any]) -> dict[str, Any]:
    """As a saved fit holds it. `tree` writes an expression."""
    weights, sigma_x = noise.weights, noise.sigma_x if isinstance(noise, ErrorsInX) else None
    carried = left and weights and weights.kind == "sigma" and not weights.of_left_side
    return {
        "weighting": weights and [weights.kind, tree(weights.expr), tree(sigma_x)],
        **({"sigma_of_response": True} if carried else {}),
        "loss": noise.loss,
        "huber_scale": noise.scale if isinstance(noise, Huber) else None,
    }


def noise_from(state: Mapping[str, Any], left: Node | None, response: int, node: Callable[[Any], Node]) -> Noise:
    """The inverse of `noise_state`. Files that do not say otherwise have the sigma of the left side itself."""
    per_row = {}
    if state["weighting"] is not None:
        kind, stated, sigma_x = state["weighting"]
        per_row = {("sigma", "weights")[("sigma", "weights").index(kind)]: node(stated)}
        per_row |= {"sigma_x": node(sigma_x)} if sigma_x else {}
    of_left_side = left is not None and not state.get("sigma_of_response")
    noise = noise_of(per_row, state["loss"], response, of_left_side)
    return replace(noise, scale=float(state["huber_scale"])) if isinstance(noise, Huber) else noise
