"""An expression as a spreadsheet formula. No name or label enters a formula: it only refers to cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xlsxwriter.utility import xl_col_to_name

from slopewise.models.expression import PI, Node
from slopewise.models.operators import OPERATORS, fill
from slopewise.models.printing import ATOM, PRODUCT, SUM, Notation

ROW = "#"
"""Stands for the row's number, so that a column's formula is written out once."""
LONGEST = 8000  # Excel takes 8,192 characters


class CellNotation(Notation):
    plus, minus = "+", "-"

    def __init__(self, cells: Mapping[str, str], labels: Mapping[int, str]) -> None:
        """`cells` locates each parameter, and `labels` the column that lists a field's categories from row 2."""
        super().__init__(())
        self.cells, self.labels = cells, labels

    def write(self, node: Node, binding: int = SUM) -> str:
        if node.op == "at_zero":  # a value for when the first column is 0, and the formula for the rest
            return f"IF({self.column(0)}=0,{','.join(map(self.write, node.args))})"
        return super().write(node, binding)

    def number(self, value: float) -> str:
        return "PI()" if value == PI.value else super().number(value).upper()

    def param(self, name: str) -> str:
        return self.cells[name]

    def column(self, index: int) -> str:
        return xl_col_to_name(index) + ROW

    def indicator(self, index: int, code: int) -> str:
        return f"EXACT({self.column(index)},{self.labels[index]}${code + 2})"

    def if_known(self, formula: str, counts: Mapping[int, int]) -> str:
        """`counts` are the numbers of labels by field. One that matches none would pass for the reference, or for 0."""
        for index, count in counts.items():
            listed = f"{self.labels[index]}$2:{self.labels[index].partition('!')[2]}${count + 1}"
            formula = f"IF(SUMPRODUCT(1*EXACT({self.column(index)},{listed}))=0,NA(),{formula})"
        return formula

    def function(self, name: str, arguments: Sequence[str]) -> str:
        template = OPERATORS[name].cell
        assert template is not None, "see `without_cell_form`"
        return fill(template, arguments)

    def call(self, name: str, arguments: str) -> str:
        return f"{name.upper()}({arguments})"

    def negative(self, node: Node) -> str:
        # A spreadsheet reads -x^2 as (-x)^2.
        return "-" + self.write(node, ATOM)

    def quotient(self, a: Node, b: Node) -> str:
        return f"{self.write(a, PRODUCT)}/{self.write(b, ATOM)}"
