"""A layout as plain values: the columns' names, the labels of categories, and the day that dates count from."""

from __future__ import annotations

from typing import Any, get_args

from slopewise.columns import Column, Kind
from slopewise.data.layout import Layout
from slopewise.data.values import Coding
from slopewise.data.written import Style
from slopewise.results.result import strict
from slopewise.results.saved.values import require, texts, typed, undamaged


def layout_state(layout: Layout) -> dict[str, Any]:
    """Strict JSON. It says nothing of where the columns came from."""

    def described(column: Column) -> dict[str, Any]:
        state: dict[str, Any] = {"name": column.name, "kind": column.kind}
        coding = layout.codings.get(column.name)
        if coding is not None and coding.kind == "text":
            state["levels"] = strict(coding.levels)
        elif coding is not None and coding.kind == "date":
            state["epoch"] = int(coding.epoch)
        if column.name in layout.styles:
            state["style"] = layout.styles[column.name]._asdict()
        return state

    return {
        "x": list(map(described, layout.x)),
        "y": described(layout.y),
        "extra": list(map(described, layout.extra)),
        "passed_over": list(layout.passed_over),
    }


def layout_from(state: Any) -> Layout:
    """The inverse of `layout_state`. Anything else is an InputError."""
    codings: dict[str, Coding] = {}
    styles: dict[str, Style] = {}

    def column(described: Any) -> Column:
        name, kind = typed(described["name"], str), described["kind"]
        require(kind in get_args(Kind), f"column {name!r} is of no known kind")
        if kind == "text":
            levels = tuple(typed(described["levels"], list))
            require(not any(isinstance(level, list | dict) for level in levels), f"a label of {name!r} is no label")
            codings[name] = Coding(kind, levels)
        elif kind != "number":
            codings[name] = Coding(kind, epoch=typed(described["epoch"], int) if kind == "date" else 0)
            require(codings[name].unit, f"column {name!r} has no first date")
        if style := described.get("style"):
            require(style["order"] in (None, "dmy", "mdy", "ymd"), f"column {name!r} has no known order of dates")
            styles[name] = Style(
                style["order"], typed(style["unit"], str), typed(style["decimal_comma"], bool), texts(style["missing"])
            )
        return Column(name, kind)

    with undamaged():
        x, extra = (tuple(map(column, typed(state[role], list))) for role in ("x", "extra"))
        return Layout(x, column(state["y"]), extra, codings, texts(state["passed_over"]), styles)
