"""Which noise model the options ask for, and how one is saved."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any, Literal

import numpy as np

from slopewise.errors import InputError
from slopewise.models.expression import Node
from slopewise.noise.base import Noise
from slopewise.noise.binomial import Binomial
from slopewise.noise.correlated import Covariance, Systematic
from slopewise.noise.counts import Poisson, StatedPoisson
from slopewise.noise.errors_in_x import ErrorsInX
from slopewise.noise.huber import Huber
from slopewise.noise.normal import EQUAL_SCATTER, Normal
from slopewise.noise.responses import ByResponse
from slopewise.noise.serial import Serial
from slopewise.noise.sigma import StatedSigma
from slopewise.noise.weights import RowWeights

KINDS: list[type[Noise]] = [Poisson, Binomial, Serial, Huber, Covariance, Systematic, ErrorsInX, StatedSigma, Normal]
"""The first that the options ask for is the one."""
_RECOGNISED: list[type[Noise]] = [StatedPoisson, ByResponse]
PER_ROW = ("sigma", "weights", "sigma_x", "systematic", "trials")
"""The options that give each row a value: a column, a number, an array or an expression."""
DEFAULTS = {"noise": "normal", "loss": "squares"}

_REMEDIES = {
    ("sigma", "weights"): "Give sigma for known uncertainties, weights for relative trust.",
    ("loss", "sigma"): "The Huber loss estimates the scatter that sigma states. Give weights of 1/sigma^2 instead.",
    ("covariance", "sigma"): "Its diagonal holds the squares of the sigmas. Give one of them.",
    ("sigma_x", "sigma"): "The fit weighs errors in x against errors in y. Give both.",
    ("systematic", "sigma"): "It is added to the rows' own errors. Give both.",
}


def kind_of(options: Mapping[str, Any]) -> type[Noise]:
    """`options` holds those that were given and are not at their default."""
    for option, default in DEFAULTS.items():
        values = [*dict.fromkeys([default, *(kind.asked_by[1] for kind in KINDS if kind.asked_by[0] == option)])]
        if not isinstance(value := options.get(option, default), str) or value not in values:
            raise InputError(f"There is no {option} {value!r}. Choose {' or '.join(map(repr, values))}.")
    kind = next((kind for kind in KINDS if _is_asked(kind, options)), Normal)
    own, name = kind.asked_by[0], _named(kind.asked_by[0], options)
    for other in options:
        if other != own and other not in kind.takes:
            _refuse(name, own, other, options, kind.takes)
    for other in set(kind.needs) - set(options):
        raise InputError(f"{name} needs {other}. {_REMEDIES[own, other]}")
    return kind


def _is_asked(kind: type[Noise], options: Mapping[str, Any]) -> bool:
    option, value = kind.asked_by
    return option in options and (value is None or options[option] == value)


def _named(option: str, options: Mapping[str, Any]) -> str:
    return f"{option}={options[option]!r}" if option in DEFAULTS and option in options else option


def _refuse(name: str, own: str, other: str, options: Mapping[str, Any], takes: Collection[str]) -> None:
    owners = [kind.asked_by for kind in KINDS if other in kind.takes]
    if len(owners) == 1:
        raise InputError(f"{other} goes with {owners[0][0]}={owners[0][1]!r}. Give that too, or leave {other} out.")
    remedy = _REMEDIES.get((own, other), "Leave one of them out.")
    clashing = " and ".join(_named(option, options) for option in options if option != own and option not in takes)
    raise InputError(f"{name} cannot be combined with {clashing}. {remedy}")


def noise_of(kind: type[Noise], per_row: Mapping[str, Node], response: int, **more: Any) -> Noise:
    """`per_row` holds the expression of each option that was given, and `response` is that column's index."""
    if kind is Normal and not per_row:
        return EQUAL_SCATTER
    stated: Literal["sigma", "weights"] = "sigma" if "sigma" in per_row else "weights"
    weights = RowWeights(stated, per_row[stated], response) if stated in per_row else None
    return kind(weights, **{option: node for option, node in per_row.items() if option != stated}, **more)


def _own_fields(kind: type[Noise], types: Collection[str] = ("Node", "int", "float")) -> list[tuple[str, str]]:
    named = ((field.name, str(getattr(field.type, "__name__", field.type))) for field in fields(kind))
    return [(name, type_) for name, type_ in named if type_ in types]


def noise_state(noise: Noise, tree: Callable[[Node | None], Any]) -> dict[str, Any]:
    """As a saved fit holds it. `tree` writes an expression."""
    weights = noise.weights
    own = {name: getattr(noise, name) for name, _ in _own_fields(type(noise))}
    return {
        "kind": noise.name,
        "weights": weights and [weights.kind, tree(weights.expr), weights.of_left_side],
        **{name: tree(value) if isinstance(value, Node) else value for name, value in own.items()},
    }


def noise_from(state: Mapping[str, Any], response: int, node: Callable[[Any], Node], matrix: Any = None) -> Noise:
    """The inverse of `noise_state`, with what `Noise.matrix` gave, if that was saved."""
    kind, weights = {kind.name: kind for kind in (*KINDS, *_RECOGNISED)}[state["kind"]], None
    if state["weights"] is not None:
        stated, expr, of_left_side = state["weights"]
        weights = RowWeights(
            ("sigma", "weights")[("sigma", "weights").index(stated)], node(expr), response, bool(of_left_side)
        )
    read: dict[str, Callable[[Any], Any]] = {"Node": node, "int": int, "float": float}
    own = {name: read[type_](state[name]) for name, type_ in _own_fields(kind)}
    return kind(weights, **own, **({} if matrix is None else {"correlation": np.asarray(matrix)}))


def noise_of_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """As `noise_state`. Files that do not say otherwise have the sigma of the left side itself."""
    stated, expr, sigma_x = state["weighting"] or (None, None, None)
    kind = Huber if state["loss"] == "huber" else ErrorsInX if sigma_x else StatedSigma if stated == "sigma" else Normal
    weights = stated and [stated, expr, state["left"] is not None and not state.get("sigma_of_response")]
    return {"kind": kind.name, "weights": weights, "scale": state["huber_scale"], "sigma_x": sigma_x}
