"""The notes that make part of an answer meaningless."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from slopewise.report.numbers import general
from slopewise.results.result import Note
from slopewise.table import closest, listed

if TYPE_CHECKING:
    from slopewise.results.fit import Fit


def of(fit: Fit) -> tuple[Note, ...]:
    solution, notes = fit.solution, []
    if solution.undetermined:
        notes.append(Note("undetermined", _undetermined(fit)))
    for name, value in solution.at_bound.items():
        message = (
            f"{name} is held at its bound {general(value, 10)} and would go past it, so it has no error estimate and "
            "the other errors treat it as fixed; widen the bound or check the model."
        )
        notes.append(Note("at_bound", message))
    for rival in solution.rivals:
        values = ", ".join(f"{name} = {general(value)}" for name, value in rival.values.items())
        message = (
            f"A different solution fits about as well ({values}; residual sum {general(rival.norm * rival.norm)} "
            f"against {general(fit.rss)}); choose between them with start or bounds, or measure more points."
        )
        notes.append(Note("rival_solution", message))
    return tuple(notes)


def _undetermined(fit: Fit) -> str:
    names = fit.solution.undetermined
    if fit.model == "linear":
        remedy = "leave out a column that is constant or follows from the others"
    else:
        remedy = f"fix {'it' if len(names) == 1 else 'one of them'}, simplify the model, or measure over a wider range"
    what = "determine" if len(names) == 1 else "separate"
    return (
        f"The data cannot {what} {listed(names, quote=False)}: other values fit equally well, though the fitted curve "
        f"holds; {remedy}.{typos(fit, names)}"
    )


def typos(fit: Fit, names: Sequence[str]) -> str:
    """A question for each of these parameters of a formula whose name is close to that of an unused column."""
    table, typed = fit.data.source.table, not fit.problem.model.named and fit.model != "linear"
    spare = [column for column in table.columns if column not in fit.layout.columns] if table and typed else []
    near = {name: closest(name, spare) for name in names if len(name) > 2}
    return "".join(f" Is {name} meant to be the column {close!r}?" for name, close in near.items() if close)
