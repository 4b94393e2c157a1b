"""Sums of named models, such as `3*gauss + line`: how they are spelt, and what their parameters are called."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.catalogue import CATALOGUE, CONSTANT, REGRESSION, Named, Values, lookup
from slopewise.models.expression import Node
from slopewise.models.peak_shapes import PeakShape

MAX_PEAKS = 20
MAX_PARAMETERS = 100
_TERM = re.compile(r"\s*(?:([0-9]{1,18})\s*\*\s*)?([\w-]+)\s*")
_VARIABLE = re.compile(r"\b[a-z]\w*\b(?!\()")
_OFFSET = " + c"


class Part(NamedTuple):
    kind: str
    """Its row of the catalogue."""
    label: str
    formula: str
    names: Mapping[str, str]
    """What the whole model calls each of its parameters."""

    @property
    def shape(self) -> PeakShape:
        """Of a peak."""
        shape = CATALOGUE[self.kind].peak
        assert shape is not None
        return shape

    @property
    def area(self) -> Node:
        """Of a peak, as an expression of the parameters."""
        height, _, *widths = (e.param(self.names[name]) for name in self.shape.names)
        return e.mul(height, self.shape.area(*widths))

    @property
    def is_peak(self) -> bool:
        return CATALOGUE[self.kind].peak is not None


def name_of(text: str) -> str | None:
    """The name of the model that `text` names, or the one spelling of a sum of such names."""
    if name := lookup(text):
        return name
    terms = _terms(text)
    if terms is None:
        return None
    _check(terms)
    return spelt([kind for count, kind in terms for _ in range(count)])


def spelt(kinds: Sequence[str]) -> str:
    """A part on its own keeps its count, which tells it from the model of that name."""
    runs = [(len(list(run)), kind) for kind, run in groupby(kinds)]
    return " + ".join(f"{count}*{kind}" if count > 1 or len(runs) == 1 else kind for count, kind in runs)


def _terms(text: str) -> list[tuple[int, str]] | None:
    terms = []
    for term in text.split("+"):
        found = _TERM.fullmatch(term)
        if not (found and (kind := lookup(found[2]))):
            return None
        terms.append((int(found[1] or 1), kind))
    return terms


def _check(terms: Sequence[tuple[int, str]]) -> None:
    for count, kind in terms:
        if kind == REGRESSION:
            raise InputError("'linear' cannot be part of a sum. For a sloping baseline, write line.")
        if not count:
            raise InputError(f"The sum has 0*{kind}. Leave that part out.")
    peaks = sum(count for count, kind in terms if CATALOGUE[kind].peak)
    if peaks > MAX_PEAKS:
        raise InputError(f"The sum has {peaks:,} peaks; the limit is {MAX_PEAKS}. Fit one x_range at a time.")
    size = sum(count * len(_variables(_without_offset(kind))) for count, kind in terms)
    if size > MAX_PARAMETERS:
        raise InputError(f"The sum has {size:,} parameters; the limit is {MAX_PARAMETERS}. Use fewer parts.")


def _without_offset(kind: str) -> str:
    return CATALOGUE[kind].formula.removesuffix(_OFFSET)


def _variables(formula: str) -> list[str]:
    return [name for name in dict.fromkeys(_VARIABLE.findall(formula)) if name != "x"]


def _renamed(formula: str, names: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: names.get(found[0], found[0]), formula)


def _part(kind: str, label: str, formula: str, rename: Callable[[str], str] = str) -> Part:
    names = {name: rename(name) for name in _variables(formula)}
    return Part(kind, label, _renamed(formula, names), names)


@lru_cache(maxsize=256)
def parts_of(name: str) -> tuple[Part, ...]:
    """Of a sum, or of a peak on its own baseline. Other models have none."""
    if row := CATALOGUE.get(name):
        return (_part(name, name, _without_offset(name)), _part(CONSTANT, CONSTANT, "c")) if row.peak else ()
    terms = None if name == REGRESSION else _terms(name)
    if terms is None:
        return ()
    _check(terms)
    return _numbered([kind for count, kind in terms for _ in range(count)])


def _numbered(kinds: Sequence[str]) -> tuple[Part, ...]:
    """Peaks take the first numbers. A name that other parts share takes the next that are free, from the left."""
    peaks = [i for i, kind in enumerate(kinds) if CATALOGUE[kind].peak]
    others = [i for i in range(len(kinds)) if i not in peaks]
    parts = {
        i: _part(kinds[i], f"{kinds[i]}_{number}", _without_offset(kinds[i]), f"{{}}_{number}".format)
        for number, i in enumerate(peaks, 1)
    }
    taken = {name for part in parts.values() for name in (part.label, *part.names.values())}

    def distinct(uses: Counter[str], name: str) -> str:
        if uses[name] == 1:
            return name
        free = next(each for n in range(1, MAX_PARAMETERS + 1) if (each := f"{name}_{n}") not in taken)
        taken.add(free)
        return free

    labels = Counter(kinds[i] for i in others)
    names = Counter(name for i in others for name in _variables(_without_offset(kinds[i])))
    for i in others:
        parts[i] = _part(kinds[i], distinct(labels, kinds[i]), _without_offset(kinds[i]), partial(distinct, names))
    return tuple(parts[i] for i in range(len(kinds)))


@lru_cache(maxsize=256)
def row_of(name: str) -> Named | None:
    """A row of the catalogue, or the row that a sum would have."""
    if name in CATALOGUE or not (parts := parts_of(name)):
        return CATALOGUE.get(name)
    derived = [_derived(part, text) for part in parts for text in CATALOGUE[part.kind].derived]
    return Named(
        " + ".join(part.formula for part in parts),
        f"Sum of {name}",
        partial(_canonical, parts),
        shifting=tuple(part.names[each] for part in parts for each in CATALOGUE[part.kind].shifting),
        derived=tuple(derived),
        never_negative=tuple(part.names[each] for part in parts for each in CATALOGUE[part.kind].never_negative),
    )


def _derived(part: Part, text: str) -> str:
    label, formula = text.split(" = ")
    return f"{label}{part.label.removeprefix(part.kind)} = {_renamed(formula, part.names)}"


def _canonical(parts: Sequence[Part], values: Values) -> Values:
    """Each part in its own form, unless that takes the offset which it has lost; and like peaks from left to right."""
    values = dict(values)
    for part in parts:
        if canonical := CATALOGUE[part.kind].canonical:
            own = canonical({"c": 0.0} | {name: values[whole] for name, whole in part.names.items()})
            if own["c"] == 0:
                values |= {whole: own[name] for name, whole in part.names.items()}
    ordered = dict(values)
    for kind in {part.kind for part in parts if part.is_peak}:
        alike = [part.names for part in parts if part.kind == kind]
        for place, peak in zip(alike, sorted(alike, key=lambda names: values[names["center"]]), strict=True):
            ordered |= {place[name]: values[peak[name]] for name in place}
    return ordered
