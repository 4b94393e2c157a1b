"""Logistic regression and softmax by maximum likelihood, with a ridge where the classes are separated."""

import math
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.algebra import factor as f
from slopewise.classification.gradient_methods import descend_to
from slopewise.classification.likelihood import Likelihood, Logit
from slopewise.classification.newton import Peak, Separated, approach, maximise
from slopewise.columns import Array
from slopewise.data.block import Block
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
_SAMPLE_RIDGE = 0.01  # keeps a fit to the sample finite; that fit is only a start
_NAMED_SHARE = 0.05  # of the largest part of a separating direction: smaller parts are not named


class Separation(NamedTuple):
    complete: bool
    names: tuple[str, ...]
    """The coefficients that would grow without limit."""


class Classified(NamedTuple):
    likelihood: Likelihood
    peak: Peak
    ridge: float
    undetermined: tuple[str, ...] = ()
    separation: Separation | None = None
    descent: tuple[int, float] | None = None
    """For a gradient method: its steps, and how many standard errors it ended from Newton's answer."""

    @property
    def log_likelihood(self) -> float:
        return self.likelihood.charge(self.peak.theta) - self.peak.loss

    def confusion(self) -> Array:
        logit, data, _ = self.likelihood
        return data.reduce(partial(logit.confusion, self.peak.theta))

    def estimates(self) -> tuple[Array, Array]:
        """The model's own coefficients and their standard errors, one row for each class but the first."""
        logit = self.likelihood.logit
        values = logit.basis.to_params(logit.coefficients(self.peak.theta).T).T
        cov_factors = np.split(self.peak.cov_factor, len(values))
        errors = np.array([f.lengths(logit.basis.to_params(logit.lifted(cov_factor))) for cov_factor in cov_factors])
        errors[:, np.isin(logit.basis.design.names, self.undetermined)] = math.inf
        return values, errors


@np.errstate(all="ignore")
def solve_logistic(design: Design, data: Rows, codes: Array, ridge: float = 0.0, method: str = "newton") -> Classified:
    """`codes` are the values of y that occur. `ridge` charges ridge/2 for each squared standardised coefficient."""
    with serial_blas() if len(codes) * design.height < _THREADED_SIZE else nullcontext():
        found = _penalised(_standardised(design, data, codes), data, ridge) if ridge else _plain(design, data, codes)
        if method == "newton":
            return found
        end, steps, distance = descend_to(found.likelihood, found.peak, method)
    return found._replace(peak=end, descent=(steps, distance))


def _plain(design: Design, data: Rows, codes: Array) -> Classified:
    """Maximum likelihood or, where there is no maximum, a ridge too small to change a class that is certain."""
    logit, undetermined = _coordinates(design, data, codes)
    peak = _climb(Likelihood(logit, data))
    if isinstance(peak, Peak):
        return Classified(Likelihood(logit, data), peak, 0.0, undetermined)
    standard, start = _standardised(design, data, codes), None
    for ridge in SEPARATION_RIDGES:
        found = _penalised(standard, data, ridge, start)
        if not peak.complete or found.confusion().trace() == data.summary.n:
            break
        start = found.peak.theta
    return found._replace(undetermined=undetermined, separation=_separation(logit, peak, standard))


def count_classes(size: int, block: Block) -> Array:
    return np.bincount(block.y.astype(np.intp), minlength=size)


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
    cov_factor = 1 / spread if varies.all() else np.eye(len(spread))[:, varies] / spread[varies]
    return Logit(moments.basis.of_inputs(), cov_factor, codes)


def _penalised(standard: Logit, data: Rows, ridge: float, start: Array | None = None) -> Classified:
    """With three classes or more, coefficients are charged about their mean, so the reference class is no favourite."""
    k, design = len(standard.codes), standard.basis.design
    charged = np.diag(np.r_[0.0, np.full(standard.width - 1, ridge)])
    likelihood = Likelihood(standard, data, np.kron(np.eye(k - 1) - (1 / k if k > 2 else 0), charged))
    peak = _climb(likelihood) if start is None else maximise(likelihood, start)
    assert isinstance(peak, Peak)
    kept = standard.lifted(np.ones((standard.width, 1)))[:, 0]
    constant = tuple(name for name, row in zip(design.names, design.rows, strict=True) if not kept[row])
    return Classified(likelihood, peak, ridge, constant)


def _climb(likelihood: Likelihood) -> Peak | Separated:
    """On many rows, from a fit to the sample, so that few passes are needed."""
    logit, data, penalty = likelihood
    zero = np.zeros(logit.size)
    if not data.is_sampled:
        return maximise(likelihood, zero)
    mild = _SAMPLE_RIDGE * np.eye(logit.size)
    if penalty is not None:
        mild += penalty * (data.sample.n / data.summary.n)
    rough = maximise(Likelihood(logit, Rows.of(data.sample, data.layout), mild), zero)
    assert isinstance(rough, Peak)
    theta = rough.theta
    part = data.every(_PART) if data.is_borrowed and data.summary.total > 4 * _PART * data.sample.n else None
    if part is not None:
        mild = _SAMPLE_RIDGE * np.eye(logit.size) + (0 if penalty is None else penalty / _PART)
        with suppress(InputError):  # the part may hold no usable row, and a faulty one is named by the full pass
            theta = approach(likelihood, Likelihood(logit, part, mild), theta)
    return maximise(likelihood, theta, fallback=(zero, math.log(len(logit.codes))))


def _separation(logit: Logit, found: Separated, standard: Logit) -> Separation:
    """Name the columns that the separating direction leans on, each measured in its own standard deviations."""
    design, units = logit.basis.design, f.lengths(standard.lifted(np.eye(standard.width)))
    direction = logit.coefficients(found.direction) * np.r_[1.0, logit.basis.scale[:-1]]
    sizes = np.abs(direction).max(axis=0) / np.where(units > 0, units, np.inf) / np.r_[1.0, standard.basis.scale[:-1]]
    leaning = sizes > _NAMED_SHARE * sizes[1:].max(initial=0.0)
    return Separation(
        found.complete, tuple(n for n, row in zip(design.names, design.rows, strict=True) if row and leaning[row])
    )
