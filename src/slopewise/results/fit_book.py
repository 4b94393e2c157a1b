"""A fit as a spreadsheet: every prediction is a formula of the parameter cells."""

from collections.abc import Sequence

import numpy as np

from slopewise.columns import Array, Columns
from slopewise.data.block import PLACE_SHIFT, Block, row_numbers
from slopewise.data.layout import Layout
from slopewise.inference import equation, prediction
from slopewise.inference.findings import Answers
from slopewise.inference.parameters import table as parameter_table
from slopewise.models import expression as e
from slopewise.models.curve import Shape, stack
from slopewise.models.expression import Node
from slopewise.models.operators import without_cell_form
from slopewise.models.tape import Tape
from slopewise.report.book import Book, Plot, Series, Sheet, SheetColumn, book_of, zero_remark
from slopewise.report.document import Chart, Panel
from slopewise.report.scales import zero_break
from slopewise.results.curve_marks import traces_of
from slopewise.results.fit_chart import drawn as drawn_rows
from slopewise.results.fit_chart import is_transformed, is_weighted, response_label
from slopewise.solution import Limits, Solution

_SPREADSHEET_DIGITS = 16  # as many as the file keeps
_FAITHFUL = 1e-10  # of the largest prediction: what the cells' rounding may cost
_UNIX_DAY = 25569  # 1970-01-01, as spreadsheets count
_DAY = 86_400e6
HEADER = ("parameter", "value", "standard error", "95% low", "95% high", "unit")
LIVE = "The predictions on the other sheets are formulas of the shaded cells; change one and they follow."


def book(solution: Solution, answers: Answers, limits: Limits, chart: Chart) -> Book:
    table = [(*row[:5], row.unit or None) for row in parameter_table(solution, limits.ends)]
    if not solution.model.has_formula:
        return _book_of_values(solution, table, chart, "The model is a Python function")
    if solution.model.curve.is_integrated:
        return _book_of_values(solution, table, chart, "Spreadsheets cannot solve differential equations")
    if missing := without_cell_form(solution.model.expr):
        return _book_of_values(solution, table, chart, f"Spreadsheets have no {' or '.join(missing)} function")
    right, parameters, remarks = _model(solution, table)
    layout, block, left_out = solution.layout, solution.data.sample_and_extremes, solution.data.summary.left_out
    response, sheets = response_label(solution), []
    for name, rows in (("Data", block), ("Left out", left_out)):
        if rows is not None and solution.data.has_values:
            sheets.append(rows_sheet(name, layout, rows, right, response, is_transformed(solution))[0])
    asked = input_fields(layout, _to_predict(solution, answers))
    predict = Sheet("Predict", [*asked, SheetColumn(f"predicted {response}", formula=right, checks_levels=True)])
    remarks += sample_remark(block.n, solution.n) if solution.data.has_values else []
    if _shows_rows_as_they_are(solution, chart):
        drawn = _live_charts(solution, chart, right, sheets)
    else:
        fixed = book_of(chart)
        drawn = fixed._replace(sheets=[*sheets, *fixed.sheets])
        remarks.append("The charts show the fit as it was made, and do not follow the cells.")
    ordered = [*drawn.sheets[: len(sheets)], predict, *drawn.sheets[len(sheets) :]]
    return Book(ordered, drawn.plots, parameters, HEADER, remarks)


def _shows_rows_as_they_are(solution: Solution, chart: Chart) -> bool:
    """As against their means, or a curve for each level of a second x."""
    means = any(marks.kind == "points" and marks.rows is None for marks in chart.panels[0].marks)
    return not means and (solution.layout.one_x or not traces_of(solution, drawn_rows(solution)))


def _live_charts(solution: Solution, chart: Chart, right: Node, of_rows: Sequence[Sheet]) -> Book:
    """Charts of cells that follow the parameters, and the sheets with the further columns that they read."""
    layout, top, below = solution.layout, chart.panels[0], chart.panels[-1]
    zero, y = zero_break(chart.panels), len(layout.x)
    looks: dict[str, tuple[int | str, str]] = {marks.kind: (marks.colour, marks.label) for marks in top.marks}
    sheets, main, residuals = [], [], []
    for sheet, kind in zip(of_rows, ("points", "hollow"), strict=False):
        fields = list(sheet.fields)
        fitted = next(i for i, field in enumerate(fields) if field.formula is right)
        x, residual = 0 if layout.one_x else fitted, fitted + 1
        has_weights = fields[residual + 1].header == "weight"
        if zero:
            values = np.asarray(fields[x].values)
            fields.append(SheetColumn(fields[x].header + zero_remark(zero.place), np.where(values, values, zero.place)))
            x = len(fields) - 1
        if is_weighted(solution) and has_weights:
            weighted = e.mul(e.data(residual), Node("sqrt", e.data(residual + 1)))
            fields.append(SheetColumn("weighted residual", formula=weighted))
            residual = len(fields) - 1
        sheets.append(sheet._replace(fields=fields))
        main.append(Series(kind, sheet.name, x, y, *looks[kind]))
        if has_weights or not is_weighted(solution):
            residuals.append(Series(kind, sheet.name, x, residual, looks[kind][0]))
    for i, grid in enumerate(_branches(top) if layout.one_x else []):
        name, (colour, label) = f"Curve {i + 1}" if i else "Curve", looks["line"]
        sheets.append(Sheet(name, [*input_fields(layout, [grid]), SheetColumn("fit", formula=right)]))
        main.append(Series("line", name, 0, 1, colour, "" if i else label))
    return Book(sheets, [Plot(main, top, chart.size), Plot(residuals, below, chart.size)])


def _branches(panel: Panel) -> list[Array]:
    """The x of each unbroken stretch of the curve."""
    curve = next(marks for marks in panel.marks if marks.kind == "line")
    shown = np.flatnonzero(np.isfinite(curve.y) & ((curve.x > 0) | (not panel.log_x)))
    stretches = np.split(shown, np.flatnonzero(np.diff(shown) > 1) + 1)
    return [curve.x[each] for each in stretches if len(each)]


def _book_of_values(solution: Solution, parameters: Sequence[Sequence[object]], chart: Chart, reason: str) -> Book:
    """For a model that no cell formula can stand for."""
    block, plain = solution.data.sample_and_extremes, book_of(chart)
    fitted = prediction.drawn(solution, block.x, block.n)
    sheet, _ = rows_sheet("Data", solution.layout, block, fitted, response_label(solution))
    remarks = [
        equation.as_text(solution),
        f"{reason}, so the predictions are numbers and not formulas.",
    ]
    sheets = [sheet, *plain.sheets]
    return Book(sheets, plain.plots, parameters, HEADER, remarks + sample_remark(block.n, solution.n))


def sample_remark(shown: int, n: int) -> list[str]:
    return [f"The data here is a sample of {shown:,} of the {n:,} rows that were fitted."] if shown < n else []


def faithful(shape: Shape, theta: Array, block: Block, exact: Array) -> bool:
    """Whether a spreadsheet that holds these parameters would give these values."""
    with np.errstate(all="ignore"):
        change = equation.largest_change(shape, theta, _SPREADSHEET_DIGITS, block, exact)
        return bool(change <= _FAITHFUL * np.abs(exact).max())


def input_fields(layout: Layout, columns: Columns) -> list[SheetColumn]:
    """The first columns of a layout, in its order."""
    return [
        SheetColumn(layout.label(c) if c.kind == "date" else c.name, values, levels=coding.levels if coding else ())
        for c, values in zip(layout.columns, columns, strict=False)
        for coding in [layout.codings.get(c.name)]
    ]


def rows_sheet(
    name: str, layout: Layout, block: Block, right: Node | Array, response: str, transformed: bool = False
) -> tuple[Sheet, int]:
    """The rows with their predictions and residuals, and the index of the predictions."""
    fields, y = input_fields(layout, block.columns), len(layout.x)
    if transformed:
        fields[y] = SheetColumn(response, block.y)
    fitted, header = len(fields), f"predicted {response}"
    fields += [
        SheetColumn(header, formula=right) if isinstance(right, Node) else SheetColumn(header, right),
        SheetColumn("residual", formula=e.sub(e.data(y), e.data(fitted))),
    ]
    if block.w is not None:
        fields.append(SheetColumn("weight", block.w**2))
    return Sheet(name, fields + _dates_and_row_numbers(layout, block)), fitted


def _dates_and_row_numbers(layout: Layout, block: Block) -> list[SheetColumn]:
    fields = []
    for i, column in enumerate(layout.x):
        if column.kind == "date":
            epoch = _UNIX_DAY + layout.codings[column.name].epoch / _DAY
            fields.append(SheetColumn(column.name, formula=e.add(e.data(i), e.number(epoch)), is_date=True))
    place, row = np.divmod(row_numbers(block.rows), 1 << PLACE_SHIFT)
    fields.append(SheetColumn("row", row))
    if block.places:
        fields.append(SheetColumn("file", [block.places[i] for i in place]))
    return fields


def _to_predict(solution: Solution, answers: Answers) -> Columns:
    """The values that were asked for, or else one row to type over."""
    asked = [solution.layout.inputs(x)[0] for x, _ in answers.predictions]
    return np.concatenate(asked, axis=1) if asked and solution.layout.x else [x[:1] for x in solution.data.sample.x]


def _with_limit(solution: Solution) -> Node:
    """A curve that divides by x may still have a limit at a dose of zero, which a spreadsheet cannot take itself."""
    from slopewise.solve.local.separable import separable_of

    expr, params, zero = solution.model.expr, solution.params, [np.zeros(1)]
    if len(solution.layout.x) != 1 or solution.model.design:
        return expr
    model = separable_of(expr, tuple(params))
    tape = Tape(tuple(params), [model.offset, *model.terms], [node for node in e.walk(expr) if node.has_data])
    with np.errstate(all="ignore"):
        memory = tape.load(zero, list(params.values()))
        (offset, *terms), parts = (stack(tape.run(memory, stage), (1,))[:, 0] for stage in (0, 1))
    if np.isfinite(parts).all() or not np.isfinite([offset, *terms]).all():
        return expr
    limit = e.add(e.number(offset), *map(e.mul, map(e.number, terms), map(e.param, model.names)))
    return Node("at_zero", limit, expr)


def _model(
    solution: Solution, parameters: Sequence[Sequence[object]]
) -> tuple[Node, Sequence[Sequence[object]], list[str]]:
    """The right side, its parameters' rows, and what to say of them."""
    block = equation.probe(solution)
    exact = prediction.drawn(solution, block.x, block.n)
    forms = equation.forms(solution)
    plain = len(forms) == 1 or faithful(*forms[0], block, exact)
    shape, theta = forms[0 if plain else -1]
    remarks = [equation.written(solution.problem, shape.expr), LIVE]
    if plain:
        return _with_limit(solution), parameters, remarks
    remarks.append(
        "The model is written about the middle of the data, because a spreadsheet's 15 digits cannot carry its plain "
        "coefficients. Those are on the Report sheet."
    )
    errors = np.linalg.norm(solution.cov_factor, axis=1)
    return shape.expr, list(zip(shape.names, theta.tolist(), errors.tolist(), strict=True)), remarks
