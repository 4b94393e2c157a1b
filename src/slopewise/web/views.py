"""One function for each view of the page: it calls a verb, and says how it did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import slopewise as sw
from slopewise.columns import number_or_text, typed_x
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.models.catalogue import competitors
from slopewise.problem import Problem
from slopewise.report.document import Chart
from slopewise.results.fit import Fit
from slopewise.results.result import Result
from slopewise.verbs.build import build_problem
from slopewise.verbs.compare import insisting
from slopewise.verbs.spec import Spec
from slopewise.web import limits
from slopewise.web.choices import Choices, given

_MANY_POINTS = 300

Page = dict[str, Any]
"""What is sent back. A view adds to it as it goes, so that the controls can be filled in even if the verb fails."""


class Shown(NamedTuple):
    result: Result
    models: str | Sequence[str]
    options: dict[str, Any]
    asked: dict[str, Any] = {}  # noqa: RUF012
    more: Callable[[], Page] = dict
    """What the view shows besides the report and the chart."""
    chart: Callable[[], Chart] | None = None
    """In place of the result's own."""


def built(table: Table, model: str, options: dict[str, Any], page: Page) -> Problem:
    """The problem, to be weighed before it is solved. The page learns its parameters' names."""
    named = [*options.get("start", ()), *options.get("fixed", ())]
    spec = Spec.of("fit", {**options, "data": table, "model": model, "start": None, "fixed": None})
    problem = build_problem(insisting(spec, named))
    page["parameters"] = problem.model.params[: limits.NONLINEAR_PARAMETERS * 2]
    page["columns_used"] = {"x": [c.name for c in problem.data.layout.visible.x], "y": problem.data.layout.y.name}
    page["columns_chosen"] = [role for role in "xy" if role in options]
    return problem


def fit(table: Table, choices: Choices, page: Page) -> Shown:
    options = choices.for_fit()
    problem = built(table, choices.model, options, page)
    limits.check_work(limits.work_of(problem, choices.profile))
    result = sw.fit(table, choices.model, **options)
    asked = _answerable(result, choices, page)
    return Shown(result.asked(**asked), choices.model, options, asked)


def _answerable(result: Fit, choices: Choices, page: Page) -> dict[str, Any]:
    """The questions that have answers. One that has none gets its error, and does not hide the fit."""
    several = len(result.layout.x) > 1
    noise = result.solution.noise
    reading = given(**{noise.reading_option: number_or_text(choices.new_reading)}) if noise.weights else {}
    questions = given(
        predict=[typed_x(at, several) for at in choices.predict],
        invert=[*map(number_or_text, choices.invert)],
        derive=choices.derive,
        profile=choices.profile or None,
    )
    asked, page["errors"] = {}, {}
    for name, question in questions.items():
        try:
            if name == "invert" and (words := [y for y in question if isinstance(y, str)]):
                raise InputError(f"{words[0]!r} is not a number. Give a reading of y, with a point for decimals.")
            result.asked(**{name: question}, **reading)
            asked[name] = question
        except (InputError, sw.FitError) as error:
            page["errors"][name] = str(error)
    return asked | (reading if "predict" in asked or "invert" in asked else {})


def compare(table: Table, choices: Choices, page: Page) -> Shown:
    usual = competitors()
    models = [] if sorted(choices.models) == sorted(usual) else choices.models
    options: dict[str, Any] = {"x": choices.x[0], "y": choices.y} | choices.rows_and_noise()
    insisted = [name for values in choices.constraints().values() for name in values]
    spec = Spec.of("compare", options | {"data": table})
    problems = [build_problem(insisting(spec._replace(model=model), insisted)) for model in models or usual]
    limits.check_work(sum(map(limits.work_of, problems)))
    page["parameters_of"] = {problem.model.name: problem.model.params for problem in problems}
    options |= choices.constraints({name for problem in problems for name in problem.model.params})
    result = sw.compare(table, models or None, **options)
    return Shown(result, models, options, chart=lambda: _uncrowded(result.chart()))


def _uncrowded(chart: Chart) -> Chart:
    """Of many rows, only the best model's residuals, which are drawn last: the others would hide beneath them."""
    if chart.arrangement != "residuals" or len(chart.panels[1].marks[-1].x) <= _MANY_POINTS:
        return chart
    top, below = chart.panels
    return chart._replace(panels=[top, below._replace(marks=[below.marks[0], below.marks[-1]])])
