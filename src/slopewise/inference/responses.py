"""What is read from the rows of several responses: each is judged alone, and then against the others."""

import math

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.inference import equation, lack_of_fit, warnings
from slopewise.inference.diagnostics import Diagnostics, diagnose
from slopewise.inference.findings import Findings, data_notes
from slopewise.models.statements import statements
from slopewise.noise.residuals import weighted_rows
from slopewise.noise.scatter.fits import is_exact
from slopewise.notes import Note
from slopewise.responses import JointSolution

_DISAGREE = 0.002  # the level of the test


def findings(solution: JointSolution) -> Findings:
    notes = [*_disagreement(solution)]
    for name, part in solution.parts.items():
        notes += [about(name, note) for note in diagnose(part).notes]
    text = "; ".join(dict.fromkeys(s for part in solution.parts.values() for s in statements(equation.as_text(part))))
    textbook = {f"{name}_stderr": error for name, error in solution.textbook.stderr.items()}
    return Findings(
        text,
        (*warnings.of(solution), *data_notes(solution.data), *notes),
        {"textbook": textbook} if solution.correction else {},
        Diagnostics(notes),
        lack_of_fit.of(solution),
    )


def about(response: str, note: Note) -> Note:
    return note._replace(message=f"{response}: {note.message}")


@np.errstate(all="ignore")
def _disagreement(solution: JointSolution) -> list[Note]:
    """The likelihood ratio, with Bartlett's correction, against each response having parameters of its own."""
    from scipy.special import chdtrc

    if any(each.assessment.serial or each.assessment.uneven for each in solution.components):
        return []
    statistic, dof = 0.0, -solution.estimates.rank
    for part in solution.parts.values():
        block, rank = part.data.sample, part.estimates.rank
        rows = weighted_rows(part.estimates, block)
        if not solution.noise.dispersion_known and is_exact(block, rows[-1], solution.estimates.precision):
            return []
        shed = float(lengths(part.estimates.cov_factor.T @ rows[:-1] @ rows[-1]))
        if solution.noise.dispersion_known:
            statistic += shed**2
        elif (share := shed / part.estimates.residual_norm) < 1:
            statistic -= (block.n - rank / 2 - 1) * math.log1p(-(share**2))
        dof += rank
    if not (dof > 0 and chdtrc(dof, statistic) < _DISAGREE):
        return []
    message = (
        "The responses disagree about the parameters that they share: each would fit clearly better with its own. "
        "Check the equations and the readings, or give such a parameter another name in one of them."
    )
    return [Note("responses_disagree", message)]
