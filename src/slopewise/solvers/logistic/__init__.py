"""Logistic regression and softmax by maximum likelihood, with a ridge where the classes are separated."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.data.dataset import Dataset
from slopewise.models.design import Basis, Design
from slopewise.solvers import factor as f
from slopewise.solvers.domain import refuse_undefined
from slopewise.solvers.linear import solve_linear
from slopewise.solvers.logistic.landscape import descend_to
from slopewise.solvers.logistic.likelihood import Likelihood, Logit
from slopewise.solvers.logistic.newton import Peak, Separated, maximise
from slopewise.solvers.moments import moments_of
from slopewise.table import Array

SEPARATION_RIDGE = 1e-3
"""A prior standard deviation of 32 on the log-odds for one standard deviation of a column: it barely moves a
coefficient that the data determine."""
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
        roots = np.split(self.peak.root, len(values))
        errors = np.array([f.lengths(logit.basis.to_params(logit.lifted(root))) for root in roots])
        errors[:, np.isin(logit.basis.design.names, self.undetermined)] = math.inf
        return values, errors


def solve_logistic(
    design: Design, data: Dataset, codes: Array, ridge: float = 0.0, method: str = "newton"
) -> Classified:
    """`codes` are the values of y that occur. `ridge` charges ridge/2 for each squared standardised coefficient."""
    if ridge:
        found = _penalised(design, data, codes, ridge)
    else:
        logit, undetermined = _coordinates(design, data, codes)
        likelihood = Likelihood(logit, data)
        peak = _climb(likelihood)
        if isinstance(peak, Peak):
            found = Classified(likelihood, peak, 0.0, undetermined)
        else:
            found = _penalised(design, data, codes, SEPARATION_RIDGE)
            found = found._replace(
                undetermined=undetermined, separation=_separation(logit, peak, found.likelihood.logit)
            )
    if method == "newton":
        return found
    end, steps, distance = descend_to(found.likelihood, found.peak, method)
    return found._replace(peak=end, descent=(steps, distance))


def count_classes(size: int, block: Block) -> Array:
    return np.bincount(block.y.astype(np.intp), minlength=size)


def _coordinates(design: Design, data: Dataset, codes: Array) -> tuple[Logit, tuple[str, ...]]:
    """Centred and scaled on the sample. Only if that finds the columns nearly dependent are all rows looked at."""
    sample = data.sample
    basis = _of_inputs(design.basis_for(sample.x, sample.y))
    with np.errstate(all="ignore"):
        factor = f.by_cholesky(f.cross(basis.matrix(sample.x, sample.y)[:-1]))
    if factor is not None:
        return Logit(basis, math.sqrt(sample.n) / factor.norms, codes), ()
    linear = solve_linear(design, data)
    assert isinstance(linear.shape, Basis)
    return Logit(_of_inputs(linear.shape), linear.root * math.sqrt(data.census.n), codes), linear.undetermined


def _penalised(design: Design, data: Dataset, codes: Array, ridge: float) -> Classified:
    """With three classes or more, coefficients are charged about their mean, so the reference class is no favourite."""
    moments = moments_of(design, data)
    if not moments.sound():
        refuse_undefined(design.bases, data)
    means = moments.gram[0, :-1] / moments.n
    spread = np.sqrt(np.maximum(moments.gram.diagonal()[:-1] / moments.n - means**2, 0.0))
    spread[0], k = 1.0, len(codes)
    varies = spread > 0
    root = 1 / spread if varies.all() else np.eye(len(spread))[:, varies] / spread[varies]
    logit = Logit(_of_inputs(moments.basis), root, codes)
    charged = np.diag(np.r_[0.0, np.full(logit.width - 1, ridge)])
    likelihood = Likelihood(logit, data, np.kron(np.eye(k - 1) - (1 / k if k > 2 else 0), charged))
    peak = _climb(likelihood)
    assert isinstance(peak, Peak)
    constant = tuple(name for name, row in zip(design.names, design.rows, strict=True) if not varies[row])
    return Classified(likelihood, peak, ridge, constant)


def _of_inputs(basis: Basis) -> Basis:
    """The same basis, leaving the response as it is."""
    return Basis(basis.design, [*basis.centre[:-1], 0.0], [*basis.scale[:-1], 1.0])


def _climb(likelihood: Likelihood) -> Peak | Separated:
    """On many rows, from a fit to the sample, so that few passes are needed."""
    logit, data, penalty = likelihood
    zero = np.zeros(logit.size)
    if data.whole is not None:
        return maximise(likelihood, zero)
    mild = _SAMPLE_RIDGE * np.eye(logit.size)
    if penalty is not None:
        mild += penalty * (data.sample.n / data.census.n)
    rough = maximise(Likelihood(logit, Dataset.of(data.sample, data.layout), mild), zero)
    assert isinstance(rough, Peak)
    return maximise(likelihood, rough.theta, fallback=(zero, math.log(len(logit.codes))))


def _separation(logit: Logit, found: Separated, standard: Logit) -> Separation:
    """Name the columns that the separating direction leans on, each measured in its own standard deviations."""
    design, units = logit.basis.design, f.lengths(standard.lifted(np.eye(standard.width)))
    direction = logit.coefficients(found.direction) * np.r_[1.0, logit.basis.scale[:-1]]
    sizes = np.abs(direction).max(axis=0) / np.where(units > 0, units, np.inf) / np.r_[1.0, standard.basis.scale[:-1]]
    leaning = sizes > _NAMED_SHARE * sizes[1:].max(initial=0.0)
    return Separation(
        found.complete, tuple(n for n, row in zip(design.names, design.rows, strict=True) if row and leaning[row])
    )
