"""A fitted model: one value, whether it is fresh, unpickled or loaded from a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.layout import Layout
from slopewise.data.opening import as_table
from slopewise.data.pairing import check_pairing
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.inference import (
    calibration,
    derived,
    detection,
    equation,
    lack_of_fit,
    parameters,
    peaks,
    prediction,
    readings,
    stated_values,
    warnings,
)
from slopewise.inference.calibration import Calibration
from slopewise.inference.detection import DetectionLimits
from slopewise.inference.findings import Answers, Findings
from slopewise.inference.new_rows import naming_file
from slopewise.inference.score import r_squared
from slopewise.inference.unknowns import table as table_of_unknowns
from slopewise.noise.reading import NewReading
from slopewise.noise.residuals import refuse_if_changed
from slopewise.notes import Estimate, Note, Test
from slopewise.penalty import Shrinkage
from slopewise.report.book import Book, with_table
from slopewise.report.document import Chart, Document
from slopewise.report.style import PLAIN, Style
from slopewise.results import fit_book, fit_chart, fit_report, parts
from slopewise.results.frames import frame_writers
from slopewise.results.result import Result, Writer, frozen
from slopewise.solution import Limits, Solution

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A model's parameters with their uncertainties. Print it for the report."""

    solution: Solution
    answers: Answers = Answers()  # noqa: RUF009
    recorded: Findings | None = None
    """As they were when the fit left its rows. Otherwise they are worked out when first needed."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the rows that the fit keeps, and no link to the others."""
        problem = replace(self.solution.problem, data=self.solution.data.detached())
        estimates = self.solution.estimates._replace(log_likelihood=self.solution.log_likelihood_if_known)
        solution = replace(self.solution, problem=problem, estimates=estimates, assessed=self.solution.assessment)
        return type(self), (solution, self.answers, self.findings)

    def __copy__(self) -> Fit:
        """It never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, _memo: Any) -> Fit:
        return self

    @cached_property
    def findings(self) -> Findings:
        return self.recorded or Findings.of(self.solution)

    @cached_property
    def limits(self) -> Limits:
        """The intervals that its report and exports show."""
        return self.answers.limits or parameters.limits(self.solution)

    @property
    def layout(self) -> Layout:
        """The columns that were fitted, and how their values became numbers."""
        return self.solution.layout

    @property
    def model(self) -> str:
        return self.solution.model.name

    @property
    def origin(self) -> float:
        """The x about which an exponential is written."""
        return self.solution.model.origin

    @property
    def params(self) -> dict[str, float]:
        return self.solution.params

    @property
    def stderr(self) -> dict[str, float]:
        """0 for a fixed parameter, infinity for an undetermined one, NaN where there is no estimate."""
        return self.solution.stderr

    @property
    def errors(self) -> str:
        """Which are quoted: `textbook`, or those corrected for `uneven`, `serial` or `overdispersed` scatter."""
        correction = self.solution.correction
        return correction.kind if correction else "textbook"

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix, in the order of `params`."""
        return frozen(self.solution.covariance())

    @property
    def p_values(self) -> dict[str, float]:
        """For each parameter being zero; NaN where that cannot be tested."""
        return parameters.p_values(self.solution)

    @property
    def units(self) -> dict[str, str]:
        """Of the parameters whose unit follows from the columns' units."""
        return equation.units_of(self.solution.problem)

    @cached_property
    def equation(self) -> str:
        """In the columns' own names, with enough digits to be typed back in."""
        return self.recorded.equation if self.recorded else equation.as_text(self.solution)

    @property
    def n(self) -> int:
        return self.solution.n

    @property
    def dof(self) -> int:
        return self.solution.dof

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares: chi-square under `sigma`."""
        return self.solution.rss

    @property
    def deviance(self) -> float:
        """Of counts: twice the log-likelihood that the fit lacks of a perfect one. Otherwise `rss`."""
        return self.solution.deviance

    @property
    def log_likelihood(self) -> float:
        """Of many weighted rows this reads the source again."""
        return self.solution.log_likelihood

    @property
    def rho(self) -> float | None:
        """With `noise="serial"`: the correlation of rows that are the median gap apart."""
        return self.solution.noise.rho

    @property
    def penalty(self) -> Shrinkage | None:
        """With `ridge` or `lasso`: its strength, how that was chosen, the cross-validated error, what dropped out."""
        return self.solution.estimates.shrinkage

    @property
    def ridge(self) -> float | None:
        """The strength that was given or chosen."""
        return self.penalty.strength if self.penalty and self.penalty.kind == "ridge" else None

    @property
    def lasso(self) -> float | None:
        """The strength that was given or chosen."""
        return self.penalty.strength if self.penalty and self.penalty.kind == "lasso" else None

    @property
    def scatter(self) -> float:
        """The residual standard deviation, for a row of weight 1."""
        return self.solution.scatter

    @property
    def r_squared(self) -> float:
        """About the mean, whether or not the model has an intercept."""
        return self.solution.r_squared()

    @property
    def r_squared_uncentered(self) -> float:
        """About zero, as spreadsheets give it for a line through the origin."""
        return self.solution.r_squared(centred=False)

    @cached_property
    def residuals(self) -> Array:
        """Measured minus fitted, for each row used. Of many rows this reads the source again."""
        estimates, data = self.solution.estimates, self.solution.data
        prediction.refuse_if_rewritten(self.solution)
        refuse_if_changed(estimates, data)
        return frozen(np.concatenate([estimates.residuals(block) for block in data.blocks()]))

    @property
    def alternatives(self) -> dict[str, dict[str, float]]:
        """What other customary methods give."""
        return {name: dict(values) for name, values in self.findings.alternatives.items()}

    @cached_property
    def lack_of_fit(self) -> Test | None:
        """The F test against pure error. None without replicates, or if the curve can pass through all their means."""
        return (self.recorded and self.recorded.lack_of_fit) or lack_of_fit.of(self.solution)

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The notes that make part of the answer meaningless. Unlike the others, they need no look at the rows."""
        if self.recorded:
            return tuple(note for note in self.recorded.notes if note.is_warning)
        return warnings.of(self.solution)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self.findings.notes, *self.answers.notes)

    def predict(self, x: Any) -> Any:
        """The fitted value at one x or many: numbers, dates, rows of several inputs, or a table."""
        columns, n, one = prediction.inputs(self.solution, x)
        values = prediction.values(self.solution, columns, n)
        return float(values[0]) if one else values

    @property
    def peaks(self) -> pl.DataFrame:
        """A row for each peak: `center`, `height`, `fwhm` and `area`, each with its `_stderr`."""
        return parts.peak_frame(self.solution)

    def components(self, x: Any) -> dict[str, Any]:
        """The values of each part of a sum, which add up to the prediction."""
        columns, n, one = prediction.inputs(self.solution, x)
        found = peaks.components(self.solution, columns, n)
        return {label: float(values[0]) if one else values for label, values in found.items()}

    def band(
        self,
        x: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        sigma: Any = None,
        weight: Any = None,
        trials: Any = None,
    ) -> tuple[Any, Any]:
        """Where the true curve lies (`confidence`), or a new reading will (`prediction`).

        In a weighted fit, `sigma` or `weight` says how good the new reading is. In a binomial fit the curve is a
        probability, and the new reading a number of successes out of `trials`.
        """
        if kind not in ("confidence", "prediction"):
            raise InputError(f"There is no band {kind!r}. Choose 'confidence' or 'prediction'.")
        if kind == "confidence" and not (sigma is weight is trials is None):
            raise InputError("sigma, weight and trials describe a new reading. Give them with kind='prediction'.")
        if kind == "confidence":
            self.solution.refuse_if_penalised("A confidence band", "Ask for kind='prediction'.")
        check_pairing({"x": x, "sigma": sigma, "weight": weight, "trials": trials})
        columns, n, one = prediction.inputs(self.solution, x)
        reading = NewReading(sigma, weight, trials) if kind == "prediction" else None
        low, high = prediction.band(self.solution, columns, n, level, reading)
        return (float(low[0]), float(high[0])) if one else (low, high)

    def intervals(self, level: float = 0.95, method: str = "auto") -> dict[str, tuple[float, float]]:
        """`wald` is symmetric. `profile` follows the deviance, and is infinite where the data set no limit.

        `auto` is the profile for nonlinear and count fits of up to 10,000 rows, and otherwise symmetric.
        The position of a step always has the interval that a scan of it gives.
        """
        shown = method == "auto" and isinstance(level, float) and level == 0.95 and not self.answers.limits
        return dict((self.limits if shown else parameters.limits(self.solution, level, method)).ends)

    def invert(
        self, y: float, level: float = 0.95, *, replicates: int = 1, sigma: Any = None, weight: Any = None
    ) -> Estimate:
        """The x at which the curve gives `y`, the mean of so many `replicates`.

        The interval is where the prediction band for that mean crosses y. `sigma` or `weight` is that of one reading.
        """
        return Calibration(self.solution, level).invert(y, NewReading(sigma, weight), replicates)

    def unknowns(
        self, data: Any, by: Any = None, level: float = 0.95, *, sigma: Any = None, weight: Any = None, **reading: Any
    ) -> pl.DataFrame:
        """A table of unknowns: the label, `n`, `value`, `stderr`, `low`, `high` and `status`.

        Args:
            data: A file, a table or an array. The readings are the column named like y, or else the only numeric one.
                They are as measured: a left side is applied to them.
            by: The column whose labels mark replicates. Without it, each row is an unknown.
            sigma, weight: Of each reading, if the fit's own do not say: a number, a column or an array.
            **reading: For a file, as in `fit`.
        """
        curve = Calibration(self.solution, level, "unknowns")
        with naming_file(data):
            table = readings.opened(self.solution, data, **reading)
            found = readings.readings_in(self.solution, table, by, NewReading(sigma, weight))
        return table_of_unknowns(curve, found)

    def detection_limits(self, *, sigma: Any = None, weight: Any = None) -> DetectionLimits:
        """Where the curve departs from its value at x = 0 by 3.3 and by 10 standard deviations of one reading there."""
        return detection.limits(Calibration(self.solution, purpose="detection_limits"), NewReading(sigma, weight))

    def test(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Test:
        """Whether the data reject these values of some parameters, all at once. A mapping takes names like `sex[m]`."""
        if not isinstance(values, Mapping | None):
            raise InputError(f"Give the values to test by name, such as {self.solution.model.params[0]}=0.")
        return stated_values.test(self.solution, {**(values or {}), **named})

    def score(self, data: Any, **reading: Any) -> float:
        """R² on other rows: unweighted, and about their own mean. Below zero, that mean predicts them better."""
        with naming_file(data):
            return r_squared(self.solution, self._opened(data, **reading)).value

    def _opened(self, data: Any, **reading: Any) -> Table:
        return as_table(data, [column.name for column in (*self.layout.x, self.layout.y)], **reading)

    def derive(self, expression: str, level: float = 0.95, method: str = "auto") -> Estimate:
        """A function of the parameters, such as `log(2)/k`. Its interval is found as theirs are."""
        return derived.derive(self.solution, expression, level, method)

    def asked(
        self,
        *,
        predict: Any = (),
        invert: Iterable[float] | float = (),
        derive: Iterable[str] | str = (),
        profile: bool | None = False,
        sigma: Any = None,
        weight: Any = None,
        test: Mapping[str, Any] | None = None,
        replicates: int | None = None,
        unknowns: Any = None,
        by: Any = None,
        limits: bool | None = False,
        blank_sigma: float | None = None,
        score: Any = None,
    ) -> Fit:
        """This fit, with answers in its report and exports. `profile` insists on profile intervals.

        `replicates` goes with `invert`, and `by` with `unknowns`. `limits` asks for the detection limits.
        `sigma` or `weight` is that of every new reading; `blank_sigma` serves the limits alone.
        """
        inverted = several(invert)
        if replicates is not None and not inverted:
            raise InputError("replicates goes with invert. In a table of unknowns, by names the replicates' labels.")
        if by is not None and unknowns is None:
            raise InputError("by names the labels of the unknowns. Give it with unknowns.")
        if blank_sigma is not None and not limits:
            raise InputError("blank_sigma is the scatter behind the detection limits. Give it with limits=True.")
        replicates = 1 if replicates is None else replicates
        reading = NewReading(sigma, weight)
        blank = reading if blank_sigma is None else NewReading(blank_sigma)
        least = self.detection_limits(sigma=blank.sigma, weight=blank.weight) if limits else None
        tables, column, read_off, scored = [], None, None, None
        if unknowns is not None:
            curve = Calibration(self.solution, purpose="unknowns")
            with naming_file(unknowns):
                tables.append(readings.opened(self.solution, unknowns))
                found = readings.readings_in(self.solution, tables[-1], by, reading)
            column, read_off = found.name, table_of_unknowns(curve, found, least)
        if score is not None:
            with naming_file(score):
                tables.append(self._opened(score))
                scored = r_squared(self.solution, tables[-1])
        points, inputs = several(predict), len(self.solution.layout.x)
        if inputs > 1 and len(points) == inputs and all(map(_is_one, points)):
            points = points if isinstance(points[0], Mapping) else [predict]  # one value for each input
        method = "profile" if profile else "auto"
        answers = Answers(
            [(x, calibration.predicted(self.solution, x, reading)) for x in points],
            [(y, self.invert(y, replicates=replicates, sigma=sigma, weight=weight)) for y in inverted],
            [(text, self.derive(text, method=method)) for text in several(derive)],
            parameters.limits(self.solution, method=method) if profile else None,
            replicates,
            self.test(test) if test else None,
            read_off,
            least,
            scored,
            [path for table in tables for path in table.paths],
            [table.description for table in tables],
            fit_report.basis(column, reading, blank_sigma),
        )
        return replace(self, answers=answers)

    @cached_property
    def _shown(self) -> Answers:
        """What was asked, and what the model is always reported with."""
        own = peaks.reported_with(self.solution, "profile" if self.answers.limits else "auto")
        return self.answers._replace(derived=[*self.answers.derived, *own]) if own else self.answers

    def to_dict(self) -> dict[str, Any]:
        from slopewise.results.saved.state import described

        return described(self.solution, self.findings, self._shown, self.limits)

    def saved(self) -> dict[str, Any]:
        from slopewise.results.saved.state import rows_state

        return self.to_dict() | rows_state(self.solution)

    def book(self, style: Style = PLAIN) -> Book:
        book = fit_book.book(self.solution, self.answers, self.limits, self.chart(style))
        book = parts.with_peak_sheet(book, self.solution)
        return book if self.answers.unknowns is None else with_table(book, self.answers.unknowns)

    def writers(self) -> dict[str, Writer]:
        table = self.answers.unknowns
        if table is None and self.solution.model.peaks:
            return super().writers() | frame_writers(lambda: self.peaks)
        return super().writers() | ({} if table is None else frame_writers(lambda: table))

    def report(self) -> Document:
        return fit_report.document(self.solution, self.findings, self._shown, self.limits)

    def chart(self, style: Style = PLAIN) -> Chart:
        return fit_chart.chart(self.solution, self.equation, style)

    @property
    def inputs(self) -> Sequence[Path]:
        return (*self.solution.data.provenance.paths, *self.solution.noise.files, *self.answers.files)


def _is_one(asked: Any) -> bool:
    return isinstance(asked, str | Mapping) or not isinstance(asked, Iterable) or getattr(asked, "ndim", 1) == 0


def several(asked: Any) -> list[Any]:
    if asked is None:
        return []
    return [asked.item() if isinstance(asked, np.ndarray) else asked] if _is_one(asked) else list(asked)
