"""Options of `fit` that `compare` or `descend` take too."""

from collections.abc import Sequence
from typing import Any

from slopewise.cli import common as c


def _ranges(flag: str, texts: Sequence[str]) -> dict[str, tuple[Any, Any]]:
    return {name: c.span(flag, text) for name, text in c.pairs(flag, texts).items()}


sigma_x_and_loss = c.together(
    c.option("--sigma-x", "S", "The known uncertainty of x. Needs --sigma."),
    c.option("--loss", "huber", "Discount rows far from the curve."),
)
fixed = c.option("--fixed", "k=V", "Hold a parameter at a value.", c.pairs, multiple=True)
bounds = c.option("--bounds", "k=LO:HI", "Keep a parameter in a range.", _ranges, multiple=True)
