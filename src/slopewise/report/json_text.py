"""Plain values as JSON that people can read."""

import json
from typing import Any

MAX_SAVED_BYTES = 256 << 20
"""Parsing takes about six times this much memory. It holds the covariance of some 3,000 coefficients."""

_WIDTH = 120


def as_json(value: Any, indent: str = "") -> str:
    """Whatever is short, and any list of numbers, stays on one line. The text is ASCII."""
    is_flat_list = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    if is_flat_list or not isinstance(value, dict | list):
        return json.dumps(value, allow_nan=False)
    inner = indent + " "
    if isinstance(value, dict):
        parts = [f"{json.dumps(str(key))}: {as_json(item, inner)}" for key, item in value.items()]
    else:
        parts = [as_json(item, inner) for item in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    if sum(len(part) + 2 for part in parts) <= _WIDTH:
        return opening + ", ".join(parts) + closing
    return f"{opening}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{closing}"
