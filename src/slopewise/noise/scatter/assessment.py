"""What the residuals of one fit showed, and the errors that follow: plain values."""

from typing import Literal, NamedTuple

from slopewise.columns import Array
from slopewise.noise.reading import VarianceCurve

Kind = Literal["textbook", "uneven", "serial", "overdispersed"]


class Correction(NamedTuple):
    kind: Kind
    factor: Array
    """The textbook's covariance factor is multiplied by this, from the right."""
    dof: float
    variance: VarianceCurve


class Assessment(NamedTuple):
    uneven: VarianceCurve | None = None
    """If the rows' stated variance was rejected."""
    serial: bool = False
    between_groups: float = 1.0
    """The largest scatter of a group over the least."""
    unordered: bool = False
    """Whether there were too many rows to sort, so that serial scatter was not judged."""
    correction: Correction | None = None
    """If all that matters, and the fit may take it."""
