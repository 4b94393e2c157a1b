"""What a fit of several responses says to people."""

from collections.abc import Sequence

from slopewise.columns import listed
from slopewise.formatting import as_cell, general, share
from slopewise.inference.equation import written
from slopewise.inference.findings import Answers, Findings
from slopewise.inference.warnings import typos
from slopewise.models.statements import statements
from slopewise.notes import Note
from slopewise.report.document import Document, Grid, Text
from slopewise.responses import JointSolution
from slopewise.results import fit_report
from slopewise.results.fit_chart import response_label
from slopewise.results.result import data_lines, paragraph
from slopewise.solution import Limits


def document(
    solution: JointSolution, findings: Findings, answers: Answers, limits: Limits, notes: Sequence[Note]
) -> Document:
    said = [paragraph(note, "summary" if note in findings.notes else "answers") for note in notes]
    parts: list[Text | Grid] = [note for note in said if note.role == "warning"]
    parts += [Text(equation, "equation") for equation in statements(findings.equation)]
    parts += [fit_report.parameter_part(solution, findings, limits), _responses(solution)]
    parts += [Text(f"{line}.") for line in solution.noise.quality(solution.estimates, solution.dof, "", "")]
    parts += [Text(findings.lack_of_fit.sentence)] if findings.lack_of_fit else []
    for name, own in answers.by_response.items():
        for part in fit_report.answer_parts(solution.parts[name], own):
            parts.append(part._replace(text=f"{name}: {part.text}") if isinstance(part, Text) else part)
    parts += fit_report.answer_parts(solution, answers)
    parts += [note for note in said if note.role != "warning"]
    read = dict.fromkeys(line for own in answers.by_response.values() for line in own.read)
    details = *read, _names(solution), fit_report.assumptions(solution)
    parts += [*data_lines(solution.data), *(Text(line, "detail") for line in details if line)]
    return Document(_title(solution), parts)


def _title(solution: JointSolution) -> str:
    layout = solution.layout.visible
    responses, inputs = (listed(map(layout.label, each), 6, quote=False) for each in (layout.responses, layout.x))
    return f"{solution.model.title}: {responses}" + (f" against {inputs}" if inputs else "")


def _responses(solution: JointSolution) -> Grid:
    noise = solution.noise
    scatter = "scatter at weight 1" if noise.weights else "scatter"
    rows = [
        (response_label(part), as_cell(each.n), share(each.r_squared), general(each.scatter), general(each.dof, 3))
        for part, each in zip(solution.parts.values(), solution.components, strict=True)
    ]
    return Grid(("response", "n", "R²", "scatter over expected" if noise.dispersion_known else scatter, "dof"), rows)


def model_text(solution: JointSolution) -> str:
    each = (written(part.problem, part.model.expr) for part in solution.parts.values())
    return "; ".join(dict.fromkeys(statement for text in each for statement in statements(text)))


def _names(solution: JointSolution) -> str:
    columns = listed([*solution.names, *solution.layout.short_names[: len(solution.layout.x) - 1]], 30, quote=False)
    slips = typos(solution, solution.model.params)
    return f"Model: {model_text(solution)}. Data: {columns}. Every other name is a parameter.{slips}"
