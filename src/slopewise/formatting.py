"""Numbers rounded to what their uncertainty supports."""

import math

_ERROR_DIGITS = 3
_PLAIN = range(-4, 7)  # powers of ten that are written without an exponent


def general(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "n/a"
    text = f"{value:.{digits}g}"
    if "e" in text and 1 <= abs(value) < 10**_PLAIN.stop:
        return f"{float(text):.0f}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def to_error(value: float, error: float) -> str:
    """`value`, down to the last digit shown of `error`."""
    if not math.isfinite(value) or not 0 < error < math.inf:
        return general(value, 10 if error == 0 else 6)
    if error < 1e-13 * abs(value):
        return general(value, 15)
    last = math.floor(math.log10(float(f"{error:.{_ERROR_DIGITS}g}"))) - _ERROR_DIGITS + 1
    first = math.floor(math.log10(max(abs(value), error)))
    if first in _PLAIN or (first > 0 and last <= 0):
        return f"{round(value, -last) + 0.0:.{max(-last, 0)}f}"
    return f"{round(value / 10.0**first, first - last) + 0.0:.{first - last}f}e{first}"


def plus_minus(value: float, error: float) -> str:
    if math.isnan(error):
        return to_error(value, error)
    return f"{to_error(value, error)} ± {to_error(error, error)}"


def interval(low: float, high: float, error: float) -> str:
    if math.isnan(low) or math.isnan(high):
        return ""
    if math.isinf(low) or math.isinf(high):
        end = general(high if math.isinf(low) else low)
        return (
            "no limit"
            if math.isinf(low) and math.isinf(high)
            else f"below {end}"
            if math.isinf(low)
            else f"above {end}"
        )
    error = min(error, high - low) if math.isfinite(error) else high - low
    return f"{to_error(low, error)} to {to_error(high, error)}"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.2g}"


def share(value: float) -> str:
    """A number like R², with enough digits to tell it from 1."""
    if not 0.999 < value < 1:
        return general(value)
    return f"{value:.{min(2 - math.floor(math.log10(1 - value)), 15)}f}"
