"""Least squares for a model that is linear in its parameters, to the last digit that float64 data can give.

One pass of cross-products gives a first answer. On many rows it stands if its own rounding is provably small.
Otherwise, and always on few rows, it is corrected from residuals that are computed exactly.
"""

import decimal
import math
from contextlib import nullcontext
from decimal import Decimal
from functools import partial

import numpy as np

from slopewise.algebra import factor as f
from slopewise.algebra.factor import EPS, Factor
from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.threads import serial_blas
from slopewise.estimates import Estimates
from slopewise.models import expression as e
from slopewise.models.design import Basis, Design
from slopewise.solve.domain import refuse_undefined
from slopewise.solve.linear.exact import Products, exact_products, two_sum
from slopewise.solve.linear.moments import Moments, cache_rows, moments_of, weighted_matrix

_FEW_CELLS = 20_000  # up to here an exact correction takes under a millisecond, so it is always made
_TOLERANCE = 2e-10  # the relative rounding allowed in a coefficient or in the residual sum, on many rows
_OF_ERROR = 1e-8  # or this share of its standard error, for a coefficient near zero
_RANK_TOLERANCE = 1e-13
_NEGLIGIBLE = 1e-24  # of the fitted terms: just above the rounding of the exact products
_EXACT_SUM = 1e-12  # the relative error allowed in the residual sum, after exact corrections
_THREADS_SLOWER = range(33, 400)  # the sizes of a Cholesky factorisation that BLAS's threads only delay
_MOST_CORRECTIONS = 10
_WIDE = decimal.Context(prec=60, traps=[])


def solve_linear(design: Design, data: Rows) -> Estimates:
    moments = moments_of(design, data)
    if not moments.sound():
        refuse_undefined([*design.bases, design.offset], data)
    basis, gram, active = moments.basis, moments.gram, design.active
    # The residual is v Z. Without an intercept, the row of ones only undoes the shift of the response.
    v = np.zeros(design.height)
    v[0], v[-1] = 0.0 if design.intercept else basis.centre[-1] * basis.scale[-1], 1.0
    with serial_blas() if design.height in _THREADS_SLOWER else nullcontext():
        factor = f.by_cholesky(gram[active, active])
    if factor is not None:
        v[active] -= factor.cov_factor.dot(gram[active].dot(v).dot(factor.cov_factor))
    else:
        r = data.reduce(partial(_r_factor, basis), f.merge_r_factors)
        factor = f.by_svd(r[:, active], _RANK_TOLERANCE, _rounding_noise(basis, math.sqrt(gram[0, 0]))[active])
        v[active] -= factor.cov_factor @ (factor.left @ (r @ v))
    cov_factor = _with_ones_row(factor.cov_factor, design)
    param_cov_factor = basis.to_params(cov_factor)
    v, low, squares, values = _polish(moments, factor, data, v, f.lengths(param_cov_factor))
    theta = (v + low)[:-1] / -basis.scale[-1]
    theta[0] += basis.centre[-1]
    null = shape_null = None
    undetermined: tuple[str, ...] = ()
    if factor.null is not None:
        shape_null = _with_ones_row(factor.null, design)
        null = basis.to_params(shape_null)
        unit_errors = f.lengths(basis.to_params(_with_ones_row(np.diag(1 / factor.column_norms), design)))
        undetermined = tuple(
            name for name, moved in zip(design.names, f.moved_by(null, unit_errors), strict=True) if moved
        )
    return Estimates(
        basis,
        theta,
        cov_factor,
        dict(zip(design.names, values, strict=True)),
        param_cov_factor,
        math.sqrt(squares) / basis.scale[-1],
        null,
        undetermined,
        totals=moments.totals() if design.offset == e.ZERO else None,
        shape_null=shape_null,
    )


def _polish(
    moments: Moments, factor: Factor, data: Rows, v: Array, unit_errors: Array
) -> tuple[Array, Array, float, list[float]]:
    """Take the cheapest way to enough digits. Returns v in two parts, the residual sum of squares, the parameters.

    Let s be the size of the terms that cancel in the residual r, and k the condition number of the scaled design, for
    which the root of the largest variance inflation stands. To first order, as in Björck's analysis of least squares:

    - The normal equations err by eps*s*k in the fitted values, and by eps*s² in the residual sum.
    - One correction from rounded residuals leaves eps*(s + k*|r|).
    - Corrections from exact residuals shrink the error by eps*k² each, or by eps*k after a QR.

    An error d in the fitted values moves a parameter by at most d times its standard error for unit scatter.
    """
    basis, gram, active = moments.basis, moments.gram, moments.basis.design.active
    size = math.sqrt((v * v).dot(gram.diagonal()))  # of the terms that cancel in the residual
    low = np.zeros(len(v))
    if moments.n * len(v) > _FEW_CELLS:
        condition = math.sqrt(factor.inflation)
        squares = float(v @ gram @ v)
        values = parameters_of(basis, v, low)
        with np.errstate(all="ignore"):
            least = basis.scale[-1] * np.min(np.abs(values) / unit_errors, initial=np.inf)
        scatter = math.sqrt(max(squares - 64 * EPS * size**2, 0.0) / moments.n)
        allowed = max(_TOLERANCE * least, _OF_ERROR * scatter) / EPS
        if factor.left is None and EPS * size**2 <= _TOLERANCE * squares and size * condition <= allowed:
            return v, low, squares, values
        if size + condition * math.sqrt(max(squares, 0.0)) <= allowed:
            products = data.reduce(partial(_rounded_products, basis, v))
            step = products[active] @ factor.cov_factor
            squares = products[-1] - step @ step
            v[active] -= factor.cov_factor @ step
            noise = EPS * size
            at_rounding = squares < noise**2  # the data is exact, and its residual is only its own rounding
            if at_rounding or noise**2 + noise * math.sqrt(squares / moments.n) <= _TOLERANCE * squares:
                return v, low, max(squares, 0.0), parameters_of(basis, v, low)
    last = math.inf
    for turn in range(_MOST_CORRECTIONS):
        exact = data.reduce(partial(exact_products, basis, v, low if turn else None), Products.merge)
        step = exact.totals()[active].dot(factor.cov_factor)
        reduction = float(step.dot(step))
        low[active] -= factor.cov_factor.dot(step)
        squares = exact.squares - reduction
        doubt = factor.contraction * reduction
        settled = math.sqrt(reduction) * factor.contraction <= _NEGLIGIBLE * size
        if settled and squares <= 8 * doubt + (_NEGLIGIBLE * size) ** 2:
            squares = 0.0
            break
        if (settled and doubt <= _EXACT_SUM * squares) or reduction >= last:
            break
        v, low = two_sum(v, low)
        last = reduction
    floor = (unit_errors * (_NEGLIGIBLE * size / basis.scale[-1])).tolist()
    values = [
        0.0 if abs(value) <= tiny else value for value, tiny in zip(parameters_of(basis, v, low), floor, strict=True)
    ]
    return v, low, max(squares, 0.0), values


def parameters_of(basis: Basis, v: Array, low: Array) -> list[float]:
    """The model's own parameters. Undoing the shift can cancel many digits, so it is done with 60."""
    design = basis.design
    with decimal.localcontext(_WIDE):
        wide = [Decimal(a) + Decimal(b) for a, b in zip(v.tolist(), low.tolist(), strict=True)]
        raw = design.unshift(wide, list(map(Decimal, basis.centre)), list(map(Decimal, basis.scale)))
        return [0.0 - float(raw[row] / raw[-1]) / m for row, m in zip(design.rows, design.multipliers, strict=True)]


def _with_ones_row(rows: Array, design: Design) -> Array:
    return rows if design.intercept else np.concatenate([np.zeros((1, rows.shape[1])), rows])


def _rounding_noise(basis: Basis, ones_norm: float) -> Array:
    """The rounding in each row of the design, which a shift does not remove: Celsius and Fahrenheit differ by it."""
    noise = np.zeros(basis.design.height)
    for chain, centre, scale in zip(basis.design.chains, basis.centre, basis.scale, strict=True):
        if len(chain) == 1:
            noise[chain[0]] = 16 * EPS * abs(centre) * scale * ones_norm
    return noise


def _r_factor(basis: Basis, block: Block) -> Array:
    height = basis.design.height
    return f.r_factor(weighted_matrix(basis, piece) for piece in block.split(max(cache_rows(height), 8 * height)))


def _rounded_products(basis: Basis, v: Array, block: Block) -> Array:
    """Z r in plain float64, with r'r in the place of the response's row."""
    total = np.zeros(len(v))
    for piece in block.split(cache_rows(len(v))):
        z = weighted_matrix(basis, piece)
        z[-1] = v.dot(z)
        total += z.dot(z[-1])
    return total
