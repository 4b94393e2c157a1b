"""Ready a Python function for a verb: its x as `curve_fit` takes it, and its trial on the data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.columns import matrix_names
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.problem import Problem

_GROUPS_TRIED = 8  # a function that fails on so many is broken


def as_columns(x: Any, y: Any, for_function: bool) -> dict[str, Any] | None:
    """Several x by name, if they came as one array each: `(u, v)`, or an array of shape (2, n)."""
    if not isinstance(x, list | tuple | np.ndarray) or getattr(x, "ndim", 2) != 2 or not len(x) or np.ndim(x[0]) != 1:
        return None
    if isinstance(y, str) or not hasattr(y, "__len__"):
        across = for_function and len(x) < len(x[0])
    else:
        across = len(x[0]) == len(y) and (len(x) != len(y) or (for_function and isinstance(x, tuple)))
    return dict(zip(matrix_names(len(x)), x, strict=True)) if across else None


def tried(problem: Problem, keys: Sequence[str]) -> Problem:
    """The problem with its function's trace checked or, if it can only be called, with its traits."""
    from slopewise.solve.functions.traits import examined, with_checked_trace

    data = problem.data
    problem = with_checked_trace(problem, data.first_complete() if keys else data.sample)
    if problem.model.has_formula:
        return problem
    if keys:
        return _tried_on_groups(problem, keys)
    some_unused = not data.is_sampled and not data.summary.all_used
    return examined(problem, data, data.unfiltered() if some_unused else None)


def _tried_on_groups(problem: Problem, keys: Sequence[str]) -> Problem:
    """Tried on the longest group that it can take. Groups that are streamed each try it for themselves."""
    from slopewise.data.groups import Grouped
    from slopewise.models.frame import Frame, Frames
    from slopewise.solve.functions.traits import examined, frame_of, with_frame

    grouped = Grouped.of(problem.data, keys)
    if grouped is None:
        return problem

    def group(index: int) -> tuple[Rows, Block]:
        return grouped.rows_of(index), grouped.unfiltered(index)

    def frames() -> Iterator[tuple[Frame, Any]]:
        for index in range(len(grouped.sizes)):
            with suppress(InputError):  # the group's own fit will say what is wrong with it
                data, raw = group(index)
                if data.sample.n:
                    yield frame_of(data, raw), data.sample.y

    for index in np.argsort(-grouped.sizes, kind="stable")[:_GROUPS_TRIED].tolist():
        with suppress(InputError):
            found = examined(problem, *group(index))
            return found if found.model.traits.row_wise else with_frame(found, Frames(frames()))
    return problem
