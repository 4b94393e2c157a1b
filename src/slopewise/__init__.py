"""Fit lines and curves to measurements, with honest uncertainties."""

from slopewise.errors import FitError, FitWarning, InputError
from slopewise.results.fit import Fit
from slopewise.results.result import Estimate, Note
from slopewise.verbs.fit import fit
from slopewise.verbs.read import example, read

__version__ = "0.1.0"

__all__ = [
    "Estimate",
    "Fit",
    "FitError",
    "FitWarning",
    "InputError",
    "Note",
    "example",
    "fit",
    "read",
]
