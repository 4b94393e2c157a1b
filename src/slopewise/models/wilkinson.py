"""Say what to type in place of a model in Wilkinson's notation, `y ~ a*b`, as R and statsmodels write it.

There the coefficients go unwritten and `*` crosses terms, so putting = for ~ would fit another model. Only R's `nls`
names its parameters, and the columns show which of the two is meant.
"""

import re
from collections.abc import Collection, Sequence
from itertools import count
from typing import NoReturn

from slopewise.columns import Column, find, listed, matches
from slopewise.errors import InputError
from slopewise.models.operators import ALIASES, FUNCTIONS
from slopewise.models.parser import MAX_DEPTH, TILDE_NAME, parse
from slopewise.models.printing import quote
from slopewise.models.spelling import intended

Term = tuple[str, ...]
"""The factors of a product, each as a formula spells it. The intercept has none."""

_INTERCEPT: Term = ()
_MOST_TERMS = 100  # as many as a formula may have parameters
_NUMPY = re.compile(r"\b(?:np|numpy|math)\.(?=\w+\()")
_CATEGORY = re.compile(r"(?:C|factor|as\.factor)\((.*)\)")
_POLYNOMIAL = re.compile(r"poly\((.+?),\s*(?:degree\s*=\s*)?(\d\d?)\s*(?:,\s*raw\s*=\s*\w+\s*)?\)")
_CALL = re.compile(r"([\w.]+)\s*\((.*)\)")
_BY_HAND = "Write = and a coefficient for each term, as in y = b0 + b1*u + b2*v + b3*u*v, with your columns' names."


class _NoEquivalent(Exception):
    """The notation asks for something that no formula here can say."""


def refuse(text: str, columns: Sequence[Column]) -> NoReturn:
    left, _, right = (side.strip() for side in _NUMPY.sub("", text).partition("~"))
    try:
        advice = _advice(left, right, columns)
    except _NoEquivalent as part:
        advice = f"{part} has no counterpart. {_BY_HAND}"
    raise InputError(f"A formula here has no ~, and names each parameter. {advice}")


def _advice(left: str, right: str, columns: Sequence[Column]) -> str:
    start = f"{_spelt(left, columns).removeprefix('I')} = " if left else ""
    if _names_parameters(right, columns):
        return f"Write:\n  {start}{_spelt(right, columns)}"
    responses = [column for name in _names(left) for column in matches(columns, name)]
    expansion = _Expansion(columns, responses)
    terms = sorted(expansion.terms(right, [_INTERCEPT]), key=len)
    if expansion.categories and (advice := _as_regression(terms, left, expansion)):
        return advice
    by_term = _by_category(terms, {quote(column.bare) for column in expansion.categories})
    prefix = next(p for n in count(1) if not _is_taken(p := "b" * n, columns))
    first = 0 if _INTERCEPT in by_term else 1
    products = ["*".join([f"{prefix}{i}{index}", *term]) for i, (term, index) in enumerate(by_term.items(), first)]
    if not products:
        return _BY_HAND
    return f"Write:\n  {start}{' + '.join([*products, *expansion.offsets])}"


def _is_taken(prefix: str, columns: Sequence[Column]) -> bool:
    return any(re.fullmatch(rf"{prefix}\d+", column.bare, re.IGNORECASE) for column in columns)


def _names(text: str) -> list[str]:
    return [match[0].strip("`") for match in TILDE_NAME.finditer(text)]


def _is_data(name: str, columns: Sequence[Column]) -> bool:
    return name in ("x", "pi") or bool(matches(columns, name, ignore_case=False))


def _spelt(text: str, columns: Sequence[Column]) -> str:
    """With backticks round each column whose name holds a dot, and no dot in any other name."""

    def spell(match: re.Match[str]) -> str:
        name = match[0]
        if name.startswith("`") or "." not in name:
            return name
        return quote(name) if matches(columns, name) else name.replace(".", "_")

    return TILDE_NAME.sub(spell, text)


def _names_parameters(right: str, columns: Sequence[Column]) -> bool:
    """Whether a term joins data to a name that is no column, nor a slip for one."""
    try:
        parse(_spelt(right, columns))
    except InputError:
        return False
    names = _names(right)
    unknown = {name for name in names if not _is_data(name, columns)}
    unused = [column.bare for column in columns if column.bare not in names]
    slips = {name for name in unknown for column in unused if name.lower() == column.lower() or intended(name, column)}
    if slips == unknown:
        return False
    terms = [set(_names(term)) for _, term in _split(right, "+-")]
    return any(term & unknown and term - unknown for term in terms)


def _as_regression(terms: Sequence[Term], left: str, expansion: "_Expansion") -> str:
    """`linear` takes plain columns beside an intercept, with text as categories. Empty if it cannot serve."""
    by_factor = {(quote(column.bare),): column for column in expansion.columns}
    inputs = [by_factor[term] for term in terms if term in by_factor]
    plain = len(inputs) + 1 == len(terms) and _INTERCEPT in terms and not expansion.offsets
    numeric = list(dict.fromkeys(column.bare for column in expansion.categories if column.kind != "text"))
    a_formula_serves = numeric and len(set(expansion.categories)) == 1
    if not plain or not matches(expansion.columns, left.strip("`")) or a_formula_serves:
        return ""
    first = f"First turn the values of {listed(numeric)} into words. " if numeric else ""
    return (
        f"{first}The model 'linear' takes text columns as categories. Use it with:\n"
        f"  x={[column.bare for column in inputs]!r}, y={left.strip('`')!r}"
    )


def _by_category(terms: Sequence[Term], categories: Collection[str]) -> dict[Term, str]:
    """Each product of numbers, with the `[category]` by which its coefficient differs, if it does."""
    found: dict[Term, list[str]] = {}
    for term in terms:
        numbers = tuple(factor for factor in term if factor not in categories)
        same = next((known for known in found if set(known) == set(numbers)), numbers)
        found.setdefault(same, []).extend(factor for factor in term if factor in categories)
    if crossed := next((each for each in found.values() if len(set(each)) > 1), None):
        raise _NoEquivalent(f"A coefficient that differs by both {listed(dict.fromkeys(crossed), quote=False)}")
    return {term: f"[{each[0]}]" if each else "" for term, each in found.items()}


def _split(text: str, signs: str) -> list[tuple[str, str]]:
    """The parts between these signs, outside brackets and backticks, each with the sign before it."""
    parts, sign, first, depth = [], "", 0, 0
    for match in re.finditer(r"`[^`]*`|.", text, re.DOTALL):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth > MAX_DEPTH:
            raise _NoEquivalent("Such deep nesting")
        if depth == 0 and match[0] in signs:
            parts.append((sign, text[first : match.start()].strip()))
            sign, first = match[0], match.end()
    return [*parts, (sign, text[first:].strip())]


def _union(*groups: Sequence[Term]) -> list[Term]:
    """Each term once, whatever the order of its factors."""
    terms: dict[frozenset[str], Term] = {}
    for group in groups:
        for term in group:
            terms.setdefault(frozenset(term), term)
    if len(terms) > _MOST_TERMS:
        raise _NoEquivalent(f"A model of over {_MOST_TERMS} terms")
    return list(terms.values())


def _interactions(first: Sequence[Term], second: Sequence[Term]) -> list[Term]:
    return _union([tuple(dict.fromkeys(a + b)) for a in first for b in second])


class _Expansion:
    """The notation's operators, from the loosest to the tightest: + and -, * and /, :, and ^."""

    def __init__(self, columns: Sequence[Column], responses: Sequence[Column]) -> None:
        self.columns, self.responses = columns, responses
        self.categories: list[Column] = []
        self.offsets: list[str] = []

    def terms(self, text: str, implied: Sequence[Term] = ()) -> list[Term]:
        terms = list(implied)
        for sign, part in _split(text, "+-"):
            if part == "0":
                terms = [term for term in terms if term != _INTERCEPT]
            elif sign == "-":
                dropped = list(map(frozenset, self._crossed(part)))
                terms = [term for term in terms if frozenset(term) not in dropped]
            elif part:
                terms = _union(terms, self._crossed(part))
        return terms

    def _crossed(self, text: str) -> list[Term]:
        (_, first), *rest = _split(text.replace("**", "^"), "*/")
        terms = self._interaction(first)
        for sign, part in rest:
            other = self._interaction(part)
            if sign == "*":
                terms = _union(terms, other, _interactions(terms, other))
            else:
                every_factor = tuple(factor for term in terms for factor in term)
                terms = _union(terms, _interactions([every_factor], other))
        return terms

    def _interaction(self, text: str) -> list[Term]:
        terms = [_INTERCEPT]
        for _, part in _split(text, ":"):
            terms = _interactions(terms, self._power(part))
        return terms

    def _power(self, text: str) -> list[Term]:
        (_, base), *rest = _split(text, "^")
        if not rest:
            return self._atom(base)
        if len(rest) > 1 or not rest[0][1].isdecimal():
            raise _NoEquivalent(text)
        terms = bases = self._atom(base)
        if len(bases) == 1:  # R would drop the power, which nobody who types it intends
            return [(f"{'*'.join(bases[0])}^{rest[0][1]}",)]
        for _ in range(min(int(rest[0][1]), len(bases)) - 1):
            terms = _union(terms, _interactions(terms, bases))
        return terms

    def _atom(self, text: str) -> list[Term]:
        if text == "1":
            return [_INTERCEPT]
        if text == ".":
            return [(self._column(column),) for column in self.columns if column not in self.responses]
        if len(_split(text, "|")) > 1:
            raise _NoEquivalent(f"The grouping in {text}")
        if text.startswith("(") and text.endswith(")"):
            return self.terms(text[1:-1])
        if category := _CATEGORY.fullmatch(text):
            column = find(self.columns, category[1].strip("` "))
            self.categories.append(column)
            return [(quote(column.bare),)]
        if polynomial := _POLYNOMIAL.fullmatch(text):
            base = self._arithmetic(polynomial[1])
            return [(base,), *((f"{base}^{degree}",) for degree in range(2, int(polynomial[2]) + 1))]
        if call := _CALL.fullmatch(text):
            return self._call(call[1], call[2])
        if not TILDE_NAME.fullmatch(text):
            raise _NoEquivalent(repr(text))
        return [("x",)] if text == "x" else [(self._column(find(self.columns, text.strip("`"))),)]

    def _call(self, function: str, argument: str) -> list[Term]:
        if function == "offset":
            self.offsets.append(self._arithmetic(argument))
            return []
        if function == "I":
            return [(self._arithmetic(argument),)]
        if function not in FUNCTIONS and function not in ALIASES:
            raise _NoEquivalent(f"{function}()")
        return [(self._arithmetic(f"{function}({argument})"),)]

    def _arithmetic(self, text: str) -> str:
        """An expression of columns, fit to be a factor or a base."""
        for name in _names(text):
            if not _is_data(name, self.columns):
                raise InputError(
                    f"There is no column {name!r}. The columns are {listed(c.name for c in self.columns)}."
                )
        spelt = _spelt(text.strip(), self.columns)
        try:
            root = parse(spelt).right
        except InputError:
            raise _NoEquivalent(text) from None
        return spelt if not root.args or root.op in FUNCTIONS else f"({spelt})"

    def _column(self, column: Column) -> str:
        if column.kind == "text":
            self.categories.append(column)
        return quote(column.bare)
