"""A ridge or lasso penalty, as it was asked for and as it was applied: plain values."""

from typing import Literal, NamedTuple

Kind = Literal["ridge", "lasso"]
Chooser = Literal["user", "cross-validation"]
KINDS: tuple[Kind, ...] = ("ridge", "lasso")


class Penalty(NamedTuple):
    kind: Kind
    strength: float | None
    """scikit-learn's alpha, on standardised columns. None leaves it to cross-validation."""

    @property
    def chosen_by(self) -> Chooser:
        return "cross-validation" if self.strength is None else "user"


class Shrinkage(NamedTuple):
    """What a penalty did to a fit."""

    kind: Kind
    strength: float
    chosen_by: Chooser
    effective_parameters: float
    """The trace of the hat matrix, intercept included. For the lasso, that counts the coefficients that are left."""
    cross_validated_error: float
    """The root mean square miss on rows that were held out, for a row of weight 1."""
    dropped: tuple[str, ...]
    """The coefficients that are exactly zero."""
