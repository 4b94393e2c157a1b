"""NIST's certified regression problems, read in place from ../shared/nist."""

import json
import math
from pathlib import Path

import slopewise as sw

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "nist"


def problems(kind):
    certified = FOLDER / "certified.json"
    return json.loads(certified.read_text())[kind] if certified.exists() else {}


def table(kind, name):
    return sw.read(FOLDER / kind / f"{name}.csv")


def digits(value, certified):
    """The log relative error, capped at the 15 digits that a float can hold."""
    error = abs(value - certified) / (abs(certified) or 1.0)
    return min(-math.log10(error), 15.0) if error else 15.0


def worst_digits(values, problem, field="value"):
    return min(digits(values[name], float(each[field])) for name, each in problem["parameters"].items())
