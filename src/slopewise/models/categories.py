"""A parameter for each level of a category, as in `vmax[state]`.

Once the levels are known it is written out as a sum of parameters times indicators, which is an expression like any
other. So nothing need know of categories but a solver that wants to be quick, and that can read them back from the sum.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from slopewise.models import expression as e
from slopewise.models.expression import Node

BY = "by"
"""The operation of `name[column]`, until it is written out."""


class Family(NamedTuple):
    """The parameters that one `name[column]` stands for."""

    name: str
    column: int
    members: Mapping[int, str]
    """By the code of the level."""


def label_of(level: Any) -> str:
    """A file's 0.5, 1 and 2 are all read as floats."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def indexed_in(expr: Node) -> list[Node]:
    """Each different `name[column]`."""
    return list(dict.fromkeys(node for node in e.walk(expr) if node.op == BY))


def written_out(expr: Node, levels: Mapping[int, Sequence[Any]]) -> Node:
    """`levels` are those of each column by code, with None for one that no row has."""

    def as_sum(name: Node, column: Node) -> Node:
        present = [(code, level) for code, level in enumerate(levels[column.value]) if level is not None]
        terms = (
            e.mul(e.param(f"{name.value}[{label_of(level)}]"), Node("is", column, value=float(code)))
            for code, level in present
        )
        return Node("add", *terms)

    return replaced(expr, {node: as_sum(*node.args) for node in indexed_in(expr)})


def replaced(node: Node, parts: Mapping[Node, Node]) -> Node:
    if node in parts:
        return parts[node]
    return Node(node.op, *(replaced(arg, parts) for arg in node.args), value=node.value) if node.args else node


@lru_cache(maxsize=256)
def families_in(expr: Node) -> Mapping[Node, Family]:
    """By the sum that each was written out as."""
    sums = (node for node in e.walk(expr) if node.op == "add" and all(map(_is_member, node.args)))
    return {node: family for node in sums if (family := _family(node.args))}


def _is_member(term: Node) -> bool:
    return term.op == "mul" and (term.args[0].op, term.args[1].op) == ("param", "is")


def _family(terms: Sequence[Node]) -> Family | None:
    pairs = [term.args for term in terms]
    kinds = {(stem_of(param.value), indicator.args[0].value) for param, indicator in pairs}
    members = {int(indicator.value): param.value for param, indicator in pairs}
    return Family(*kinds.pop(), members) if len(kinds) == 1 else None


def pooled(expr: Node) -> Node:
    """With one parameter for all the levels of each family."""
    return replaced(expr, {node: e.param(family.name) for node, family in families_in(expr).items()})


def as_typed(expr: Node, columns: Sequence[str]) -> Node:
    """With `name[column]` for each family, to be printed."""
    return replaced(expr, {node: e.param(f"{f.name}[{columns[f.column]}]") for node, f in families_in(expr).items()})


def stem_of(param: str) -> str:
    """`vmax` of `vmax[treated]`."""
    return param.partition("[")[0]


def names_for(params: Iterable[str]) -> set[str]:
    """What an option may call these parameters: each by its own name, or all the levels by their stem."""
    return {name for param in params for name in (param, stem_of(param))}


def for_each_level(values: Mapping[str, Any], params: Collection[str]) -> dict[str, Any]:
    """With a value for `vmax` given to each `vmax[...]` that has none of its own."""
    stems = {name for name in values if name not in params}
    spread = {param: values[stem_of(param)] for param in params if stem_of(param) in stems}
    stems &= set(map(stem_of, spread))
    return spread | {name: value for name, value in values.items() if name not in stems}
