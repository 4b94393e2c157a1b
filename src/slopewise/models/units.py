"""The unit of each parameter, from the units of the columns: terms of a sum share a unit, and exponents have none.

A typed constant, such as 8.314 or 3600, may carry a unit that nobody stated. It is one more unknown, so a parameter
whose unit would rest on it gets none.
"""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from slopewise.columns import Array
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.operators import OPERATORS
from slopewise.models.rates.state import states_in

_MOST_UNKNOWNS = 300
_MOST_DENOMINATOR = 12  # of a unit's power
_NO_POWER = 1e-6  # a power below this is rounding
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SIMPLE = (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 16)  # as algebra makes them; 7, 10 and 12 convert units
_LN2, _LN10 = math.log(2), math.log(10)
_IRRATIONAL = (math.pi, math.pi**2, _LN2, _LN10, math.e, *map(math.sqrt, (2, 3, math.pi, math.tau, _LN2, 2 * _LN2)))
_OFTEN_ROUNDED = (math.pi, math.tau, _LN2, 4 * _LN2, _LN10, 1 / _LN10, *map(math.sqrt, (2, math.tau, 8 * _LN2)))
_ROUNDED = 6e-4  # 3.14 is this far from pi


def _is_pure(number: float) -> bool:
    """Whether it is a constant of mathematics. A Python function arrives with its 2*pi already multiplied out."""
    size = abs(number)
    if size == 0 or size in _SIMPLE or any(math.isclose(size, c, rel_tol=_ROUNDED) for c in _OFTEN_ROUNDED):
        return True
    factors = (1.0, *_IRRATIONAL, *(1 / c for c in _IRRATIONAL))
    return any(math.isclose(size * f, simple) or math.isclose(f / size, simple) for f in factors for simple in _SIMPLE)


def _balances(expr: Node) -> list[tuple[Node, Node]]:
    """Pairs that share a unit: a state and its initial value, and the state per time and its rate."""
    pairs: list[tuple[Node, Node]] = []
    for node in states_in(expr)[:1]:
        states = node.value.siblings(node.args)
        pairs += zip(states, node.value.initial(node.args), strict=True)
        pairs += zip((e.div(state, node.args[0]) for state in states), node.value.rates(node.args), strict=True)
    return pairs


def parameter_units(left: Node, right: Node, names: Sequence[str], units: Sequence[str]) -> dict[str, str]:
    """`units` has one entry a data column. A parameter is absent unless its unit follows from known ones."""
    if not any(units):
        return {}
    nodes = [node for side in (left, right) for node in e.walk(side)]
    balances = _balances(right)
    nodes += [node for pair in balances for side in pair for node in e.walk(side)]
    loose = [node for node in dict.fromkeys(nodes) if node.op in ("pow", "call", "state")]
    constants = [node for node in dict.fromkeys(nodes) if node.op == "number" and not _is_pure(node.value)]
    unknowns = [*map(e.param, names), *loose, *constants]
    if len(unknowns) > _MOST_UNKNOWNS:
        return {}
    kinds = list(dict.fromkeys(unit or i for i, unit in enumerate(units)))
    axes = np.eye(len(unknowns) + len(kinds))
    none = 0 * axes[0]
    equations: list[Array] = []

    def is_open(node: Node) -> bool:
        """Whether a constant factor leaves its unit open, as in 1 + 0.004*T."""
        return any(factor in constants for _, factor in e.factors(node))

    def alike(parts: Sequence[Node]) -> Array:
        """The unit that they share. A constant takes that of the others."""
        terms = [powers(part) for part in parts if part.params or part.has_data]
        equations.extend(term - terms[0] for term in terms[1:])
        return terms[0] if terms else powers(max(parts, key=lambda part: part in constants))

    def powers(node: Node) -> Array:
        if node.op == "data":
            return axes[len(unknowns) + kinds.index(units[node.value] or node.value)]
        if node.op in ("param", "call", "state") or node in constants:
            return axes[unknowns.index(node)]
        if node.op == "add":
            # 1 + b*x makes b*x a pure number, while the constant of T + 273.15 takes the unit of T.
            measured = any(arg.has_data and not arg.params and not is_open(arg) for arg in node.args)
            terms = [powers(arg) for arg in node.args if arg.params or arg.has_data or (arg == e.ONE and not measured)]
            equations.extend(term - terms[0] for term in terms[1:])
            return terms[0] if terms else none
        if node.op == "if":
            powers(node.args[0])
            return alike(node.args[1:])
        if node.op in OPERATORS and (unit_power := OPERATORS[node.op].unit_power) is not None:
            return alike(node.args) * unit_power
        args = list(map(powers, node.args))
        if node.op in ("mul", "div"):
            return args[0] + args[1] if node.op == "mul" else args[0] - args[1]
        if node.op == "neg":
            return args[0]
        if node.op == "pow" and node.args[1].op == "number":
            return args[0] * node.args[1].value
        if node.op == "pow":
            equations.append(args[1])
            if not node.args[0].params and node.args[0].has_data:
                return axes[unknowns.index(node)]
        equations.extend(unit for arg, unit in zip(node.args, args, strict=True) if arg.params)
        return none

    equations.append(powers(left) - powers(right))
    for pair in balances:
        alike(pair)
    system = np.array(equations)
    a, b = system[:, : len(unknowns)], -system[:, len(unknowns) :]
    inverse = np.linalg.pinv(a)
    solved = inverse @ b
    identified = np.isclose(np.diag(inverse @ a), 1)
    if not np.allclose(a @ solved, b):
        return {}
    found = {}
    for name, row, known in zip(names, solved, identified, strict=False):
        used = [(kind, p) for kind, p in zip(kinds, row, strict=True) if abs(p) > _NO_POWER]
        if known and all(isinstance(kind, str) for kind, _ in used):
            found[name] = _spell([(str(kind), Fraction(p).limit_denominator(_MOST_DENOMINATOR)) for kind, p in used])
    return found


def _spell(powers: list[tuple[str, Fraction]]) -> str:
    if len(powers) == 1 and powers[0][1] == 1:
        return powers[0][0]

    def side(sign: int) -> list[str]:
        words = []
        for unit, p in powers:
            if p * sign > 0:
                word = f"({unit})" if re.search(r"[ /*·^⁰-⁹²³]", unit) else unit
                raised = str(abs(p)).translate(_RAISED) if p.denominator == 1 else f"^({abs(p)})"
                words.append(word if abs(p) == 1 else word + raised)
        return words

    above, below = side(1), side(-1)
    return "/".join(["·".join(above) or "1", *below]) if powers else ""
