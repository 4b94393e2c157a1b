"""What the report of a penalised fit says in place of errors and tests."""

from slopewise.columns import listed
from slopewise.formatting import general
from slopewise.inference.equation import units_of
from slopewise.penalty import Shrinkage
from slopewise.report.document import Grid, Text
from slopewise.solution import Solution

_MOST_NAMED = 20
CAVEAT = (
    "A penalty biases the coefficients toward zero, so they have no standard errors, intervals or p-values, and the "
    "residuals are not tested. A prediction's interval comes from the cross-validated error: it holds on average over "
    "new rows like the fitted ones, and not beyond them."
)


def coefficients(solution: Solution) -> Grid:
    units = units_of(solution.problem)
    rows = [(name, general(value, 6), units.get(name, "")) for name, value in solution.params.items()]
    return Grid(("parameter", "value", "unit"), rows)


def summary(solution: Solution, shrinkage: Shrinkage) -> Text:
    how = "as given" if shrinkage.chosen_by == "user" else "chosen by five-fold cross-validation"
    unit = "at weight 1" if solution.noise.weights else solution.layout.unit(solution.layout.y)
    error = f"{general(shrinkage.cross_validated_error)} {unit}".rstrip()
    sentences = [
        f"{shrinkage.kind.capitalize()} penalty {general(shrinkage.strength)} on standardised columns, {how}.",
        f"Effective parameters: {general(shrinkage.effective_parameters)} of {len(solution.params):,}.",
        f"Cross-validated error {error}.",
    ]
    if shrinkage.dropped:
        cause = "Dropped out" if shrinkage.kind == "lasso" else "Constant or unrelated, and so dropped out"
        sentences.append(f"{cause}: {listed(shrinkage.dropped, _MOST_NAMED, quote=False)}.")
    elif shrinkage.kind == "lasso":
        sentences.append("No column dropped out.")
    return Text(" ".join(sentences))
