"""Fit lines and curves to measurements, with honest uncertainties."""

from importlib import import_module
from typing import Any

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

_LATER = {
    "descend": "verbs.descend",
    "classify": "verbs.classify",
    "compare": "verbs.compare",
    "fit_each": "verbs.fit_each",
    "load": "verbs.load",
    "Descent": "results.descent",
    "Classifier": "results.classifier",
    "Comparison": "results.comparison",
    "Fits": "results.fits",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(name)
    return getattr(import_module(f"slopewise.{_LATER[name]}"), name)
