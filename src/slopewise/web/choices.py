"""What the page has chosen, and the arguments of a verb that this makes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, create_model

from slopewise.columns import number_or_text, typed_end
from slopewise.data.tables import Table
from slopewise.errors import InputError
from slopewise.models.catalogue import takes_many_x
from slopewise.models.parser import names_of, parse
from slopewise.models.rates.language import INITIAL, RATE
from slopewise.models.statements import names_in, statements
from slopewise.models.sums import name_of
from slopewise.verbs.roles import Given, choose
from slopewise.verbs.spec import OPTIONS, READING, Spec
from slopewise.web import limits

Text = Annotated[str, Field(max_length=limits.TEXT)]
Pair = tuple[Text, Text]
ByName = Annotated[dict[Text, Text], Field(max_length=limits.COEFFICIENTS)]
PairsByName = Annotated[dict[Text, Pair], Field(max_length=limits.COEFFICIENTS)]
RowNumbers = Annotated[list[Annotated[int, Field(ge=0, lt=1 << 62)]], Field(max_length=limits.EXCLUDED)]
Span = tuple[FiniteFloat, FiniteFloat]
Questions = Annotated[list[Text], Field(max_length=limits.QUESTIONS)]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, "", [], {})}


def numbers_by_name(texts: dict[str, str]) -> dict[str, float | str]:
    return {name: number_or_text(text) for name, text in texts.items() if text.strip()}


def _range(texts: Pair) -> tuple[Any, Any] | None:
    low, high = map(typed_end, texts)
    return None if low is None and high is None else (low, high)


def _ranges_by_name(pairs: dict[str, Pair]) -> dict[str, tuple[Any, Any]]:
    return {name: ends for name, texts in pairs.items() if (ends := _range(texts))}


# For each syntax of an option: what the page sends, the same when left empty, and how it becomes the verb's argument.
_SYNTAX: dict[str, tuple[Any, Any, Callable[[Any], Any]]] = {
    "text": (Text, "", number_or_text),
    "rows": (RowNumbers, [], lambda rows: sorted(set(rows))),
    "range": (Pair, ("", ""), _range),
    "by name": (ByName, {}, numbers_by_name),
    "ranges by name": (PairsByName, {}, _ranges_by_name),
}
_OPTIONS = {
    name: _SYNTAX[option.syntax]
    for name, option in OPTIONS.items()
    if name not in ("x", "y") and option.syntax != "file"
}
_FIELDS: dict[str, Any] = {name: (sent, empty) for name, (sent, empty, _) in _OPTIONS.items()}


class Choices(create_model("Options", **_FIELDS), BaseModel):  # type: ignore[misc]
    """Everything is as typed, and empty text means not given. Each of a spec's options is a field."""

    model_config = ConfigDict(extra="forbid")

    source: Text
    reading: dict[Literal[*READING], Text] = {}  # type: ignore[valid-type]
    x: Annotated[list[Text], Field(max_length=limits.COLUMNS)] = []
    y: Text = ""
    model: Text = Spec._field_defaults["model"]
    models: Annotated[list[Text], Field(max_length=limits.MODELS)] = []
    profile: bool = False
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
            x, y, *_ = choose(Given(table, None, None))
        except InputError:
            usable = [column for column in table.columns if column.kind != "text"]
            if len(usable) < 2:
                raise
            x, y = usable[:1], usable[1]
        return self.model_copy(update={"x": [x[0].name], "y": y.name})

    def columns_for(self, model: str) -> dict[str, Any]:
        """`x` and `y`, except where a formula names its own."""
        x = self.x if takes_many_x(model) else self.x[0]
        if name_of(model):
            return {"x": x, "y": self.y}
        if states := sum(bool(RATE.match(each)) for each in statements(model)):
            is_alone = states == 1 and all(RATE.match(each) or INITIAL.match(each) for each in statements(model))
            return {"x": x} | ({"y": self.y} if is_alone or "y" in names_in(model) else {})
        if len(statements(model)) > 1:
            return {"x": x} if "x" in names_in(model) else {}
        formula = parse(statements(model)[0])
        stands_for_y = formula.left is None or "y" in names_of(formula.left)
        return ({"x": x} if "x" in names_of(*formula) else {}) | ({"y": self.y} if stands_for_y else {})

    def rows_and_noise(self) -> dict[str, Any]:
        """The options that every view shares, whatever the model."""
        return {name: value for name, value in self._arguments().items() if not isinstance(value, dict)}

    def constraints(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """The options that go by parameter, for all the parameters or for those among `names`."""
        found = {option: values for option, values in self._arguments().items() if isinstance(values, dict)}
        if names is not None:
            found = {option: {k: v for k, v in values.items() if k in names} for option, values in found.items()}
        return given(**found)

    def for_fit(self) -> dict[str, Any]:
        return self.columns_for(self.model) | self.rows_and_noise() | self.constraints()

    def _arguments(self) -> dict[str, Any]:
        """Those that differ from the verb's own defaults."""
        values = given(**{name: convert(getattr(self, name)) for name, (_, _, convert) in _OPTIONS.items()})
        return {name: value for name, value in values.items() if value != Spec._field_defaults[name]}
