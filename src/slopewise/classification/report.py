"""What a classifier says."""

import math
from collections.abc import Iterator

from slopewise.classification.model import LogisticModel
from slopewise.classification.solver import LogisticSolution
from slopewise.classification.validation import FOLDS
from slopewise.columns import listed
from slopewise.descent.rules import RULES
from slopewise.formatting import general, thousands
from slopewise.inference.distributions import quantile
from slopewise.inference.parameters import Parameter
from slopewise.notes import Note
from slopewise.report.document import Document, Grid, Text
from slopewise.results.parameter_table import parameter_grid
from slopewise.results.result import paragraph

_WIDEST_CONFUSION = 12  # classes: a wider matrix would not fit a terminal


def warnings(found: LogisticSolution) -> Iterator[Note]:
    if separation := found.separation:
        names = listed(separation.names, quote=False)
        how = f"completely separated by {names}" if separation.complete else f"partly separated by {names}"
        rows = "every row" if separation.complete else "some rows"
        yield Note(
            "separation",
            f"The classes are {how}: {rows} can be predicted with certainty, so the likelihood has no maximum. A ridge "
            f"of {general(found.ridge)} on the standardised columns keeps the coefficients finite; the predicted "
            "classes hold, but the sizes depend on that ridge and have no p-values. Add rows where the classes meet, "
            "or set ridge yourself.",
        )
    if found.undetermined:
        yield Note(
            "undetermined",
            f"The data cannot determine {listed(found.undetermined, quote=False)}: other values fit equally well, "
            "though the probabilities hold; leave out a column that is constant or follows from the others.",
        )


def convergence(found: LogisticSolution, method: str) -> Iterator[str]:
    if found.descent:
        steps, distance = found.descent
        rule = RULES[method]
        yield (
            f"{rule.title} converged after {steps:,} steps: {general(distance, 2)} standard errors from the answer of "
            f"Newton's method; converged means within {rule.tolerance}."
        )


def document(model: LogisticModel) -> Document:
    layout, two = model.layout, len(model.labels) == 2
    parts: list[Text | Grid] = [paragraph(note) for note in model.warnings]
    parts += [_coefficients(model), Text(_quality(model)), _confusion(model)]
    if score := model.scored:
        right = round(score.value * score.n)
        parts.append(
            Text(f"Accuracy on other rows: {_percent(score.value)} ({right:,} of {score.n:,}).", section="answers")
        )
    parts += [paragraph(note) for note in model.notes if not note.is_warning]
    parts += [Text(line, "detail") for line in model.details]
    inputs = listed(map(layout.label, layout.x), 6, quote=False)
    return Document(f"{'Logistic' if two else 'Softmax'} regression: {layout.y.name} from {inputs}", parts)


def _coefficients(model: LogisticModel) -> Grid:
    stderr, p_values = model.stderr, model.p_values
    z = math.nan if model.ridge else quantile(0.95, math.inf)  # shrunk coefficients get no interval
    rows, classes = [], []
    for label, params in model.params.items():
        for i, (name, value) in enumerate(params.items()):
            error = stderr[label][name]
            row = Parameter(name, value, error, value - z * error, value + z * error, p_values[label][name])
            rows.append(row if math.isfinite(error) else row._replace(status="undetermined"))
            classes.append("" if i else str(label))
    caption = f"The log-odds of each class against {model.labels[0]!s}, for one unit of each column:"
    return parameter_grid(rows, "coefficient", p="p").with_column(0, "class", classes)._replace(caption=caption)


def _percent(share: float) -> str:
    """Never rounded up to a perfect score."""
    return f"{min(share, 0.999):.1%}" if share < 1 else "100%"


def _quality(model: LogisticModel) -> str:
    held_out = model.cross_validated_accuracy
    commonest = model.confusion.sum(axis=1).max() / model.n
    text = f"Accuracy on the fitted rows: {_percent(model.accuracy)} ({model.confusion.trace():,} of {model.n:,}). "
    if held_out is not None:
        text += f"Cross-validated accuracy, on rows held out in {FOLDS} folds: {_percent(held_out)}, "
        text += "the better guide to new rows. "
    text += f"Always guessing the commonest class gets {_percent(commonest)}. "
    text += f"Log-likelihood: {general(model.log_likelihood, 7)}"
    return text + (f", with a ridge of {general(model.ridge)} on the standardised columns." if model.ridge else ".")


def _confusion(model: LogisticModel) -> Grid:
    labels, counts = list(map(str, model.labels)), model.confusion
    if len(labels) > _WIDEST_CONFUSION:
        rows = [(label, thousands(counts[i].sum()), thousands(counts[i, i])) for i, label in enumerate(labels)]
        return Grid(("class", "rows", "predicted right"), rows, "The fitted rows:")
    cells = [(label, *map(thousands, row)) for label, row in zip(labels, counts, strict=True)]
    return Grid(("true class", *labels), cells, "The fitted rows, by true class (down) and predicted class (across):")
