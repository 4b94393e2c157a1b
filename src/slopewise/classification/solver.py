"""Logistic regression and softmax by maximum likelihood, with a ridge where the classes are separated.

The loss is convex, so Newton's method finds the maximum from zero or shows that there is none. A ridge r adds
r/2 times the sum of the squared standardised coefficients, which leaves one maximum whatever the rows.
"""

import math
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra import factor as f
from slopewise.classification.gradient_methods import descend_to
from slopewise.classification.likelihood import Likelihood, Logit
from slopewise.classification.newton import Maximum, Separated, chord_steps, maximise
from slopewise.columns import Array
from slopewise.data.rows import Rows
from slopewise.data.threads import serial_blas
from slopewise.errors import InputError
from slopewise.models.design import Basis, Design
from slopewise.solve.domain import refuse_undefined
from slopewise.solve.linear.moments import moments_of
from slopewise.solve.linear.solver import solve_linear

SEPARATION_RIDGES = (1e-3, 1e-6, 1e-9, 1e-12)
"""The first is a prior standard deviation of 32 on the log-odds for one standard deviation of a column: it barely
moves a coefficient that the data determine. The others are for completely separated classes that nearly touch."""
_THREADED_SIZE = 400  # coefficients: for fewer, waking BLAS's threads costs more than they save
_PART = 11  # one row in this many; a prime, so that it falls in step with few patterns
_PART_SAMPLES = 4  # a part is worth a fit of its own only if it is this many times the sample
_SAMPLE_RIDGE = 0.01  # keeps a fit to the sample finite; that fit is only a start
_NAMED_SHARE = 0.05  # of the largest part of a separating direction: smaller parts are not named


class Separation(NamedTuple):
    complete: bool
    names: tuple[str, ...]
    """The coefficients that would grow without limit."""


class LogisticSolution(NamedTuple):
    likelihood: Likelihood
    maximum: Maximum
    ridge: float
    undetermined: tuple[str, ...] = ()
    separation: Separation | None = None
    descent: tuple[int, float] | None = None
    """For a gradient method: its steps, and how many standard errors it ended from Newton's answer."""

    @property
    def log_likelihood(self) -> float:
        return self.likelihood.penalty_at(self.maximum.theta) - self.maximum.loss

    def confusion(self) -> Array:
        logit, data, _ = self.likelihood
        return data.reduce(partial(logit.confusion, self.maximum.theta))

    def estimates(self) -> tuple[Array, Array]:
        """The model's own coefficients and their standard errors, one row for each class but the first."""
        logit = self.likelihood.logit
        values = logit.basis.to_params(logit.predictor(self.maximum.theta).coefficients.T).T
        cov_factors = np.split(self.maximum.cov_factor, len(values))
        errors = np.array([f.lengths(logit.basis.to_params(logit.lifted(cov_factor))) for cov_factor in cov_factors])
        errors[:, np.isin(logit.basis.design.names, self.undetermined)] = math.inf
        return values, errors


@np.errstate(all="ignore")
def solve_logistic(
    design: Design, data: Rows, codes: Array, ridge: float = 0.0, method: str = "newton"
) -> LogisticSolution:
    """`codes` are the values of y that occur."""
    with serial_blas() if len(codes) * design.height < _THREADED_SIZE else nullcontext():
        if ridge:
            found = _penalised(_standardised(design, data, codes), data, ridge)
        else:
            found = _unpenalised(design, data, codes)
        if method == "newton":
            return found
        end, steps, distance = descend_to(found.likelihood, found.maximum, method)
    return found._replace(maximum=end, descent=(steps, distance))


def _unpenalised(design: Design, data: Rows, codes: Array) -> LogisticSolution:
    """Maximum likelihood or, where there is no maximum, a ridge too small to change a class that is certain."""
    logit, undetermined = _coordinates(design, data, codes)
    maximum = _maximum_of(Likelihood(logit, data))
    if isinstance(maximum, Maximum):
        return LogisticSolution(Likelihood(logit, data), maximum, 0.0, undetermined)
    standard, start = _standardised(design, data, codes), None
    for ridge in SEPARATION_RIDGES:
        found = _penalised(standard, data, ridge, start)
        if not maximum.complete or found.confusion().trace() == data.summary.n:
            break
        start = found.maximum.theta
    return found._replace(undetermined=undetermined, separation=_separation(logit, maximum, standard))


def _coordinates(design: Design, data: Rows, codes: Array) -> tuple[Logit, tuple[str, ...]]:
    """Centred and scaled on the sample. Only if that finds the columns nearly dependent are all rows looked at."""
    sample = data.sample
    basis = design.basis_for(sample.x, sample.y).of_inputs()
    factor = f.by_cholesky(f.cross(basis.matrix(sample.x, sample.y)[:-1]))
    if factor is not None:
        return Logit(basis, math.sqrt(sample.n) / factor.column_norms, codes), ()
    linear = solve_linear(design, data)
    assert isinstance(linear.shape, Basis)
    return Logit(linear.shape.of_inputs(), linear.cov_factor * math.sqrt(data.summary.n), codes), linear.undetermined


def _standardised(design: Design, data: Rows, codes: Array) -> Logit:
    """Each column in its own standard deviations over all rows. A constant one is dropped."""
    moments = moments_of(design, data)
    if not moments.sound():
        refuse_undefined(design.bases, data)
    means = moments.gram[0, :-1] / moments.n
    spread = np.sqrt(np.maximum(moments.gram.diagonal()[:-1] / moments.n - means**2, 0.0))
    spread[0] = 1.0
    varies = spread > 0
    scaling = 1 / spread if varies.all() else np.eye(len(spread))[:, varies] / spread[varies]
    return Logit(moments.basis.of_inputs(), scaling, codes)


def _penalised(standard: Logit, data: Rows, ridge: float, start: Array | None = None) -> LogisticSolution:
    """With three classes or more, the ridge is about the coefficients' mean, so the reference is no favourite."""
    k, design = len(standard.codes), standard.basis.design
    within_class = np.diag(np.r_[0.0, np.full(standard.width - 1, ridge)])
    across_classes = np.eye(k - 1) - (1 / k if k > 2 else 0)
    likelihood = Likelihood(standard, data, np.kron(across_classes, within_class))
    maximum = _maximum_of(likelihood) if start is None else maximise(likelihood, start)
    assert isinstance(maximum, Maximum)
    kept = standard.lifted(np.ones((standard.width, 1)))[:, 0]
    constant = tuple(name for name, row in zip(design.names, design.rows, strict=True) if not kept[row])
    return LogisticSolution(likelihood, maximum, ridge, constant)


def _maximum_of(likelihood: Likelihood) -> Maximum | Separated:
    """On many rows, from a fit to the sample, so that few passes are needed."""
    logit, data, penalty = likelihood
    zero = np.zeros(logit.size)
    if not data.is_sampled:
        return maximise(likelihood, zero)
    mild = _SAMPLE_RIDGE * np.eye(logit.size)
    if penalty is not None:
        mild += penalty * (data.sample.n / data.summary.n)
    rough = maximise(Likelihood(logit, Rows.of(data.sample, data.layout), mild), zero)
    assert isinstance(rough, Maximum)
    theta = rough.theta
    if (part := data.every(_PART, more_than=_PART_SAMPLES * data.sample.n)) is not None:
        mild = _SAMPLE_RIDGE * np.eye(logit.size) + (0 if penalty is None else penalty / _PART)
        with suppress(InputError):  # the part may hold no usable row, and a faulty one is named by the full pass
            theta = chord_steps(likelihood, Likelihood(logit, part, mild), theta)
    return maximise(likelihood, theta, fallback=(zero, math.log(len(logit.codes))))


def _separation(logit: Logit, found: Separated, standard: Logit) -> Separation:
    """Name the columns that the separating direction leans on, each measured in its own standard deviations."""
    design = logit.basis.design
    units = f.lengths(standard.lifted(np.eye(standard.width)))
    direction = logit.predictor(found.direction).coefficients * np.r_[1.0, logit.basis.scale[:-1]]
    sizes = np.abs(direction).max(axis=0) / np.where(units > 0, units, np.inf) / np.r_[1.0, standard.basis.scale[:-1]]
    leaning = sizes > _NAMED_SHARE * sizes[1:].max(initial=0.0)
    names = tuple(name for name, row in zip(design.names, design.rows, strict=True) if row and leaning[row])
    return Separation(found.complete, names)
