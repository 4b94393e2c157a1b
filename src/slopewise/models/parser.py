"""Read a typed formula into a tree. Nothing in it is ever run as Python."""

import difflib
import math
import re
from functools import lru_cache, partial, reduce
from typing import NamedTuple, NoReturn

from slopewise.errors import InputError
from slopewise.models.categories import BY
from slopewise.models.expression import PI, Node, number, walk
from slopewise.models.operators import ALIASES, COMPARISONS, FUNCTIONS, RESERVED
from slopewise.models.tape import Tape

MAX_LENGTH = 4000
MAX_DEPTH = 60
_BEFORE, _AFTER = 60, 40  # characters shown round a fault

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
NAME = re.compile(r"[^\W\d⁰¹²³⁴-⁹][^\W⁰¹²³⁴-⁹]*")
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<raised>⁻?[⁰¹²³⁴-⁹]+) | (?P<name>{NAME.pattern}) | (?P<quoted>`(?:[^`]|``)+`) | (?P<sign>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
TILDE_NAME = re.compile(r"`[^`]+`|(?<![\w.])[^\W\d][\w.]*(?![\w.]|\s*\()")
"""A variable in R's notation, where a name may hold dots."""
_QUOTED = re.compile(r"`[^`]*`")
_DEFINITION = re.compile(r"\s*\w+\s*\([\w\s,]*\)\s*=")
_SPELLINGS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
_ADVICE = {
    ",": "A comma has no meaning here. Write decimals with a point",
    **dict.fromkeys(COMPARISONS, "A comparison can only be the first argument of if, as in if(x < edge, a, b)"),
    "==": "Write one = between the two sides. == compares, as in if(x == 0, a, b)",
    ".": "A dot has no meaning here. Write exp(x) for np.exp(x), and put a column's name in `backticks`",
    **dict.fromkeys("[]{}", "Use round brackets, or put a column's name in `backticks`"),
    "|": "Write abs(x) for |x|",
    "√": "Write sqrt(x) for √x",
    "`": "This backtick is never closed",
    "=": "A formula has at most one =, between its two sides",
    ")": "This bracket was never opened",
}


class Formula(NamedTuple):
    """Both sides, with names not yet told apart: a `name` may be a column or a parameter, a `quoted` is a column."""

    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


@lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
    if "~" in _QUOTED.sub("", text):
        return _in_tilde_notation(text)
    parser = _Parser(text)
    left, right = None, parser.sum()
    if parser.accept("="):
        left, right = right, parser.sum()
    if parser.next.kind != "end":
        parser.unexpected()
    return Formula(left, right)


def _in_tilde_notation(text: str) -> Formula:
    """Each side as a `~` of its names. It is refused once the columns are known, since the remedy depends on them."""
    left, _, right = text.partition("~")
    names = ([Node("name", value=name.strip("`")) for name in TILDE_NAME.findall(side)] for side in (left, right))
    return Formula(*(Node("~", *side) for side in names))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token(m.lastgroup or "", _SPELLINGS.get(m[0], m[0]), m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text)))
        self.index = self.nesting = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    def accept(self, *signs: str) -> str | None:
        if self.next.kind != "sign" or self.next.text not in signs:
            return None
        self.index += 1
        return self.tokens[self.index - 1].text

    def fail(self, problem: str, at: int) -> NoReturn:
        first = max(0, at - _BEFORE)
        shown = re.sub(r"[\s\x00-\x1f]", " ", self.text[first : at + _AFTER])
        raise InputError(f"{problem} (character {at + 1} of the formula):\n  {shown}\n  {' ' * (at - first)}^")

    def unexpected(self) -> NoReturn:
        token, before = self.next, self.tokens[self.index - 1]
        if token.kind in ("name", "number", "quoted") or token.text == "(":
            if before.kind == "name" and before.text in RESERVED:
                self.fail(f"A function needs brackets. Write {before.text}(...) round all that it applies to", token.at)
            if before.kind == token.kind == "number":
                self.fail("Two numbers stand side by side. Write one with no gap, or put an operator between", token.at)
            quote = f", or `{before.text} {token.text}` for a column" if before.kind == token.kind == "name" else ""
            self.fail(f"An operator is missing. Write {before.text}*{token.text} for a product{quote}", token.at)
        unknown = (
            f"{token.text!r} has no meaning in a formula. The operators are + - * / ^, "
            "and a column's name may go in `backticks`"
        )
        self.fail(_ADVICE.get(token.text, unknown), token.at)

    def too_deep(self) -> NoReturn:
        self.fail(f"The formula is nested more than {MAX_DEPTH} deep, which is the limit. Simplify it", self.next.at)

    def build(self, op: str, *args: Node) -> Node:
        node = Node(op, *args)
        if node.depth > MAX_DEPTH:
            self.too_deep()
        if _is_constant(node) and not math.isfinite(Tape((), [node])(())[0]):
            self.fail(
                "The constant that ends here is undefined, or too large (the limit is 1e308). Correct it",
                self.next.at - 1,
            )
        return node

    def sum(self) -> Node:
        terms = [self.product()]
        while sign := self.accept("+", "-"):
            terms.append(self.product() if sign == "+" else self.build("neg", self.product()))
        return self.build("add", *terms) if len(terms) > 1 else terms[0]

    def product(self) -> Node:
        node = self.signed()
        while sign := self.accept("*", "/"):
            node = self.build("mul" if sign == "*" else "div", node, self.signed())
        return node

    def signed(self) -> Node:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            self.too_deep()
        if sign := self.accept("+", "-"):
            node = self.signed()
            if sign == "-":
                node = number(-node.value) if node.op == "number" else self.build("neg", node)
        else:
            node = self.atom()
            if self.next.kind == "raised":
                node = self.build("pow", node, self.literal(self.next.text.translate(_RAISED)))
            elif self.accept("^"):
                node = self.build("pow", node, self.signed())
        self.nesting -= 1
        return node

    def literal(self, digits: str) -> Node:
        if not math.isfinite(value := float(digits)):
            self.fail("This number is too large (the limit is 1e308). Correct it", self.next.at)
        self.index += 1
        return number(value)

    def atom(self) -> Node:
        token = self.next
        if token.kind == "number":
            return self.literal(token.text)
        if self.accept("("):
            node = self.sum()
            if self.next.kind == "end":
                self.fail("This bracket is never closed. Add a )", token.at)
            return node if self.accept(")") else self.unexpected()
        if token.kind not in ("name", "quoted"):
            if token.kind == "sign" and token.text not in "*/^)":
                self.unexpected()
            self.fail("A number, a name or a bracket is missing here", token.at)
        self.index += 1
        if token.kind == "quoted":
            return Node("quoted", value=token.text[1:-1].replace("``", "`"))
        return self.named(token)

    def comparison(self) -> Node:
        left = self.sum()
        if not (sign := self.accept(*COMPARISONS)):
            self.fail("if needs a comparison (< <= > >= == !=) here, as in if(x < edge, a, b)", self.next.at)
        node = self.build(sign, left, self.sum())
        if self.next.text in COMPARISONS:
            self.fail("if takes one comparison. For a < x < b write if(x < a, out, if(x < b, in, out))", self.next.at)
        return node

    def call(self, function: str, token: _Token) -> Node:
        opening = self.next
        self.index += 1
        args = [self.comparison() if function == "if" else self.sum()]
        while self.accept(","):
            args.append(self.sum())
        if self.next.kind == "end":
            self.fail("This bracket is never closed. Add a )", opening.at)
        if not self.accept(")"):
            self.unexpected()
        if function in ("min", "max") and len(args) > 1:
            return reduce(partial(self.build, function), args)
        if len(args) != (arity := FUNCTIONS[function].arity):
            wanted = "one argument. Write decimals with a point" if arity == 1 else f"{arity} arguments, between commas"
            self.fail(f"{token.text} takes {wanted}", token.at)
        return self.build(function, *args)

    def by_category(self, name: _Token) -> Node:
        opening = self.tokens[self.index - 1]
        column = self.atom() if self.next.kind in ("name", "quoted") else None
        if column is None or column.args or column == PI or not self.accept("]"):
            self.fail(
                f"Square brackets hold one column of categories, as in {name.text}[group]. "
                "Use round brackets, or put a column's name in `backticks`",
                opening.at,
            )
        return Node(BY, Node("name", value=name.text), column)

    def named(self, token: _Token) -> Node:
        function = ALIASES.get(token.text, token.text)
        if self.next.text == "(" and function in FUNCTIONS:
            return self.call(function, token)
        if self.next.text == "(" and self.index == 1 and len(token.text) == 1 and _DEFINITION.match(self.text):
            self.fail(
                f"There is no function {token.text!r}. Write y = on the left, or a column's name in `backticks`",
                token.at,
            )
        if self.next.text == "(" and token.text in ("pow", "power"):
            self.fail(f"Write (a)^(b) for {token.text}(a, b)", token.at)
        if self.next.text == "(":
            known = [*FUNCTIONS, *ALIASES]
            close = difflib.get_close_matches(token.text.lower(), known, n=1) if len(token.text) > 1 else []
            hint = f"Did you mean {close[0]}?" if close else f"The functions are {', '.join(FUNCTIONS)}."
            self.fail(
                f"There is no function {token.text!r}. {hint} For a product write {token.text}*(...); "
                "for a column put its name in `backticks`",
                token.at,
            )
        if self.accept("["):
            return self.by_category(token)
        return PI if token.text in ("pi", "π") else Node("name", value=token.text)


def _is_constant(node: Node) -> bool:
    return all(map(_is_constant, node.args)) if node.args else node.op == "number"


def names_of(*sides: Node | None) -> list[str]:
    return list(dict.fromkeys(n.value for side in sides if side for n in walk(side) if n.op in ("name", "quoted")))
