"""Write an expression out. A notation says how each piece is spelt; brackets and signs are settled here, once."""

from collections.abc import Mapping, Sequence
from typing import Any

from slopewise.models.categories import label_of
from slopewise.models.expression import PI, Node, number
from slopewise.models.operators import COMPARISONS, FUNCTIONS
from slopewise.models.parser import NAME

SUM, PRODUCT, POWER, ATOM = range(4)


class Notation:
    """The formula language itself: what it writes can be typed back in."""

    plus, minus = " + ", " - "

    def __init__(self, columns: Sequence[str], levels: Mapping[int, Sequence[Any]] | None = None) -> None:
        self.columns, self.levels = columns, levels or {}

    def number(self, value: float) -> str:
        if value == PI.value:
            return "pi"
        text = repr(float(value)).removesuffix(".0")
        return text.replace("e+", "e").replace("e-0", "e-")

    def param(self, name: str) -> str:
        return name

    def column(self, index: int) -> str:
        return quote(self.columns[index])

    def indicator(self, index: int, code: int) -> str:
        return f"{self.column(index)}[{label_of(self.levels[index][code])}]"

    def function(self, name: str, arguments: Sequence[str]) -> str:
        """Or a comparison."""
        if name in COMPARISONS:
            return f" {name} ".join(arguments)
        return f"{FUNCTIONS[name].printed or name}({', '.join(arguments)})"

    def call(self, name: str, arguments: str) -> str:
        """Of a function that is not in the formula language."""
        return f"{name}({arguments})"

    def group(self, text: str) -> str:
        return f"({text})"

    def negative(self, node: Node) -> str:
        return "-" + self.write(node, PRODUCT)

    def product(self, a: Node, b: Node) -> str:
        return f"{self.write(a, PRODUCT)}*{self.write(b, PRODUCT)}"

    def quotient(self, a: Node, b: Node) -> str:
        return f"{self.write(a, PRODUCT)}/{self.write(b, POWER)}"

    def power(self, a: Node, b: Node) -> str:
        return f"{self.write(a, ATOM)}^{self.write(b, ATOM)}"

    def write(self, node: Node, binding: int = SUM) -> str:
        """The text of `node`, in brackets unless it holds together at least as tightly as `binding`."""
        negative, node = split_sign(node)
        text, holds = (self.negative(node), SUM) if negative else self._unsigned(node)
        return text if holds >= binding else self.group(text)

    def _unsigned(self, node: Node) -> tuple[str, int]:
        match node.op:
            case "number":
                return self.number(node.value), ATOM
            case "param":
                return self.param(node.value), ATOM
            case "data":
                return self.column(node.value), ATOM
            case "state":
                return self.param(quote(node.value.name)), ATOM
            case "is":
                return self.indicator(node.args[0].value, int(node.value)), ATOM
            case "add":
                rest = (
                    self.minus + self.write(term, PRODUCT) if negative else self.plus + self.write(term)
                    for negative, term in map(split_sign, node.args[1:])
                )
                return self.write(node.args[0]) + "".join(rest), SUM
            case "mul":
                return self.product(*node.args), PRODUCT
            case "div":
                return self.quotient(*node.args), PRODUCT
            case "pow":
                return self.power(*node.args), POWER
        arguments = list(map(self.write, node.args))
        if node.op in FUNCTIONS or node.op in COMPARISONS:
            return self.function(node.op, arguments), ATOM
        return self.call(node.value.name if node.op == "call" else node.op, ", ".join(arguments)), ATOM


def split_sign(node: Node) -> tuple[bool, Node]:
    """Pull the minus signs out of a product, so that `a + -2*x` can be written `a - 2*x`."""
    if node.op == "number":
        return node.value < 0, number(abs(node.value))
    if node.op == "neg":
        negative, inner = split_sign(node.args[0])
        return not negative, inner
    if node.op in ("mul", "div"):
        (first, a), (second, b) = map(split_sign, node.args)
        return first != second, Node(node.op, a, b)
    return False, node


def quote(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if NAME.fullmatch(name) and name not in ("pi", "π") else "`" + name.replace("`", "``") + "`"
