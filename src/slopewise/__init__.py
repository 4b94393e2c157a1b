"""Fit lines and curves to measurements, with honest uncertainties."""

from slopewise.classification.result import Classifier
from slopewise.classification.verb import classify
from slopewise.descent.result import Descent
from slopewise.descent.verb import descend
from slopewise.errors import FitError, FitWarning, InputError
from slopewise.groups.result import Fits
from slopewise.groups.verb import fit_each
from slopewise.loading import load
from slopewise.notes import Estimate, Note, Test
from slopewise.results.comparison import Comparison
from slopewise.results.fit import Fit
from slopewise.verbs.compare import compare
from slopewise.verbs.fit import fit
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
    "Test",
    "classify",
    "compare",
    "descend",
    "example",
    "fit",
    "fit_each",
    "load",
    "read",
]
