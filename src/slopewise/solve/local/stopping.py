"""When Gauss-Newton has converged, for one fit or for a batch.

Near a minimum each step is a fixed share, the rate, of the one before. So the error that is left after a step is about
the rate times that step. The residual sum is no guide: it is flat to rounding once half of the digits are right.
"""

from typing import Any, NamedTuple


class StopRule(NamedTuple):
    last_step: float
    """The covariance is taken one step before the end, so that step must be this small."""
    error_left: float

    def is_met(self, step_norm: Any, rounding: Any, relative_step: Any, rate: Any) -> Any:
        """`step_norm` is how far the step moves the fitted values, and `rounding` how far rounding alone does."""
        small_enough = (relative_step <= self.last_step) & (relative_step * rate <= self.error_left)
        return (step_norm <= rounding) | small_enough


TO_THE_LAST_DIGITS = StopRule(last_step=1e-7, error_left=2e-12)
"""For one fit. A step is relative to each parameter's size."""
WELL_WITHIN_THE_ERRORS = StopRule(last_step=1e-3, error_left=1e-5)
"""For a table of many. A step is in standard errors."""
