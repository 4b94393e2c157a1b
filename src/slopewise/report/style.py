"""What the user asks of a figure. Every refusal begins with the option's name."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from slopewise.columns import listed
from slopewise.errors import InputError
from slopewise.report.document import GREY, Chart, Panel
from slopewise.report.scales import check_log_axes

_SCALES = ("auto", "linear", "log")
_CHOICES = {"x_scale": _SCALES, "y_scale": _SCALES, "points": ("all", "mean"), "layout": ("auto", "overlay", "grid")}
_SMALLEST, _LARGEST = 1.5, 30  # inches: labels leave no room in less, and a PNG of more takes gigabytes
_ASPECT = 0.85  # the height of a figure of which only the width is given
_APPLIES_TO = {
    "points": "fits that are drawn against an x",
    "layout": "the fits of several groups",
    "color": "a figure of one curve",
    "label": "a figure of one curve",
}


class Style(NamedTuple):
    """None leaves the choice to the chart."""

    x_scale: str = "auto"
    y_scale: str = "auto"
    x_label: str | None = None
    y_label: str | None = None
    title: str | None = None
    size: tuple[float, float] | None = None
    points: str = "all"
    color: str | None = None
    label: str | None = None
    layout: str = "auto"

    @classmethod
    def of(cls, **options: Any) -> Style:
        """From what a user gave, checked."""
        style = cls(**options)
        for name, choices in _CHOICES.items():
            value = getattr(style, name)
            if not isinstance(value, str) or value not in choices:
                raise InputError(f"{name} cannot be {value!r}. Choose from {listed(choices)}.")
        for name in ("x_label", "y_label", "title", "label"):
            value = getattr(style, name)
            if not isinstance(value, str | None):
                raise InputError(f"{name} is {value!r}. Give text, or '' for none.")
        return style._replace(size=_inches(style.size), color=_hex_colour(style.color))

    @property
    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value != self._field_defaults[name]]


PLAIN = Style()


def _inches(size: Any) -> tuple[float, float] | None:
    if size is None:
        return None
    if isinstance(size, Real):
        size = (size, max(float(size) * _ASPECT, _SMALLEST))
    sides: list[Any] = list(size) if isinstance(size, Sequence) or np.ndim(size) == 1 else []
    if len(sides) != 2 or not all(isinstance(side, Real) and _SMALLEST <= float(side) <= _LARGEST for side in sides):
        raise InputError(
            f"size must be a width and a height in inches, each from {_SMALLEST} to {_LARGEST}, such as 3.3 by 2.8."
        )
    return float(sides[0]), float(sides[1])


def _hex_colour(color: Any) -> str | None:
    if color is None:
        return None
    from matplotlib.colors import is_color_like, to_hex

    if not is_color_like(color):
        raise InputError(f"color cannot be {color!r}. Give a colour's name, such as 'black', or a code, as '#0072b2'.")
    return to_hex(color)


def styled(chart: Chart, style: Style, handled: Collection[str] = ()) -> Chart:
    """The chart as it was asked for. `handled` names the options that its maker has already followed."""
    usable = {*handled, *(("color", "label") if chart.one_curve else ())}
    for name in style.given:
        if name in _APPLIES_TO and name not in usable:
            raise InputError(f"{name} applies only to {_APPLIES_TO[name]}. Leave it out.")
    panels = list(chart.panels)
    for i in range(len(panels) if chart.arrangement == "grid" else 1):
        panels[i] = _with_axes(panels[i], style)
    if chart.arrangement == "residuals":
        panels[1] = panels[1]._replace(x_label=panels[0].x_label, log_x=panels[0].log_x)
    if style.title is not None and chart.arrangement == "grid":
        chart = chart._replace(title=style.title)
    elif style.title is not None:
        panels[0] = panels[0]._replace(title=style.title, equation="")
    if style.color is not None:
        panels = [in_one_colour(panel, style.color) for panel in panels]
    if style.label is not None:
        panels[0] = named(panels[0], style.label)
    check_log_axes(panels)
    return chart._replace(panels=panels, size=style.size)


def _with_axes(panel: Panel, style: Style) -> Panel:
    return panel._replace(
        x_label=panel.x_label if style.x_label is None else style.x_label,
        y_label=panel.y_label if style.y_label is None else style.y_label,
        log_x=panel.log_x if style.x_scale == "auto" else style.x_scale == "log",
        log_y=panel.log_y if style.y_scale == "auto" else style.y_scale == "log",
    )


def in_one_colour(panel: Panel, colour: int | str) -> Panel:
    return panel._replace(marks=[m if m.colour == GREY else m._replace(colour=colour) for m in panel.marks])


def named(panel: Panel, label: str) -> Panel:
    """With one entry in the legend, for the curve and its points."""
    return panel._replace(marks=[m._replace(label=label if m.kind == "line" else "") for m in panel.marks])
