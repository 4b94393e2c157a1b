"""How much one request may ask. The command line and Python have none of these limits."""

from slopewise.errors import InputError
from slopewise.models.expression import walk
from slopewise.models.model import Model
from slopewise.problem import Problem

UPLOAD_BYTES = 50 << 20
KEPT_BYTES = 200 << 20
KEPT_UPLOADS = 16
REQUEST_BYTES = 256 << 10
ROWS = 2_000_000
COLUMNS = 500
TEXT = 1000
MODELS = 16
EXCLUDED = 4000
QUESTIONS = 20
STEPS = 5000
COEFFICIENTS = 300
NONLINEAR_PARAMETERS = 12
WORK = 3e9
"""In operations on one value, roughly: some seconds of one core."""

_PASSES = 40  # that a nonlinear or a reweighted fit is expected to make over the rows
_ROUNDS = 4  # nonlinear fits that reweighting costs as much as
_PROFILE_FITS = 4  # the same, for one parameter's profile
_SEARCHED_ROWS = 50_000  # the search for start values costs about as much as so many more rows
_UPDATE = 100  # the overhead of treating one row alone
ELSEWHERE = "Use the command line or Python, which have no such limit."


def too_large() -> str:
    return f"The file is larger than {UPLOAD_BYTES >> 20} MB, which is the page's limit. {ELSEWHERE}"


def work_of(problem: Problem, profile: bool = False) -> float:
    """An estimate of what fitting costs. A model with too many parameters is refused outright."""
    model = problem.free
    p = len(model.params)
    linear = model.design is not None and not problem.bounds and not problem.noise.adjust
    if p > (most := COEFFICIENTS if linear else NONLINEAR_PARAMETERS):
        raise InputError(f"The model has {p:,} parameters, and the page's limit for its kind is {most}. {ELSEWHERE}")
    size, n = _size(model), problem.data.summary.n
    if linear:
        once, rounds = n * (size + p * p), _PASSES
    else:
        fits = 1 + _PROFILE_FITS * p if profile else 1
        once, rounds = (n * fits + _SEARCHED_ROWS) * size * p * _PASSES, _ROUNDS
    return once if problem.noise.is_least_squares else once * rounds


def descent_work(problem: Problem, method: str, steps: int) -> float:
    """A full step of a linear model costs nothing that grows with the rows. `sgd` makes an update for each row."""
    model, n = problem.model, problem.data.summary.n
    work = steps * n * _size(model) * len(model.params)
    if method == "sgd":
        return work * _UPDATE
    return 0 if model.design else work


def _size(model: Model) -> int:
    return sum(1 for _ in walk(model.expr))


def check_work(work: float) -> None:
    if work > WORK:
        raise InputError(f"This is more work than the page allows for so many rows, parameters or steps. {ELSEWHERE}")
