"""Fit lines and curves to measurements, with honest uncertainties."""

from slopewise.errors import FitError, FitWarning, InputError
from slopewise.results.classifier import Classifier
from slopewise.results.comparison import Comparison
from slopewise.results.descent import Descent
from slopewise.results.fit import Fit
from slopewise.results.fits import Fits
from slopewise.results.result import Estimate, Note
from slopewise.verbs.classify import classify
from slopewise.verbs.compare import compare
from slopewise.verbs.descend import descend
from slopewise.verbs.fit import fit
from slopewise.verbs.fit_each import fit_each
from slopewise.verbs.load import load
from slopewise.verbs.read import example, read

__version__ = "0.1.0"

__all__ = [
    "Classifier",
    "Comparison",
    "Descent",
    "Estimate",
    "Fit",
    "FitError",
    "FitWarning",
    "Fits",
    "InputError",
    "Note",
    "classify",
    "compare",
    "descend",
    "example",
    "fit",
    "fit_each",
    "load",
    "read",
]
