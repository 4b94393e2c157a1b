"""A document as LaTeX, to paste or \\input. It needs no package."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from slopewise.errors import InputError
from slopewise.formatting import Numeric
from slopewise.models import expression as e
from slopewise.models.expression import PI, Node
from slopewise.models.operators import OPERATORS, fill
from slopewise.models.parser import NAME, parse
from slopewise.models.printing import ATOM, PRODUCT, Notation, quote, split_sign
from slopewise.models.rates.language import INITIAL, RATE, unquoted
from slopewise.models.statements import statements
from slopewise.report.document import Document, Grid, Text
from slopewise.report.text import PREFIX, printable

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = _GREEK_NAMES.split()
_MATH = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mb', 'm')}"
    ): f"\\{name}"
    for name in _GREEK
} | {
    **{"±": r"\pm", "×": r"\times", "·": r"\cdot", "−": "-", "√": r"\surd", "∞": r"\infty", "≤": r"\le", "≥": r"\ge"},
    **{"≈": r"\approx", "→": r"\to", "∂": r"\partial", "µ": r"\mu", "\u2126": r"\Omega", "°": r"{}^\circ"},
    **{"<": "<", ">": ">", "|": "|"},
}
_TEXT = {
    **{char: "\\" + char for char in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},  # [ and * would join a preceding \\
    **{char: f"${command}$" for char, command in _MATH.items()},
}
_SCRIPTS = re.compile("([⁰¹²³⁴-⁹⁺⁻]+|[₀-₉]+)")
_JOINERS = {"": "", " ± ": r" \pm ", " to ": "$ to $"}
_INDICATOR = re.compile(rf"`(?:[^`]|``)+`(\[[^\]]*\])?|{NAME.pattern}(\[[^\]]*\])?")
_TIME = re.compile(r"-?[0-9.]+(e-?[0-9]+)?")
_GAP = ",   "  # between equations on one line
_LINE = 62  # characters of the plain equation that fit across a page


def as_latex(document: Document) -> str:
    blocks = [f"\\noindent\\textbf{{{escape(document.title)}}}"]
    blocks += [_table(part) if isinstance(part, Grid) else _paragraph(part) for part in document.shown]
    return "\n\n".join(blocks) + "\n"


def escape(text: str) -> str:
    """Text that LaTeX prints as it is."""
    pieces = _SCRIPTS.split(printable(text))
    for i, piece in enumerate(pieces):
        if i % 2:
            digits = unicodedata.normalize("NFKC", piece).replace("−", "-")
            pieces[i] = f"${{}}{'_' if '₀' <= piece[0] <= '₉' else '^'}{{{digits}}}$"
        else:
            pieces[i] = "".join(_TEXT.get(char, char) for char in piece)
    return "".join(pieces)


def _paragraph(part: Text) -> str:
    if part.role == "equation":
        return _equation(part.text)
    text = escape(PREFIX.get(part.role, "") + part.text)
    return f"{{\\footnotesize\\noindent {text}\\par}}" if part.role == "detail" else f"\\noindent {text}"


def _table(grid: Grid) -> str:
    rows = [list(map(escape, grid.header))]
    rows += [[escape(label), *map(_cell, cells)] for label, *cells in grid.rows]
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join(_alignment(grid, i) for i in range(len(grid.header)))
    table = [f"\\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    caption = [_paragraph(Text(grid.caption))] if grid.caption else []
    return "\n".join([*caption, r"\begin{center}\small\renewcommand{\arraystretch}{1.2}", *table, r"\end{center}"])


def _alignment(grid: Grid, column: int) -> str:
    """The first column labels the rows, even if it holds numbers."""
    numeric = all(isinstance(row[column], Numeric) for row in grid.rows if row[column])
    return "r" if numeric and column else "l"


def _cell(cell: str) -> str:
    if not isinstance(cell, Numeric):
        return escape(cell)
    return "$" + _JOINERS[cell.joiner].join(map(_scientific, cell.numerals)) + "$"


def _scientific(numeral: str) -> str:
    mantissa, _, exponent = numeral.partition("e")
    return rf"{mantissa} \times 10^{{{exponent}}}" if exponent else mantissa


def _equation(text: str) -> str:
    """What is no formula is set as text."""
    try:
        lines = equation_lines(text, MathNotation(()), _LINE)
    except InputError:
        return f"\\begin{{quote}}\\raggedright {escape(text)}\\end{{quote}}"
    if len(lines) == 1:
        return f"\\[ {lines[0]} \\]"
    return "\n".join(
        [r"\[ \begin{array}{l}", " \\\\\n".join(rf"\displaystyle {line}" for line in lines), r"\end{array} \]"]
    )


def equation_lines(text: str, math: MathNotation, letters: int) -> list[str]:
    """An equation in the formula language, as a saved fit keeps it, in lines of about so many letters."""

    def as_one_name(match: re.Match[str]) -> str:
        level = match[1] or match[2]
        return quote(match[0].removesuffix(level).strip("`").replace("``", "`") + level) if level else match[0]

    if len(several := statements(text)) > 1:
        return _of_several(several, math, letters)
    if typed := _of_a_state(text):
        name, along = math.param(unquoted(typed[1])), unquoted(typed[2])
        side = math.rate(name, math.param(along)) if typed.re is RATE else f"{name}({math.number(float(along))})"
        first, *rest = equation_lines(text[typed.end() :], math, letters - typed.end())
        return [f"{side} = {first}", *rest]
    left, right = parse(_INDICATOR.sub(as_one_name, text))
    lines = [f"{math.write(_named(left))} = " if left else ""]
    used = len(text.partition(" = ")[0])
    right = _named(right)
    for i, (negative, term) in enumerate(map(split_sign, right.args if right.op == "add" else [right])):
        width = len(Notation(()).write(term)) + len(" + ")
        if i and used + width > letters:
            lines.append(r"\quad {}")
            used = 0
        plus = " + " if i else ""
        lines[-1] += (" - " if negative else plus) + math.write(term, PRODUCT)
        used += width
    return lines


def _of_a_state(text: str) -> re.Match[str] | None:
    """The left side of a rate or an initial value. That of ln(y) = ... holds no number."""
    initial = INITIAL.match(text)
    return RATE.match(text) or (initial if initial and _TIME.fullmatch(initial[2]) else None)


def _of_several(equations: Sequence[str], math: MathNotation, letters: int) -> list[str]:
    """Rates and initial values share a line where they fit."""
    lines: list[str] = []
    room = 0
    for text in equations:
        own = equation_lines(text, math, letters)
        if _of_a_state(text) and len(text) <= room:
            lines[-1] += r",\quad " + own.pop(0)
        else:
            room = letters if _of_a_state(text) else 0
        lines += own
        room -= len(text + _GAP)
    return lines


def _named(side: Node) -> Node:
    return e.rewrite(side, lambda n: e.param(n.value) if n.op in ("name", "quoted") else n)


class MathNotation(Notation):
    def number(self, value: float) -> str:
        return r"\pi" if value == PI.value else _scientific(super().number(value))

    def param(self, name: str) -> str:
        if re.fullmatch(r"[A-Za-z]\d*", name):
            return f"{name[0]}_{{{name[1:]}}}" if name[1:] else name
        return f"\\{name}" if name in _GREEK else self.word(name)

    def rate(self, state: str, time: str) -> str:
        return rf"\frac{{\mathrm{{d}}{state}}}{{\mathrm{{d}}{time}}}"

    def word(self, name: str) -> str:
        return f"\\textrm{{{escape(name)}}}"

    def function(self, name: str, arguments: Sequence[str]) -> str:
        return fill(OPERATORS[name].latex, arguments)

    def group(self, text: str) -> str:
        return f"\\left({text}\\right)"

    def product(self, a: Node, b: Node) -> str:
        second = self.write(b, PRODUCT)
        words = second.startswith(r"\text") and a.op != "number"
        sign = r" \cdot " if words or second[0].isdigit() or second.startswith(r"\frac") else r"\,"
        return self.write(a, PRODUCT) + sign + second

    def quotient(self, a: Node, b: Node) -> str:
        return f"\\frac{{{self.write(a)}}}{{{self.write(b)}}}"

    def power(self, a: Node, b: Node) -> str:
        base = self.write(a, ATOM)
        return f"{self.group(base) if a.op == 'number' and '^' in base else base}^{{{self.write(b)}}}"
