"""The table of parameters, as the report of a fit, of a classifier and of many curves shows it."""

from collections.abc import Iterable

from slopewise.formatting import general, interval, p_value, plus_minus
from slopewise.inference.parameters import Parameter
from slopewise.report.document import Grid


def parameter_grid(
    parameters: Iterable[Parameter], name: str = "parameter", limits: str = "95% interval", p: str = "p-value"
) -> Grid:
    """The other arguments are headers. A column is not shown if it is NaN or empty for every parameter."""
    return Grid((name, "value ± standard error", "unit", limits, p), list(map(_cells, parameters)))


def _cells(row: Parameter) -> tuple[str, ...]:
    if row.status:
        estimate, limits = f"{general(row.value, 6)} ({row.status})", ""
    else:
        estimate, limits = plus_minus(row.value, row.stderr), interval(row.low, row.high, row.stderr)
    return row.name, estimate, row.unit, limits, p_value(row.p_value)
