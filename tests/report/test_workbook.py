import datetime as dt
import shutil
import subprocess

import numpy as np
import openpyxl
import pytest

import slopewise as sw

X = np.linspace(1, 10, 30)
Y = 3 * np.exp(-((X - 5) ** 2) / 4) + 1 + 0.05 * np.sin(9 * X)
EVERY_FUNCTION = (
    "a*(exp(-x^2/50) + log(x) + log10(x) + log2(x) + sqrt(x) + abs(5 - x) + erf(x/9) + sin(pi*x) + cos(x) + tan(x/9))"
    "+ b*(asin(x/11) + acos(x/11) + atan(x) + sinh(x/9) + cosh(x/9) + tanh(x) + asinh(x) + acosh(x) + atanh(x/11))"
    "+ c*(-x^2 + 2^-x + 1e-3/(x/2)^2)"
)


def column(sheet, start):
    (cells,) = (cells for cells in sheet.iter_cols(values_only=True) if cells[0].startswith(start))
    return list(cells[1:])


@pytest.fixture(scope="module")
def cases(hostile):
    """By name: a result, and the values that its Data sheet should predict."""
    rng = np.random.default_rng(1)
    days = [dt.date(2024, 1, 1) + dt.timedelta(days=i) for i in range(30)]
    wide = rng.normal(size=(420, 400))
    fits = {
        "origin": sw.fit(sw.example(), "origin", exclude=[18]).asked(predict=[4, 6]),
        "gauss": sw.fit(x=X, y=Y, model="gauss", sigma=0.05, fixed={"c": 1}),
        "functions": sw.fit(x=X, y=Y, model=EVERY_FUNCTION),
        "ill-conditioned": sw.fit(x=X + 2000, y=Y, model="poly9"),
        "far origin": sw.fit(x=X + 2000, y=np.exp(X / 4) + Y, model="exp"),
        "zero dose": sw.fit(x=[0, 1, 3, 10, 30, 100], y=[0.1, 0.4, 1.4, 3.9, 4.8, 5.1], model="dose_response"),
        "left side": sw.fit({"T": X, "p": Y}, "log(p) = A - B/T"),
        "dates": sw.fit({"day": days, "y": Y}),
        "doses": sw.fit({"t": X, "dose": [0.5, 1.0, 10.0] * 10, "y": Y}, "y = a[dose] + b*t"),
        "categories": hostile[0][-1],
        "wide": sw.fit(x=wide, y=wide.sum(axis=1) + rng.normal(size=420), model="linear"),
    }
    found = {name: (fit, fit.solution.data.sample.y - fit.residuals) for name, fit in fits.items()}
    descent = sw.descend(x=X, y=Y, rate=0.01, steps=5)
    return found | {"descent": (descent, descent.predict(X))}


@pytest.fixture(scope="module")
def classifier():
    return sw.classify({"u": X - 5, "g": list("xyz") * 10, "k": list("aababbcbcc") * 3}, y="k")


@pytest.fixture(scope="module")
def folder(cases, classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    for name, (result, _) in cases.items():
        result.save(folder / f"{name}.xlsx")
    classifier.save(folder / "classifier.xlsx")
    return folder


@pytest.fixture(scope="module")
def recalculated(folder):
    """Opens a workbook as LibreOffice works it out. openpyxl drops the stored values, so it has to."""
    if not (office := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed")
    (bare := folder / "bare").mkdir()
    for path in folder.glob("*.xlsx"):
        book = openpyxl.load_workbook(path)
        if path.stem == "wide":
            book["Data"].delete_rows(12, 1000)
        book.save(bare / path.name)
    edited = openpyxl.load_workbook(folder / "origin.xlsx")
    next(row for row in edited["Parameters"].iter_rows() if row[0].value == "slope")[1].value = 100
    edited.save(bare / "edited.xlsx")
    for name, dose in (("known", 10), ("unknown", 3)):
        edited = openpyxl.load_workbook(folder / "doses.xlsx")
        edited["Predict"]["A2"], edited["Predict"]["B2"] = 0, dose
        edited.save(bare / f"{name}.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", folder / "done", *bare.iterdir()]
    subprocess.run(command, check=True, capture_output=True, timeout=240)
    return lambda name: openpyxl.load_workbook(folder / "done" / f"{name}.xlsx", data_only=True)


def test_libreoffice_recalculates_to_our_predictions(cases, recalculated):
    for name, (_, expected) in cases.items():
        sheet = recalculated(name)["Data"]
        got = next(cells[1:] for cells in sheet.iter_cols(values_only=True) if cells[0].startswith("predicted"))
        assert len(got) == (10 if name == "wide" else len(expected))
        np.testing.assert_allclose(got, expected[: len(got)], rtol=1e-9, err_msg=name)
    assert column(recalculated("dates")["Data"], "day (days")[2] == 2
    assert dt.datetime(2024, 1, 3) in [cell.value for cell in recalculated("dates")["Data"][4]]


def test_predictions_follow_the_parameter_cells(recalculated):
    book = recalculated("edited")
    assert column(book["Predict"], "predicted") == [400, 600]
    assert column(book["Left out"], "residual") == [pytest.approx(2613 - 721)]
    assert column(book["Curve"], "fit")[-1] == pytest.approx(1039)


def test_a_typed_level_is_found_or_refused(cases, recalculated):
    assert column(recalculated("known")["Predict"], "predicted") == [pytest.approx(cases["doses"][0].params["a[10]"])]
    assert column(recalculated("unknown")["Predict"], "predicted") == ["#N/A"]


def test_a_classifier_recalculates_to_our_probabilities(classifier, recalculated):
    sheet = recalculated("classifier")["Predict"]
    got = [column(sheet, f"p({label})")[0] for label in classifier.classes]
    np.testing.assert_allclose(got, classifier.predict_proba({"u": 0, "g": "x"}), rtol=1e-9)


def test_formulas_are_live_and_carry_their_values(cases, folder):
    book = openpyxl.load_workbook(folder / "origin.xlsx")
    assert column(book["Data"], "predicted")[0] == "=Parameters!$B$6*A2"
    series = book["Parameters"]._charts[0].series
    assert [each.yVal.numRef.f.partition("!")[0] for each in series] == ["Data", "'Left out'", "Curve"]
    stored = openpyxl.load_workbook(folder / "gauss.xlsx", data_only=True)
    np.testing.assert_allclose(column(stored["Data"], "predicted"), cases["gauss"][1], rtol=1e-14)
    wide = openpyxl.load_workbook(folder / "wide.xlsx", read_only=True)
    assert max(len(str(cell.value)) for cell in wide["Data"][2]) < 8192
    wide.close()


def test_hostile_names_are_unaltered_string_cells(hostile, tmp_path):
    fits, names = hostile
    cells = []
    for fit in fits:
        fit.save(tmp_path / "fit.xlsx")
        book = openpyxl.load_workbook(tmp_path / "fit.xlsx")
        assert [cell.value for cell in book["Data"][1]][:2] == fit.layout.names[:2]
        assert book["Parameters"]._charts[0].y_axis.title.tx.strRef.f.startswith("Labels!")
        cells += [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.value is not None]
    for name in names:
        assert {cell.data_type for cell in cells if name in str(cell.value)} == {"s"}
    assert column(book["Data"], names[2]) == names * 2


def test_a_python_function_gets_numbers_and_says_why(line, tmp_path):
    fit = sw.fit(line, lambda x, a: a * np.where(np.asarray(x) > 0, x, 0))
    fit.save(tmp_path / "fit.xlsx")
    book = openpyxl.load_workbook(tmp_path / "fit.xlsx")
    assert column(book["Data"], "predicted") == pytest.approx(fit.predict(line["x"]))
    assert "Python function" in book["Parameters"]["A3"].value
