"""How well a fit predicts rows that it has not seen."""

from typing import NamedTuple

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.data.block import Block, row_numbers
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.inference import new_rows, prediction
from slopewise.models.curve import stack
from slopewise.models.tape import Tape
from slopewise.solution import Solution


class Score(NamedTuple):
    value: float
    n: int
    """The rows that lack no value."""


@np.errstate(all="ignore")
def r_squared(solution: Solution, table: Table) -> Score:
    """Unweighted, about the new rows' own mean, and on the scale of a left side."""
    layout, response = solution.layout, new_rows.response(solution)
    needed = new_rows.beyond_x(layout, [response])
    names = {place: new_rows.counterpart(table, column) for place, column in needed.items()}
    x, piece = new_rows.with_inputs(layout, table, list(names.values()))
    read = {place: new_rows.numbers(layout, needed[place], piece, name) for place, name in names.items()}
    complete = ~np.isnan([*x, *read.values()]).any(axis=0)
    n = int(complete.sum())
    read = {place: values[complete] for place, values in (dict(enumerate(x)) | read).items()}
    columns = [read.get(place, np.zeros(n)) for place in range(len(layout.columns))]
    measured = stack(Tape((), [response])(columns), (n,))[0]
    if n < 2 or (measured == measured[0]).all():
        raise InputError("R² needs complete rows with at least two different values of y. Score more rows.")
    misses = measured - prediction.values(solution, columns[: len(layout.x)], n)
    if not (finite := np.isfinite(misses)).all():
        rows = Block([], misses, row_numbers(piece.rows)[complete], places=table.places)
        raise InputError(
            f"The model has no value in {rows.row_name(int(finite.argmin()))} of the rows to score. "
            "Correct that row, or remove it."
        )
    return Score(1 - float(lengths(misses) / lengths(measured - measured.mean())) ** 2, n)
