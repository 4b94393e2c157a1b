"""A fitted model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.data.layout import Layout
from slopewise.data.pairing import check_pairing
from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.inference import alternatives, calibration, equation
from slopewise.inference import diagnostics as diagnostics
from slopewise.inference import prediction as evaluation
from slopewise.inference import warnings as warnings
from slopewise.inference.distributions import NewReading, quantile, two_sided_p
from slopewise.inference.profile import profile_intervals
from slopewise.problem import Estimates, Problem, step_limit
from slopewise.report.document import Chart, Document
from slopewise.results import fit_chart, fit_report
from slopewise.results.result import Estimate, Note, Result, data_notes, frozen, input_files
from slopewise.solve.algebra.factor import lengths
from slopewise.solve.residuals import refuse_if_changed, response_totals

if TYPE_CHECKING:
    from slopewise.report.book import Book

FORMAT = 1


class Answers(NamedTuple):
    """What was asked of a fit, to be shown with it."""

    predictions: Sequence[tuple[Any, Estimate]] = ()
    inversions: Sequence[tuple[float, Estimate]] = ()
    derived: Sequence[tuple[str, Estimate]] = ()
    profile: dict[str, tuple[float, float]] | None = None

    @property
    def notes(self) -> tuple[Note, ...]:
        asked = (*self.predictions, *self.inversions, *self.derived)
        return tuple(note for _, estimate in asked for note in estimate.notes)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A model's parameters with their uncertainties. Print it for the report."""

    problem: Problem
    estimates: Estimates
    answers: Answers = Answers()  # noqa: RUF009
    witness: Array | None = None

    @classmethod
    def of(cls, problem: Problem, estimates: Estimates) -> Fit:
        """The result of a solve. What needs every row is worked out now, unless the fit keeps every row."""
        if estimates.model is not None:
            problem = replace(problem, model=estimates.model)
        elif not problem.model.traits.row_wise:  # one curve of a shared fit
            from slopewise.solve.functions.traits import of_one_group

            problem = of_one_group(problem)
            estimates = estimates._replace(shape=problem.free.curve)
        if estimates.totals is None and estimates.data.whole is None:
            estimates = estimates._replace(totals=response_totals(estimates.data))
        return cls(problem, estimates, witness=evaluation.witness(problem, estimates))

    @property
    def model(self) -> str:
        return self.problem.model.name

    @property
    def origin(self) -> float:
        """The x about which an exponential is written."""
        return self.problem.model.origin

    @property
    def params(self) -> dict[str, float]:
        known = {**self.problem.fixed, **self.estimates.at_bound, **self.estimates.values}
        return {name: known[name] for name in self.problem.model.params}

    @property
    def stderr(self) -> dict[str, float]:
        """0 for a fixed parameter, infinity for an undetermined one, NaN where there is no estimate."""
        estimates = self.estimates
        errors = dict.fromkeys(self.problem.model.params, 0.0) | dict.fromkeys(estimates.at_bound, math.nan)
        errors.update(zip(estimates.values, (lengths(estimates.param_root) * self.error_scale).tolist(), strict=True))
        return errors | dict.fromkeys(estimates.undetermined, math.inf)

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix, in the order of `params`."""
        place = {name: i for i, name in enumerate(self.problem.model.params)}
        root = np.zeros((len(place), self.estimates.rank))
        root[[place[name] for name in self.estimates.values]] = self.estimates.param_root * self.error_scale
        with np.errstate(over="ignore"):  # the variance of a parameter above 1e154 has no float
            cov = root @ root.T
        for name in (*self.estimates.undetermined, *self.estimates.at_bound):
            cov[place[name]] = cov[:, place[name]] = math.nan
            cov[place[name], place[name]] = math.inf if name in self.estimates.undetermined else math.nan
        return frozen(cov)

    @property
    def p_values(self) -> dict[str, float]:
        """For each parameter being zero; NaN where that cannot be tested."""
        params, dof = self.params, self.error_dof
        return {k: two_sided_p(params[k] / s, dof) if 0 < s < math.inf else math.nan for k, s in self.stderr.items()}

    @property
    def units(self) -> dict[str, str]:
        """Of the parameters whose unit follows from the columns' units."""
        return dict(self._units)

    @cached_property
    def equation(self) -> str:
        """In the columns' own names, with enough digits to be typed back in."""
        return equation.as_text(self)

    @property
    def n(self) -> int:
        return self.data.summary.n

    @property
    def dof(self) -> int:
        return self.n - self.estimates.rank

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares: chi-square under `sigma`."""
        return self.estimates.norm * self.estimates.norm

    @property
    def scatter(self) -> float:
        """The residual standard deviation, for a row of weight 1."""
        return self.estimates.norm / math.sqrt(self.dof) if self.dof > 0 else math.nan

    @property
    def r_squared(self) -> float:
        """About the mean, whether or not the model has an intercept."""
        return self._explained(0)

    @property
    def r_squared_uncentered(self) -> float:
        """About zero, as spreadsheets give it for a line through the origin."""
        return self._explained(1)

    @cached_property
    def residuals(self) -> Array:
        """Measured minus fitted, for each row used. Of many rows this reads the source again."""
        evaluation.refuse_if_rewritten(self)
        refuse_if_changed(self.estimates)
        return frozen(np.concatenate([self.estimates.residuals(block) for block in self.data.blocks()]))

    @property
    def alternatives(self) -> dict[str, dict[str, float]]:
        """What other customary methods give."""
        return {name: dict(values) for name, values in self._alternatives.items()}

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The notes that make part of the answer meaningless."""
        return warnings.of(self)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self.warnings, *data_notes(self.data), *self.diagnostics.notes, *self.answers.notes)

    def predict(self, x: Any) -> Any:
        """The fitted value at one x or many: numbers, dates, rows of several inputs, or a table."""
        columns, n, one = evaluation.inputs(self, x)
        values = evaluation.values(self, columns, n)
        return float(values[0]) if one else values

    @np.errstate(all="ignore")
    def band(
        self, x: Any, kind: str = "confidence", level: float = 0.95, *, sigma: Any = None, weight: Any = None
    ) -> tuple[Any, Any]:
        """Where the true curve lies (`confidence`), or a new reading will (`prediction`).

        In a weighted fit, `sigma` or `weight` says how good the new reading is.
        """
        if kind not in ("confidence", "prediction"):
            raise InputError(f"There is no band {kind!r}. Choose 'confidence' or 'prediction'.")
        if kind == "confidence" and (sigma is not None or weight is not None):
            raise InputError("sigma and weight describe a new reading. Give them with kind='prediction'.")
        check_pairing({"x": x, "sigma": sigma, "weight": weight})
        columns, n, one = evaluation.inputs(self, x)
        values, errors = self.errors_at(columns, n, NewReading(sigma, weight) if kind == "prediction" else None)
        reach = evaluation.half_width(level, self.error_dof, errors)
        low, high = values - reach, values + reach
        return (float(low[0]), float(high[0])) if one else (low, high)

    def intervals(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[float, float]]:
        """`wald` is symmetric. `profile` follows the residual sum, and is infinite where the data set no limit.

        The position of a step always has the interval that a scan of it gives.
        """
        if method not in ("wald", "profile"):
            raise InputError(f"There is no interval method {method!r}. Choose 'wald' or 'profile'.")
        q, params = quantile(level, self.error_dof), self.params
        wald = {
            name: (-s, s)
            if s == math.inf
            else (params[name] - q * s, params[name] + q * s)
            if s
            else (params[name],) * 2
            for name, s in self.stderr.items()
        }
        for name, step in self.estimates.steps.items():
            wald[name] = step.interval(step_limit(level, max(self.error_dof, 1)))
        if method == "wald":
            return wald
        return wald | profile_intervals(self.problem, self.estimates, q * self.error_scale)

    def invert(self, y: float, level: float = 0.95, *, sigma: Any = None, weight: Any = None) -> Estimate:
        """The x at which the curve gives `y`. The interval is where the prediction band crosses y."""
        return calibration.invert(self, y, level, NewReading(sigma, weight))

    def derive(self, expression: str, level: float = 0.95) -> Estimate:
        """A function of the parameters, such as `log(2)/k`, with their covariance carried through."""
        return calibration.derive(self, expression, level)

    def asked(
        self,
        *,
        predict: Any = (),
        invert: Iterable[float] | float = (),
        derive: Iterable[str] | str = (),
        profile: bool | None = False,
        sigma: Any = None,
        weight: Any = None,
    ) -> Fit:
        """This fit, with answers in its report and exports. `profile=None` profiles where that is quick and matters."""
        points = _several(predict)
        if len(self.layout.x) > 1 and len(points) == len(self.layout.x) and all(map(_is_one, points)):
            points = points if isinstance(points[0], Mapping) else [predict]  # one value for each input
        answers = Answers(
            [(x, calibration.prediction(self, x, NewReading(sigma, weight))) for x in points],
            [(y, self.invert(y, sigma=sigma, weight=weight)) for y in _several(invert)],
            [(text, self.derive(text)) for text in _several(derive)],
            self.intervals(method="profile")
            if profile
            else None
            if profile is False
            else fit_report.telling_profile(self),
        )
        return replace(self, answers=answers)

    def to_dict(self) -> dict[str, Any]:
        from slopewise.results.saved.state import with_state

        return with_state(self, {"format": FORMAT, "kind": "fit", **fit_report.summary(self)})

    def saved(self) -> dict[str, Any]:
        from slopewise.results.saved.state import with_rows

        return with_rows(self)

    def book(self) -> Book:
        from slopewise.results.fit_book import book

        return book(self)

    def report(self) -> Document:
        return fit_report.document(self)

    def chart(self) -> Chart:
        return fit_chart.chart(self)

    @property
    def inputs(self) -> Sequence[Path]:
        return input_files(self.data)

    @property
    def data(self) -> Rows:
        return self.estimates.data

    @property
    def has_rows(self) -> bool:
        """False only for a fit that was loaded from a file without them."""
        return True

    @property
    def layout(self) -> Layout:
        return self.data.layout

    @property
    def error_scale(self) -> float:
        """The scatter that standard errors assume."""
        if self.problem.absolute:
            return 1.0
        return self.estimates.scatter[0] if self.estimates.scatter else self.scatter

    @property
    def error_dof(self) -> float:
        """The degrees of freedom of that scatter: infinite when it is stated."""
        return math.inf if self.problem.absolute else self.estimates.scatter[1] if self.estimates.scatter else self.dof

    @cached_property
    def diagnostics(self) -> diagnostics.Diagnostics:
        evaluation.refuse_if_rewritten(self)
        return diagnostics.diagnose(self)

    def values_at(self, x: Columns, n: int) -> Array:
        """The curve to draw or tabulate."""
        return evaluation.drawn_values(self, x, n)

    def errors_at(self, x: Columns, n: int, reading: NewReading | None = None) -> tuple[Array, Array]:
        """Fitted values, and the standard error of each or of a new reading there."""
        values = evaluation.values(self, x, n)
        errors = evaluation.errors(self, x, values)
        return values, errors if reading is None else np.hypot(errors, reading.noise(self, x, values))

    @cached_property
    def shape_null(self) -> Array | None:
        return evaluation.shape_null(self.estimates)

    @cached_property
    def _units(self) -> dict[str, str]:
        return equation.units_of(self.problem)

    @cached_property
    def _alternatives(self) -> dict[str, dict[str, float]]:
        return alternatives.of(self)

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The weighted norms of the response about its mean and about zero."""
        return self.estimates.totals or response_totals(self.data)

    def _explained(self, about: int) -> float:
        total = self.totals[about]
        return 1 - (self.estimates.norm / total) ** 2 if total > 0 else math.nan


def _is_one(asked: Any) -> bool:
    return isinstance(asked, str | Mapping) or not isinstance(asked, Iterable) or getattr(asked, "ndim", 1) == 0


def _several(asked: Any) -> list[Any]:
    if asked is None:
        return []
    return [asked.item() if isinstance(asked, np.ndarray) else asked] if _is_one(asked) else list(asked)
