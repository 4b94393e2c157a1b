"""What Slopewise raises. Every message names the cause and what to do next."""


class InputError(ValueError):
    """A file, column, formula or option cannot be used as given."""


class FitError(RuntimeError):
    """The input is sound, but no converged answer was found."""


class FitWarning(UserWarning):
    """An answer was returned, and part of it is meaningless."""
