"""Write a known table in a random mix of oddities, and read it back."""

import csv
import datetime as dt
import gzip
import io
import random

import pytest

from slopewise.files import open_bytes

NAMES = ["time", "Länge", "Force", "signal", "mass", "Temp °", "dose", "Run #1", "angle"]
UNITS = ["s", "mm", "N", "mV", "kg", "%"]
PREAMBLES = [
    [["Cooling curve, bench 3"]],
    [["Instrument", "UV-1800"], ["Gain", 4], ["Start", 200], ["Stop", 260.5]],
    [["Exported", "2024-03-01 10:15"], ["Note", "lamp was warm; 2 scans"]],
    [["# written by the logger"], ["# rate = 5 Hz"]],
]
FOOTERS = [[["End of data"]], [[], ["ruler reads 1 mm high"]], [[], ["slope", 1.7], ["intercept", 0.3]]]


def random_columns(rng, n):
    columns = []
    for _ in range(rng.randint(2, 4)):
        scale = rng.choice([1, 50, 20_000])
        columns.append([round(rng.uniform(-scale, scale), 2) for _ in range(n)])
    first = rng.choice(["number", "number", "counter", "date", "duration"])
    if first == "counter":
        columns[0] = [float(i + 1) for i in range(n)]
    elif first == "date":
        columns[0] = [dt.datetime(2024, 1, 13) + dt.timedelta(hours=7 * i) for i in range(n)]
    elif first == "duration":
        columns[0] = [dt.timedelta(hours=22, minutes=35 * i) for i in range(n)]
    if rng.random() < 0.3:
        columns.insert(rng.choice([0, 1, len(columns)]), [rng.choice(["red", "blue", "grün"]) for _ in range(n)])
    return columns


def random_sheet(rng, n, aligned):
    """The rows of cells, and the names, values and row numbers that they hold."""
    columns = random_columns(rng, n)
    width = len(columns)
    names = rng.sample([name for name in NAMES if " " not in name] if aligned else NAMES, width)
    header, rows = list(names), []
    if rng.random() < 0.6:
        rows += rng.choice(PREAMBLES) + [[]] * rng.randint(0, 2)
    rows.append(header)
    if rng.random() < 0.3:
        units = rng.sample(UNITS[:-1] if aligned else UNITS, width)
        style = rng.choice(["({})", "[{}]", "{}"])
        rows.append([style.format(unit) for unit in units])
        names = [f"{name} ({unit})" for name, unit in zip(names, units, strict=True)]
    rows += [[]] * (rng.random() < 0.2)
    values, numbers = [list(row) for row in zip(*columns, strict=True)], []
    for i, row in enumerate(values):
        cells = list(row)
        if rng.random() < 0.05 and isinstance(row[place := rng.randrange(width)], float):
            row[place], cells[place] = None, rng.choice(["NA", "#DIV/0!", "n/a"] + [""] * (not aligned))
        if i > 2 and rng.random() < 0.03:
            rows += rng.choice([[[]], [header], [[], header]])
        rows.append(cells)
        numbers.append(len(rows))
    if rng.random() < 0.3:
        rows += [[]] * rng.randint(0, 1) + [[rng.choice(["Average", "TOTAL", "Mean:"])] + [1.25] * (width - 1)]
    if rng.random() < 0.4:
        rows += rng.choice(FOOTERS)
    if not aligned:
        if rng.random() < 0.2:
            rows[numbers[1] - 1] += ["", "g =", 9.81]
        margin = [""] * rng.choice([0, 0, 1, 3])
        rows = [margin + row for row in rows]
    return rows, names, [tuple(row) for row in values], numbers


def as_text(rng, rows, separator):
    comma, grouped = rng.random() < 0.4, rng.random() < 0.2
    date_format = rng.choice(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M:%S"])

    def spell(cell):
        if isinstance(cell, float):
            text = f"{cell:,.2f}" if grouped else f"{cell:.2f}".removesuffix(".00")
            return text.translate(str.maketrans(".,", ",.")) if comma else text
        if isinstance(cell, dt.timedelta):
            return "{}:{:02}:00".format(*divmod(cell // dt.timedelta(minutes=1), 60))
        return cell.strftime(date_format) if isinstance(cell, dt.datetime) else str(cell)

    rows = [list(map(spell, row)) for row in rows]
    ending, out = rng.choice(["\n", "\r\n", "\r"]), io.StringIO()
    if separator == " ":
        form = rng.choice(["{:>22}", "{:<22}", "{} "])
        out.writelines("".join(map(form.format, row)).rstrip() + ending for row in rows)
    else:
        width = max(map(len, rows)) * rng.randint(0, 1)
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(out, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows(row + [""] * (width - len(row)) for row in rows)
    content = out.getvalue().encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.1 else content


def check(seed, sizes, xlsx):
    rng = random.Random(seed)
    separator = rng.choice([",", ",", ";", "\t", "|", " ", None])
    rows, names, values, numbers = random_sheet(rng, rng.randint(*sizes), separator == " ")
    if separator is None:
        rows = [[str(cell) if isinstance(cell, dt.timedelta) else cell for cell in row] for row in rows]
    table = open_bytes(as_text(rng, rows, separator) if separator else xlsx(Data=rows), "data")
    assert [column.name for column in table.columns] == names
    asked = rng.sample(range(len(names)), rng.randint(1, len(names)))
    chunks = list(table.chunks([names[i] for i in asked]))
    assert [number for chunk in chunks for number in chunk.rows] == numbers
    assert [row for chunk in chunks for row in chunk.frame.rows()] == [tuple(row[i] for i in asked) for row in values]


@pytest.mark.parametrize("seed", range(300))
def test_a_small_table_comes_back_as_it_was_written(seed, xlsx):
    check(seed, (4, 25), xlsx)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(1000, 1080))
def test_a_streamed_table_comes_back_as_it_was_written(seed, xlsx):
    check(seed, (150, 300), xlsx)
