"""A fit of several responses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from slopewise.columns import Array, Column, listed, matches, split_unit
from slopewise.data.layout import Layout
from slopewise.data.opening import as_table
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.inference import responses
from slopewise.inference.findings import Answers, Findings
from slopewise.inference.new_rows import naming_file
from slopewise.notes import Estimate, Note
from slopewise.report.book import Book
from slopewise.report.document import Chart, Document
from slopewise.report.style import PLAIN, Style
from slopewise.responses import JointSolution, OneResponse
from slopewise.results import joint_book, joint_chart, joint_report
from slopewise.results.fit import Fit, several
from slopewise.solution import Solution

T = TypeVar("T")

_OF_ONE_CURVE = ("invert", "replicates", "unknowns", "by", "limits", "blank_sigma")


class ByName(dict[str, T]):
    """By each response's name in the equations. Its column's whole header will do too."""

    def __missing__(self, header: str) -> T:
        if not isinstance(header, str) or (bare := split_unit(header)[0]) == header:
            raise KeyError(header)
        return self[bare]


class Response(NamedTuple):
    n: int
    dof: float
    """Its rows, less its share of the parameters."""
    rss: float
    r_squared: float
    scatter: float


def fit_of(solution: Solution, recorded: Findings | None = None) -> Fit:
    if isinstance(solution, JointSolution):
        return JointFit(solution, recorded=recorded)
    return Fit(solution, recorded=recorded)


@dataclass(frozen=True, repr=False, eq=False)
class JointFit(Fit):
    """What belongs to one response comes as a dict by response. `n` counts the readings of all."""

    solution: JointSolution

    @cached_property
    def findings(self) -> Findings:
        return self.recorded or responses.findings(self.solution)

    @property
    def layout(self) -> Layout:
        return self.solution.layout.visible

    @cached_property
    def equation(self) -> str:
        return self.findings.equation

    @property
    def responses(self) -> dict[str, Response]:
        each = zip(self.solution.names, self.solution.components, strict=True)
        return ByName({name: Response(c.n, c.dof, c.residual_norm**2, c.r_squared, c.scatter) for name, c in each})

    @property
    def rss(self) -> float:
        """The sum of the responses' own."""
        return sum(each.rss for each in self.responses.values())

    @property
    def deviance(self) -> float:
        """What was minimised: the sum of n ln RSS, unless the scatter is known."""
        if self.solution.noise.dispersion_known:
            return self.solution.deviance
        return sum(each.n * math.log(each.rss) if each.rss else -math.inf for each in self.responses.values())

    @property
    def scatter(self) -> float:
        """Pooled, which means little unless the responses share a unit. `responses` has each one's own."""
        return math.sqrt(self.rss / self.dof) if self.dof > 0 else math.nan

    @cached_property
    def residuals(self) -> dict[str, Array]:  # type: ignore[override]
        return self._each(lambda part: Fit(part).residuals)

    @property
    def notes(self) -> tuple[Note, ...]:
        asked = self.answers.by_response
        return (*super().notes, *(responses.about(name, note) for name in asked for note in asked[name].notes))

    def predict(self, x: Any) -> dict[str, Any]:
        return self._each(lambda part: Fit(part).predict(self._own(part, x)))

    def band(  # type: ignore[override]
        self,
        x: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        sigma: Any = None,
        weight: Any = None,
        trials: Any = None,
    ) -> dict[str, tuple[Any, Any]]:
        """`sigma`, `weight` and `trials` may be dicts by response."""

        def band(part: OneResponse) -> tuple[Any, Any]:
            reading = self._reading(part, sigma=sigma, weight=weight, trials=trials)
            return Fit(part.for_readings if kind == "prediction" else part).band(
                self._own(part, x), kind, level, **reading
            )

        return self._each(band)

    def invert(
        self,
        y: float,
        level: float = 0.95,
        *,
        replicates: int = 1,
        sigma: Any = None,
        weight: Any = None,
        response: str | None = None,
    ) -> Estimate:
        """`y` is a reading of the `response`."""
        if response is None:
            names = self.solution.names
            raise InputError(f"invert needs to know which of several responses was read. Give response={names[0]!r}.")
        column = self._column("response", response)
        part = next(part for part in self.solution.parts.values() if part.layout.y == column)
        return Fit(part.for_readings).invert(y, level, replicates=replicates, sigma=sigma, weight=weight)

    def unknowns(self, *_args: Any, **_options: Any) -> NoReturn:
        _refuse("unknowns")

    def detection_limits(self, **_options: Any) -> NoReturn:
        _refuse("detection_limits")

    def score(self, data: Any, **reading: Any) -> dict[str, float]:  # type: ignore[override]
        with naming_file(data):
            table = self._opened(data, **reading)
        return self._each(lambda part: Fit(part).score(table))

    def _opened(self, data: Any, **reading: Any) -> Table:
        return as_table(data, [column.name for column in (*self.layout.x, *self.layout.responses)], **reading)

    def asked(
        self, *, predict: Any = (), sigma: Any = None, weight: Any = None, score: Any = None, **asked: Any
    ) -> Fit:
        for option in _OF_ONE_CURVE:
            if any(each is not False for each in several(asked.get(option))):
                _refuse(option)
        points, count = several(predict), len(self.layout.x)
        if count > 1 and len(points) == count and all(len(several(each)) == 1 for each in points):
            points = points if isinstance(points[0], Mapping) else [predict]  # one value for each input

        def answers(part: OneResponse) -> Answers:
            own, reading = [self._own(part, x) for x in points], self._reading(part, sigma=sigma, weight=weight)
            return Fit(part.for_readings).asked(predict=own, score=score, **reading).answers

        each = self._each(answers)
        first = next(iter(each.values()))
        return replace(self, answers=super().asked(**asked).answers._replace(by_response=each, files=first.files))

    def to_dict(self) -> dict[str, Any]:
        from slopewise.results.saved.responses import with_responses

        summary = {"rss": self.rss, "deviance": self.deviance, "scatter": self.scatter}
        each = {name: response._asdict() for name, response in self.responses.items()}
        return with_responses(super().to_dict(), self.solution, self.answers, summary | {"responses": each})

    def book(self, style: Style = PLAIN) -> Book:
        return joint_book.book(self.solution, self.limits, self.chart(style))

    def report(self) -> Document:
        return joint_report.document(self.solution, self.findings, self.answers, self.limits, self.notes)

    def chart(self, style: Style = PLAIN) -> Chart:
        return joint_chart.chart(self.solution, self.equation, style)

    def _each(self, answer: Callable[[OneResponse], T]) -> dict[str, T]:
        return ByName({name: answer(part) for name, part in self.solution.parts.items()})

    def _own(self, part: OneResponse, x: Any) -> Any:
        """Of new values of all the inputs, those that one response reads."""
        if len(part.inputs) == len(self.layout.x) or not _is_by_position(x):
            return x
        rows = np.array(x, dtype=object) if self.layout.codings else np.asarray(x)
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(self.layout.x):
            names = [column.name for column in self.layout.x]
            raise InputError(f"The model reads {listed(names)}. Give {len(names)} values for each row.")
        return rows[..., part.inputs if len(part.inputs) > 1 else part.inputs[0]].tolist()

    def _reading(self, part: OneResponse, **stated: Any) -> dict[str, Any]:
        own = dict(stated)
        for option, value in stated.items():
            if isinstance(value, Mapping):
                own[option] = {self._column(option, name): each for name, each in value.items()}.get(part.layout.y)
        return own

    def _column(self, option: str, name: str) -> Column:
        if not (found := matches(self.layout.responses, str(name))):
            raise InputError(f"{option} names {name!r}, but the model fits {listed(self.solution.names)}.")
        return found[0]


def _is_by_position(x: Any) -> bool:
    return isinstance(x, list | tuple | np.ndarray | Real)


def _refuse(option: str) -> NoReturn:
    raise InputError(
        f"{option} cannot be combined with several responses. Fit that response alone or, to read one x off its "
        "curve in Python, use invert with response=."
    )
