"""Figures, HTML and LaTeX."""

import base64
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import openpyxl
import pytest
from matplotlib.figure import Figure

import slopewise as sw
from slopewise.formatting import plus_minus
from slopewise.report.document import Document, Grid, Text
from slopewise.report.latex import as_latex
from slopewise.results.result import EXPORTS


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def figure(self):
        (source,) = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        return base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))


def svg_texts(content):
    return [node.text for node in ElementTree.fromstring(content).iterfind(".//{*}text")]


def test_every_result_takes_every_format(result, tmp_path):
    for extension, start in {
        "png": b"\x89PNG",
        "pdf": b"%PDF",
        "html": b"<!doctype",
        "tex": b"\\",
        "xlsx": b"PK",
    }.items():
        result.save(path := tmp_path / f"result.{extension}")
        assert path.read_bytes().startswith(start)
    title, page = result.report().title, (tmp_path / "result.html").read_text()
    assert title in Parsed(page).text
    assert result._repr_html_().strip() in page
    assert b"/Type3" not in (tmp_path / "result.pdf").read_bytes()
    front = openpyxl.load_workbook(tmp_path / "result.xlsx").worksheets[0]
    assert front["A1"].value == title
    assert front._charts


def test_the_report_stands_alone(tmp_path):
    sw.fit(sw.example(), "origin").asked(predict=[4]).save(tmp_path / "fit.HTML")
    html = (tmp_path / "fit.HTML").read_text(encoding="utf-8")
    page = Parsed(html)
    for words in ("heat = 283.5*mass", "283.5 ± 11.2", "J/g", "predicted heat (J)", "textbook error"):
        assert words in page.text
    assert {"mass (g)", "heat (J)", "residual"} <= set(svg_texts(page.figure))
    assert "://" not in html
    assert not {"script", "link"} & {tag for tag, _ in page.tags}


def test_hostile_names_stay_text_in_html_and_figures(hostile, tmp_path):
    fits, names = hostile
    pages = [Parsed(fit._repr_html_()) for fit in fits]
    for name in names:
        assert any(name in page.text and name in svg_texts(page.figure) for page in pages)
        assert f"[{name}]" in pages[-1].text or name == min(names)
    assert not any("onerror" in attributes or tag == "r" for page in pages for tag, attributes in page.tags)
    with mpl.rc_context({"text.usetex": True}):  # the user's own settings must not make names into TeX
        fits[1].save(tmp_path / "fit.png")


def test_hostile_names_stay_text_in_latex(hostile):
    text = "".join(as_latex(fit.report()) for fit in hostile[0])
    assert r"\bad" not in text
    assert r"\$\textbackslash{}bad\{\$" in text
    assert r"{[}a{]}\_\%\#" in text


@pytest.mark.parametrize(
    ("plain", "math"),
    [
        ("y = 1.5e-7*x^2 - 3", r"y = 1.5 \times 10^{-7}\,x^{2} - 3"),
        ("ln(p) = 2 - 3/(T + 4)", r"\ln\left(p\right) = 2 - \frac{3}{T + 4}"),
        ("v = a*exp(-t/tau)", r"v = a\,\exp\left(-\frac{t}{\tau}\right)"),
        ("y = 2*sqrt(`a_b c`) + 4*g[red]", r"y = 2\,\sqrt{\textrm{a\_b c}} + 4\,\textrm{g{[}red{]}}"),
        ("y = 1e30^x", r"y = \left(1 \times 10^{30}\right)^{x}"),
    ],
)
def test_equations_are_set_as_mathematics(plain, math):
    assert rf"\[ {math} \]" in as_latex(Document("", [Text(plain, "equation")]))


def test_a_label_that_looks_like_a_number_stays_text_in_latex():
    grid = Grid(("run", "well", "value"), [("a", "1e5", plus_minus(1.5e-7, 2e-8))])
    latex = as_latex(Document("", [grid]))
    assert r"a & 1e5 & $1.500 \times 10^{-7} \pm 2.00 \times 10^{-8}$" in latex
    assert "{llr}" in latex


def test_answers_and_their_notes_have_a_section_of_their_own():
    sections = sw.fit(sw.example(), "origin").asked(predict=[400]).report().sections
    table, note = sections["answers"]
    assert (table.header[1], note.role) == ("predicted heat (J)", "note")
    assert sections["summary"][0].header[0] == "parameter"
    assert sections["more"][0].header[0] == "estimate"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_with_no_package(hostile, tmp_path):
    x = np.linspace(1, 9, 30)
    units = sw.fit({"λ (µm)": x + 2000, "ΔT₁ (°C·m⁻²)": np.sin(x)}, "poly9")
    body = "".join(as_latex(fit.report()) for fit in (*hostile[0], units, sw.fit(sw.example(), "origin")))
    (tmp_path / "all.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout[-1000:]


def test_plot_draws_on_the_given_axes_only(line):
    figure = Figure()
    ours, theirs = figure.subplots(2)
    ours.set_title("Mine")
    assert sw.fit(line).plot(ax=ours) is figure
    np.testing.assert_array_equal(ours.lines[0].get_ydata(), line["y"])
    assert (len(figure.axes), ours.get_title(), ours.get_xlabel(), len(theirs.lines)) == (2, "Mine", "x", 0)
    with pytest.raises(sw.InputError, match="one Matplotlib Axes"):
        sw.fit(line).plot(ax=np.array([ours, theirs]))


def test_the_equation_gives_each_number_only_the_digits_it_needs(rng):
    x = np.linspace(500, 510, 60)
    fit = sw.fit(x=x, y=8 * np.exp(-((x - 505.0123) ** 2) / 3) + rng.normal(0, 0.3, 60), model="gauss")
    assert fit.equation.startswith(f"y = {fit.params['a']:.4g}*exp(-(x - {fit.params['center']:.5f}"[:-3])


def test_a_failed_export_leaves_the_old_file(line, tmp_path, monkeypatch):
    def full(result):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.html").write_text("old")
    monkeypatch.setitem(EXPORTS, ".html", full)
    with pytest.raises(sw.InputError, match="No space left"):
        sw.fit(line).save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_saving_and_loading_json_imports_no_renderer(tmp_path):
    script = (
        "import sys, slopewise as sw; sw.fit(sw.example()).save('f.json'); sw.load('f.json').band(1);"
        "print(*{'matplotlib', 'jinja2', 'xlsxwriter', 'fastapi', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == ""


def test_hostile_names_stay_text_in_the_other_results(hostile, tmp_path):
    a, b, c = hostile[1][:3]
    data = {a: np.arange(12.0) * 2, b: np.arange(12) + np.sin(np.arange(12)), c: [a, b, b, a] * 3}
    for result in (sw.descend(data, x=a, y=b), sw.classify(data, x=a, y=c), sw.fit_each(data, x=a, y=b, by=c)):
        page = Parsed(result._repr_html_())
        assert b in page.text
        assert b in svg_texts(page.figure)
        assert not any("onerror" in attributes for _, attributes in page.tags)
        assert r"\bad" not in as_latex(result.report())
        result.save(tmp_path / "result.xlsx")
        cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "result.xlsx") for row in sheet for cell in row]
        assert {cell.data_type for cell in cells if a in str(cell.value)} == {"s"}
