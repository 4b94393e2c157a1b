"""What the page has chosen, and the arguments of a verb that this makes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from slopewise.columns import number_or_text, typed_end
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.models.catalogue import lookup, takes_many_x
from slopewise.models.parser import names_of, parse
from slopewise.verbs.roles import Given, choose
from slopewise.web import limits

Text = Annotated[str, Field(max_length=limits.TEXT)]
ByName = Annotated[dict[Text, Text], Field(max_length=limits.COEFFICIENTS)]
Span = tuple[FiniteFloat, FiniteFloat]
Questions = Annotated[list[Text], Field(max_length=limits.QUESTIONS)]


class Choices(BaseModel):
    """Everything is as typed, and empty text means not given."""

    model_config = ConfigDict(extra="forbid")

    source: Text
    reading: dict[Literal["sheet", "cells", "decimal", "encoding", "dates", "missing"], Text] = {}
    x: Annotated[list[Text], Field(max_length=limits.COLUMNS)] = []
    y: Text = ""
    model: Text = "line"
    models: Annotated[list[Text], Field(max_length=limits.MODELS)] = []
    sigma: Text = ""
    sigma_x: Text = ""
    weights: Text = ""
    loss: Literal["squares", "huber"] = "squares"
    profile: bool = False
    start: ByName = {}
    fixed: ByName = {}
    bounds: Annotated[dict[Text, tuple[Text, Text]], Field(max_length=limits.COEFFICIENTS)] = {}
    exclude: Annotated[list[Annotated[int, Field(ge=0, lt=1 << 62)]], Field(max_length=limits.EXCLUDED)] = []
    x_range: tuple[Text, Text] = ("", "")
    predict: Questions = []
    invert: Questions = []
    derive: Questions = []
    new_reading: Text = ""
    method: Text = "batch"
    rate: Text = ""
    steps: Annotated[int, Field(ge=0, le=limits.STEPS)] = 200
    descent_start: ByName = {}
    window: tuple[Span, Span] | None = None

    @property
    def read_as(self) -> dict[str, Any]:
        return {name: text for name, text in self.reading.items() if text.strip()}

    def with_columns(self, table: Table) -> Choices:
        """With a first guess where no column is chosen, so that there is a fit to see at once."""
        names = [column.name for column in table.columns]
        if self.x and all(name in names for name in (*self.x, self.y)):
            return self
        try:
            x, y, _ = choose(Given(table, None, None))
        except InputError:
            usable = [column for column in table.columns if column.kind != "text"]
            if len(usable) < 2:
                raise
            x, y = usable[:1], usable[1]
        return self.model_copy(update={"x": [x[0].name], "y": y.name})

    def columns_for(self, model: str) -> dict[str, Any]:
        """`x` and `y`, except where a formula names its own."""
        x = self.x if takes_many_x(model) else self.x[0]
        if lookup(model):
            return {"x": x, "y": self.y}
        formula = parse(model)
        stands_for_y = formula.left is None or "y" in names_of(formula.left)
        return ({"x": x} if "x" in names_of(*formula) else {}) | ({"y": self.y} if stands_for_y else {})

    def rows_and_trust(self) -> dict[str, Any]:
        """The options that every view shares, whatever the model."""
        window = tuple(map(typed_end, self.x_range))
        return given(
            sigma=number_or_text(self.sigma),
            sigma_x=number_or_text(self.sigma_x),
            loss="" if self.loss == "squares" else self.loss,
            weights=number_or_text(self.weights),
            exclude=sorted(set(self.exclude)),
            x_range=window if window != (None, None) else "",
        )

    def constraints(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """`start`, `fixed` and `bounds`, of all the parameters or of those among `names`."""

        def kept(values: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in values.items() if names is None or name in names}

        ends = {k: tuple(map(typed_end, v)) for k, v in self.bounds.items()}
        return given(
            start=kept(numbers_by_name(self.start)),
            fixed=kept(numbers_by_name(self.fixed)),
            bounds=kept({name: pair for name, pair in ends.items() if pair != (None, None)}),
        )

    def for_fit(self) -> dict[str, Any]:
        return self.columns_for(self.model) | self.rows_and_trust() | self.constraints()


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in ("", [], {})}


def numbers_by_name(texts: dict[str, str]) -> dict[str, float | str]:
    return {name: number_or_text(text) for name, text in texts.items() if text.strip()}
