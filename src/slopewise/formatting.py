"""Numbers rounded to what their uncertainty supports."""

import math
from decimal import Decimal
from numbers import Real
from typing import Self

_ERROR_DIGITS = 3
_PLAIN = range(-4, 7)  # powers of ten that are written without an exponent
_ROUNDING = 1e-13  # of a value: an error below this is lost in its last digits
_FLOAT_DIGITS = 15
_LEAST_P = 0.0001
_NEARLY_ONE = 0.999


class Numeric(str):
    """Text that is a numeral, or two with a sign or a word between them. A renderer may set it as mathematics.

    Whatever is built from it is ordinary text again, as is a label that only looks like a number.
    """

    numerals: tuple[str, ...]
    joiner: str

    def __new__(cls, *numerals: str, joiner: str = "") -> Self:
        text = super().__new__(cls, joiner.join(numerals))
        text.numerals, text.joiner = numerals, joiner
        return text


def _pair(first: str, joiner: str, second: str) -> str:
    if isinstance(first, Numeric) and isinstance(second, Numeric):
        return Numeric(first, second, joiner=joiner)
    return first + joiner + second


def as_cell(value: object) -> str:
    """A count, or a label of any type, in full."""
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value)
    return Numeric(str(value)) if is_number else str(value)


def thousands(count: int) -> str:
    """With commas. Mathematics would space one as punctuation, so a count that has any is text."""
    text = f"{count:,}"
    return text if "," in text else Numeric(text)


def decimals(value: float, places: int) -> str:
    return Numeric(f"{value:.{places}f}") if math.isfinite(value) else str(value)


def general(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else str(value)
    text = f"{value:.{digits}g}"
    if "e" in text and 1 <= abs(value) < 10**_PLAIN.stop:
        return decimals(float(text), 0)
    return Numeric(text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-"))


def to_error(value: float, error: float, beside: float = 0.0) -> str:
    """`value`, down to the last digit shown of `error`. It has an exponent when the number `beside` it has one."""
    if not math.isfinite(value) or not 0 < error < math.inf:
        return general(value, 10 if error == 0 else 6)
    if error < _ROUNDING * abs(value):
        return general(value, _FLOAT_DIGITS)
    last = math.floor(math.log10(float(f"{error:.{_ERROR_DIGITS}g}"))) - _ERROR_DIGITS + 1
    partner = abs(beside) if error >= _ROUNDING * abs(beside) else 0.0
    first = math.floor(math.log10(max(abs(value), error, partner)))
    if first in _PLAIN or (first > 0 and last <= 0):
        return decimals(round(value, -last) + 0.0, max(-last, 0))  # adding 0.0 drops the sign of -0.0
    rounded = Decimal(float(value)).quantize(Decimal(1).scaleb(last))
    return Numeric(f"{rounded:e}".replace("e+", "e") if rounded else "0")


def plus_minus(value: float, error: float) -> str:
    if math.isnan(error):
        return to_error(value, error)
    return _pair(to_error(value, error), " ± ", to_error(error, error, value))


def interval(low: float, high: float, error: float) -> str:
    if math.isnan(low) or math.isnan(high):
        return ""
    if math.isinf(low):
        return "no limit" if math.isinf(high) else f"below {general(high)}"
    if math.isinf(high):
        return f"above {general(low)}"
    error = min(error, high - low) if math.isfinite(error) else high - low
    return _pair(to_error(low, error, high), " to ", to_error(high, error, low))


def p_value(p: float) -> str:
    if math.isnan(p):
        return ""
    return Numeric(f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.2g}")


def share(value: float) -> str:
    """A number like R², with enough digits to tell it from 1."""
    if not _NEARLY_ONE < value < 1:
        return general(value)
    return decimals(value, min(2 - math.floor(math.log10(1 - value)), _FLOAT_DIGITS))
