"""Files laid out as instruments and spreadsheets save them."""

import csv
import json
from pathlib import Path

import pytest

import slopewise as sw
from slopewise.files import open_bytes, open_table

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))["files"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_gives_its_result(name):
    expected = EXPECTED[name]
    options = {
        flag.lstrip("-"): value for flag, value in zip(expected["args"][::2], expected["args"][1::2], strict=True)
    }
    if "error_mentions" in expected:
        with pytest.raises(sw.InputError) as error:
            sw.fit(SAMPLES / name, **options)
        assert all(word in str(error.value) for word in expected["error_mentions"])
    else:
        fit = sw.fit(SAMPLES / name, **options)
        assert fit.n == expected["n"]
        assert fit.params == pytest.approx({key: expected[key] for key in ("slope", "intercept")}, rel=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        "average_row",
        "dates",
        "formatted_numbers",
        "key_value_preamble",
        "runs_side_by_side",
        "scope_settings_beside",
        "series_in_rows",
    ],
)
def test_a_sheet_of_numbers_stored_as_text_reads_like_its_csv(name, xlsx):
    path = SAMPLES / f"{name}.csv"
    rows = list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))
    assert open_bytes(xlsx(Data=rows), "book").read().equals(sw.read(path))


def test_commas_that_could_group_thousands_are_asked_about():
    with pytest.raises(sw.InputError, match=r"cell A6.*'400,000'.*--decimal"):
        sw.read(SAMPLES / "spectrometer_no_header.txt")


def test_two_tables_are_both_offered():
    with pytest.raises(sw.InputError, match=r"--cells B3:C9.*--cells E3:F9"):
        sw.read(SAMPLES / "two_tables.xlsx")


def test_the_summary_says_what_was_read_and_what_was_not():
    assert open_table(SAMPLES / "offset_table.xlsx").description == (
        "offset_table.xlsx, sheet 'Data': rows 5 to 12, columns 'F (N)' and 's (cm)'. Left out: row 2 ('Spring 1'), "
        "row 14 ('ruler reads 1 mm high') and the cells beside it in column F."
    )
