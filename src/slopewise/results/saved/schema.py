"""What loading reads of a saved file, as types that msgspec checks. Other entries are ignored.

Import it only to load a result, so that a fit never waits for msgspec.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert, field
from msgspec.structs import astuple

from slopewise.columns import Array, Column, Kind
from slopewise.data.layout import Layout
from slopewise.data.values import Coding
from slopewise.data.written import Style
from slopewise.errors import InputError
from slopewise.notes import Note, Test
from slopewise.penalty import Shrinkage

T = TypeVar("T")

_LARGEST = float(np.finfo(float).max)
_LONGEST_CAUSE = 200  # characters: a cause may quote the file

Count = Annotated[int, Meta(ge=0)]
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
Number = float | None
"""None stands for NaN and infinity, which JSON lacks."""
Label = str | bool | int | float | None
Texts = tuple[str, ...]
Tree = list[Any]
"""An expression, which `node_from` checks."""


@contextmanager
def undamaged(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while rebuilding a result into one clear error."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        cause = str(error)[:_LONGEST_CAUSE]
    except KeyError as error:
        cause = f"{error} is missing"
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError):
        cause = "its parts do not fit together"
    else:
        return
    raise InputError(f"{name} is damaged: {cause}. Fit the data and save it again.") from None


def require(condition: object, cause: str) -> None:
    if not condition:
        raise ValidationError(cause)


def checked(value: Any, schema: type[T]) -> T:
    return convert(value, schema, dec_hook=_array)


def _array(_: type, value: Any) -> Array:
    try:
        return np.array(convert(value, list[Number | list[Number]]), dtype=float)
    except (ValidationError, ValueError):
        raise TypeError("Expected a list or a matrix of numbers") from None  # msgspec adds where


def shaped(array: Array, *shape: int) -> Array:
    """The array, which must have this shape. -1 is any length."""
    if not array.size and shape[0] == 0:
        return np.empty([max(length, 0) for length in shape])
    fits = array.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    require(fits, "a list of numbers has the wrong length")
    return array


def or_nan(number: Number) -> float:
    return math.nan if number is None else number


def with_nans(numbers: Mapping[str, Number]) -> dict[str, float]:
    return {name: or_nan(number) for name, number in numbers.items()}


class SavedNote(Struct):
    code: str
    message: str

    def restored(self) -> Note:
        return Note(self.code, self.message)


class SavedTest(Struct):
    statistic: float
    dof: tuple[int, int]
    p_value: float
    sentence: str

    def restored(self) -> Test:
        return Test(*astuple(self))


class SavedParameter(Struct):
    value: Number
    stderr: Number


class SavedStyle(Struct):
    order: Literal["dmy", "mdy", "ymd"] | None
    unit: str
    decimal_comma: bool
    missing: Texts


class SavedColumn(Struct):
    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    epoch: int = 0
    style: SavedStyle | None = None


class SavedLayout(Struct):
    x: list[SavedColumn]
    y: SavedColumn
    extra: list[SavedColumn]
    passed_over: Texts
    responses: tuple[SavedColumn, ...] = ()

    def restored(self) -> Layout:
        saved = [*self.x, self.y, *self.extra]
        codings = {c.name: Coding(c.kind, c.levels, c.epoch) for c in (*saved, *self.responses) if c.kind != "number"}
        for name, coding in codings.items():
            require(coding.levels or coding.unit, f"column {name!r} has neither labels nor a unit of time")
        styles = {c.name: Style(*astuple(c.style)) for c in saved if c.style}
        columns = tuple(Column(c.name, c.kind) for c in saved)
        k = len(self.x)
        responses = tuple(Column(c.name, c.kind) for c in self.responses)
        return Layout(columns[:k], columns[k], columns[k + 1 :], codings, self.passed_over, styles, responses)


class SavedBlock(Struct):
    numbers: list[Count]
    columns: Array
    w: Array | None
    noise_column: Array | None = field(name="sigma_x")


class SavedRows(Struct):
    read: str
    places: Texts
    used: SavedBlock
    extremes: SavedBlock | None
    left_out: SavedBlock | None
    matrix: Array | None = None


class SavedCurve(Struct, tag_field="kind", tag="curve"):
    expression: Tree
    names: Texts


class SavedBasis(Struct, tag_field="kind", tag="basis"):
    bases: list[Tree]
    chains: tuple[tuple[Count, ...], ...]
    intercept: bool
    offset: Tree
    centre: Array
    scale: Array


class SavedDiagnostics(Struct):
    hc3: dict[str, Number]
    discounted: list[Count]
    ratio_advice: Texts


class SavedVariance(Struct):
    covariate: Annotated[int, Meta(ge=-1)]
    knots: Array
    variances: Array


class SavedCorrection(Struct):
    kind: Literal["uneven", "serial", "overdispersed"]
    factor: Array
    dof: Annotated[float, Meta(gt=0)]
    variance: SavedVariance


class SavedResponse(Struct):
    n: Annotated[int, Meta(gt=0)]
    size: Annotated[float, Meta(gt=0)]
    residual_norm: Finite
    loss_norm: Finite
    totals: tuple[Finite, Finite]
    loadings: Array
    ranges: Array
    correction: SavedCorrection | None


class SavedShrinkage(Struct):
    kind: Literal["ridge", "lasso"]
    strength: Finite
    chosen_by: Literal["user", "cross-validation"]
    effective_parameters: Finite
    cross_validated_error: Finite
    dropped: Texts

    def restored(self) -> Shrinkage:
        return Shrinkage(*astuple(self))


End = Number | Literal["inf", "-inf"]


class SavedBreak(Struct):
    lows: list[tuple[Annotated[float, Meta(ge=0)], End]]
    highs: list[tuple[Annotated[float, Meta(ge=0)], End]]
    curves: tuple[dict[str, float], dict[str, float]]
    is_corner: bool


class FitState(Struct):
    """Format 1 lacks the entries that have defaults."""

    noise: dict[str, Any]
    """For `noise_from`."""
    layout: SavedLayout = field(name="columns")
    ranges: Array
    sampled: bool
    counts: dict[str, Count]
    names: Texts
    right: Tree
    left: Tree | None
    fixed: Texts
    bounds: dict[str, tuple[Number, Number]]
    free: Texts
    at_bound: Texts
    undetermined: Texts
    shape: SavedCurve | SavedBasis
    theta: Array
    cov_factor: Array = field(name="root")
    param_cov_factor: Array | None = field(name="param_root")
    null: Array | None
    residual_norm: Number = field(name="norm")
    totals: tuple[Number, Number] | None
    scatter: tuple[Number, Number] | None
    own_notes: Count
    diagnostics: SavedDiagnostics = field(name="verdict")
    shape_null: Array | None = None
    correction: SavedCorrection | None = None
    unordered: bool = False
    interval_method: Literal["profile", "wald", ""] = ""
    intervals: dict[str, tuple[End, End]] | None = None
    deviance: Annotated[float, Meta(ge=0)] | None = None
    log_likelihood: Number = None
    joint_dof: int | None = None
    breaks: dict[str, SavedBreak] = {}
    lack_of_fit: SavedTest | None = None
    responses: tuple[SavedResponse, ...] = ()
    penalty: SavedShrinkage | None = None


class SavedFit(Struct):
    model: str
    equation: str
    origin: float
    n: Count
    parameters: dict[str, SavedParameter]
    alternatives: dict[str, dict[str, Number]]
    notes: list[SavedNote]
    excluded: list[Count]
    state: FitState
    rows: SavedRows | None = None
