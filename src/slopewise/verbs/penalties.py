"""The options `ridge` and `lasso`, and what they cannot be combined with."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from slopewise.columns import number_or_text
from slopewise.errors import InputError
from slopewise.models.catalogue import takes_penalty
from slopewise.noise.base import Noise
from slopewise.noise.kinds import DEFAULTS, PER_ROW
from slopewise.penalty import KINDS, Kind, Penalty

_CONFLICTING = (*DEFAULTS, *(name for name in PER_ROW if name != "weights"), "covariance", "fixed", "bounds")


def penalty_of(options: Mapping[str, Any]) -> Penalty | None:
    """From the fields of a spec. A strength of 0 is no penalty."""
    asked = [Penalty(kind, _strength(kind, options[kind])) for kind in KINDS if options[kind] is not None]
    asked = [penalty for penalty in asked if penalty.strength != 0]
    if not asked:
        return None
    if len(asked) > 1:
        raise InputError("ridge cannot be combined with lasso. Give ridge to shrink, or lasso to drop columns too.")
    kind = asked[0].kind
    if not takes_penalty(options["model"]):
        raise InputError(f"{kind} is for the models linear, line and poly2 to poly20. Choose one, or leave {kind} out.")
    for name in _CONFLICTING:
        if _is_given(name, options[name]):
            shown = f"{name}={options[name]!r}" if name in DEFAULTS else name
            remedy = "Give weights of 1/sigma^2 instead." if name == "sigma" else "Leave one of them out."
            raise InputError(f"{kind} cannot be combined with {shown}. {remedy}")
    return asked[0]


def refuse_elsewhere(reading: Mapping[str, Any]) -> None:
    """A verb that does not name a penalty gets it among the options for reading."""
    for kind in KINDS:
        if kind in reading:
            raise InputError(
                f"{kind} is an option of fit alone, not of fit_each (--by) or compare. Fit each curve or model by "
                "itself, and compare their cross-validated errors."
            )


def check_weights(penalty: Penalty | None, noise: Noise) -> None:
    if penalty and noise.reweights:
        raise InputError(
            f"{penalty.kind} cannot be combined with weights that follow the fitted value. Give a column of weights."
        )


def _is_given(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return value != DEFAULTS.get(name)
    return bool(value) if isinstance(value, Mapping) else value is not None


def _strength(kind: Kind, given: Any) -> float | None:
    if isinstance(given, str) and given.strip().lower() == "auto":
        return None
    value = number_or_text(given) if isinstance(given, str) else given
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{kind} is {given!r:.40}. Give a finite number of 0 or more, or 'auto' to cross-validate it.")
    return float(value)
