import io

import pytest
import xlsxwriter

from slopewise.files.formats import lines, text, workbook


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few hundred lines take the path of a large one."""
    monkeypatch.setattr(text, "WHOLE_BYTES", 500)
    monkeypatch.setattr(text, "SAMPLES", ((300, 30), (3000, 300)))
    monkeypatch.setattr(text, "FOOTER_LINES", 12)
    monkeypatch.setattr(text, "PART_BYTES", 2000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(workbook, "SAMPLED_CELLS", 1)
    monkeypatch.setattr(workbook, "FOOTER_ROWS", 30)


@pytest.fixture
def xlsx():
    """Makes the bytes of a workbook from the rows of each sheet."""

    def make(**sheets):
        content = io.BytesIO()
        options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "strings_to_formulas": False}
        with xlsxwriter.Workbook(content, options) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return content.getvalue()

    return make
