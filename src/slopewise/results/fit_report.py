"""What a fit says to people."""

from itertools import starmap
from typing import Any

from slopewise.columns import listed
from slopewise.data.block import name_rows
from slopewise.formatting import as_cell, general, interval, plus_minus, share, to_error
from slopewise.inference import parameters
from slopewise.inference.alternatives import RATIO_NAMES, RATIOS
from slopewise.inference.equation import left_side, written
from slopewise.inference.findings import Answers, Findings
from slopewise.inference.warnings import typos
from slopewise.models import expression as e
from slopewise.notes import Estimate
from slopewise.report.document import Document, Grid, Text
from slopewise.results.fit_chart import response_label
from slopewise.results.parameter_table import parameter_grid
from slopewise.results.result import data_lines, paragraph
from slopewise.solution import Solution


def document(solution: Solution, findings: Findings, answers: Answers) -> Document:
    notes = [*map(paragraph, findings.notes), *(paragraph(note, "answers") for note in answers.notes)]
    answered = _answers(solution, answers)
    parts: list[Text | Grid] = [note for note in notes if note.role == "warning"]
    parts += [Text(findings.equation, "equation"), _parameters(solution, findings, answers)]
    parts += [Text(_quality(solution, findings)), *answered]
    if "spreadsheet" in findings.alternatives:
        parts.append(Text(_trendline(solution, findings), section="more" if answered else "summary"))
    elif findings.alternatives:
        parts.append(_ratios(solution, findings))
        parts += [Text(advice, section="more") for advice in findings.diagnostics.ratio_advice]
    parts += [note for note in notes if note.role != "warning"]
    details = _sampled(solution), _names(solution), _assumptions(solution)
    parts += [*data_lines(solution.data), *(Text(line, "detail") for line in details if line)]
    return Document(_title(solution), parts)


def _title(solution: Solution) -> str:
    layout = solution.layout
    inputs = listed((layout.label(c) for c in layout.x), 6, quote=False)
    return f"{solution.model.title}: {layout.label(layout.y)}" + (f" against {inputs}" if layout.x else "")


def has_intercept(solution: Solution) -> bool:
    """False only for a linear model that cannot shift up and down."""
    design = solution.problem.free.design
    return design is None or design.intercept


def _parameters(solution: Solution, findings: Findings, answers: Answers) -> Grid:
    table = parameters.table(solution, answers.profile)
    grid = parameter_grid(table, limits="95% profile interval" if answers.profile else "95% interval")
    hc3 = {name: to_error(error, error) for name, error in findings.diagnostics.hc3.items()}
    return grid.with_column(len(grid.header), "HC3 error", [hc3.get(row.name, "") for row in table])


def _quality(solution: Solution, findings: Findings) -> str:
    explained = f"R² = {share(solution.r_squared())}"
    if not has_intercept(solution):
        explained += f" about the mean ({share(solution.r_squared(centred=False))} uncentered, about zero)"
    unit = solution.layout.unit(solution.layout.y) if solution.model.left is None else ""
    rows, data = findings.diagnostics.discounted, solution.data
    discounted = name_rows(rows, data.sample.places) if rows else "no row"
    discounted += ", in a sample" if data.is_sampled else ""
    return ". ".join([explained, *solution.noise.quality(solution.estimates, solution.dof, unit, discounted)]) + "."


def _trendline(solution: Solution, findings: Findings) -> str:
    y = solution.layout.short_names[1]
    a, b = (general(value, 6) for value in findings.alternatives["spreadsheet"].values())
    return (
        f"A spreadsheet trendline gives a = {a}, b = {b}. It fits a straight line to ln({y}), so small values "
        f"count as much as large ones: right if the scatter is a fixed percentage of {y}. The fit above "
        f"minimises the misses in {y} itself."
    )


def _ratios(solution: Solution, findings: Findings) -> Grid:
    found = findings.alternatives
    x, y = solution.layout.short_names[:2]
    plain = solution.noise.is_least_squares and not solution.noise.weighs_rows
    if plain:
        found = {"least_squares": {"slope": solution.params["slope"], "slope_stderr": solution.stderr["slope"]}} | found
    how = {2: (f"{x}²", "is the same everywhere"), 1: (x, f"grows as √{x}"), 0: (as_cell(1), f"grows in step with {x}")}
    rows = [(RATIO_NAMES[name], plus_minus(*values.values()), *how[RATIOS[name]]) for name, values in found.items()]
    caption = (
        f"Why is the slope not the average of {y}/{x}? Each of these is a weighted mean of {y}/{x}, and each is the "
        "best estimate under a different kind of scatter."
    )
    if not plain:
        caption += " They ignore this fit's weights and loss."
    if not solution.data.sample.x[0].all():
        caption += f" Rows where {x} is 0 have no ratio."
    return Grid(("estimate", "value", "weights", "best when the scatter"), rows, caption, "more")


def _answers(solution: Solution, answers: Answers) -> list[Grid]:
    x_names = ", ".join(solution.layout.label(c) for c in solution.layout.x)
    y_name = response_label(solution)
    tables = (
        ((x_names, f"predicted {y_name}", "95% interval for a new reading"), answers.predictions),
        ((y_name, f"{x_names} read off the curve", "95% interval"), answers.inversions),
        (("derived", "value ± standard error", "95% interval"), answers.derived),
    )
    return [Grid(header, list(starmap(_answer, rows)), section="answers") for header, rows in tables if rows]


def _answer(asked: Any, answer: Estimate) -> tuple[str, ...]:
    return _shown(asked), plus_minus(answer.value, answer.stderr), interval(answer.low, answer.high, answer.stderr)


def _shown(asked: Any) -> str:
    if isinstance(asked, list | tuple):
        return ", ".join(map(_shown, asked))
    return general(asked, 12) if isinstance(asked, float) else str(asked)


def _sampled(solution: Solution) -> str:
    if not solution.data.is_sampled or not solution.data.has_values:
        return ""
    return f"The fit used every row. The checks of its shape and scatter used a sample of {solution.data.sample.n:,}."


def _names(solution: Solution) -> str:
    """For a typed formula, which names were data; for a named one, the formula."""
    model, layout = solution.model, solution.layout
    if model.is_regression:
        text = [c for c in layout.x if c.kind == "text"]
        firsts = [f"{c.bare} is {next(v for v in layout.codings[c.name].levels if v is not None)}" for c in text]
        return f"Categories are compared with rows where {listed(firsts, quote=False)}." if text else ""
    if model.needs_no_formula:
        return ""
    line = f"Model: {written(solution.problem, model.expr)}."
    if not model.is_typed:
        return line
    used = dict.fromkeys([*e.leaves(left_side(solution.problem), "data"), *e.leaves(model.expr, "data")])
    columns = listed([layout.short_names[i] for i in used], quote=False)
    return f"{line} Data: {columns}. Every other name is a parameter.{typos(solution, model.params)}"


def _assumptions(solution: Solution) -> str:
    if solution.error_dof <= 0:
        return "There is no error estimate: the rows only just determine the parameters. Add rows, or give sigma."
    scanned = "".join(
        f" The interval of {name} spans every gap between rows where the step could lie."
        for name in solution.estimates.steps
    )
    return f"The uncertainties assume the right model, independent rows{solution.noise.assumptions}.{scanned}"
