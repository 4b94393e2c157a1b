"""What the user asks of a figure."""

from typing import NamedTuple


class Style(NamedTuple):
    """None leaves the choice to the chart."""

    x_scale: str = "auto"


PLAIN = Style()
