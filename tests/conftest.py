import numpy as np
import pytest

from slopewise.cli import main


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def line():
    """Slope 2.99761905 ± 0.02780044, intercept 2.03571429."""
    return {"x": np.arange(1.0, 9), "y": np.array([5.1, 7.9, 11.2, 13.8, 17.1, 20.2, 22.8, 26.1])}


@pytest.fixture
def command(capsys):
    """Runs the command line, and gives its exit code, output and errors."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, args)))
        return stop.value.code, *capsys.readouterr()

    return run
