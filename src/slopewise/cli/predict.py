"""`slopewise predict`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

import click

import slopewise as sw
from slopewise.cli import common as c
from slopewise.cli.predictions import Predictions
from slopewise.columns import number_or_text
from slopewise.data.opening import as_table
from slopewise.noise.reading import NewReading
from slopewise.report.json_text import as_json as json_text
from slopewise.report.output import check_target, write_atomically
from slopewise.report.text import PREFIX, printable
from slopewise.results.frames import for_csv
from slopewise.results.result import FORMAT, paragraph, strict


@click.command
@click.argument("saved", metavar="SAVED.json", type=Path)
@c.file
@c.option("-x", "COL", "The input columns, if they are named differently here.", multiple=True)
@c.option("--keep", "COL", "Copy this column to the output too.", multiple=True)
@c.option("--level", "P", "The level of the intervals: 0.95 by default.", default=0.95)
@c.option("--new-sigma", "S", "The new readings' sigma: a number or column.")
@c.option("--new-weight", "W", "Their weight: a number or column.")
@c.option("--new-trials", "N", "Their trials, for a binomial fit: a number or column.")
@c.reading
@c.delivery("Print JSON instead of CSV.", "Write .csv, .parquet or .json instead.")
def predict(saved: Path, file: str, level: float, as_json: bool, outputs: Sequence[Path], **options: Any) -> None:
    """Predict for each row of a table.

    SAVED.json is a fit or classifier, saved with -o or --json.
    """
    result, x, keep = sw.load(saved), options.pop("x"), options.pop("keep")
    new = c.given({name: options.pop(f"new_{name}") for name in NewReading._fields})
    table = as_table(file, x or [column.name for column in result.layout.x], **c.given(options))
    predictions = Predictions(result, table, x, keep, level, {name: number_or_text(text) for name, text in new.items()})
    writers: dict[str, Callable[[Path], Any]] = {
        ".csv": lambda path: _to_file(path, predictions, _write_csv),
        ".json": lambda path: _to_file(path, predictions, _write_json),
        ".parquet": lambda path: _write_parquet(predictions, path),
    }
    targets = [check_target(path, writers, [saved, *table.paths]) for path in outputs]
    if as_json or not targets:
        with c.reader_may_leave(sys.stdout):
            (_write_json if as_json else _write_csv)(predictions, sys.stdout)
    for target in targets:
        write_atomically(target, writers[target.suffix.lower()])
        c.say_saved(target)
    for note in predictions.notes:
        print(PREFIX[paragraph(note).role] + printable(note.message), file=sys.stderr)


def _to_file(path: Path, predictions: Predictions, write: Callable[[Predictions, TextIO], None]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write(predictions, stream)


def _write_csv(predictions: Predictions, stream: TextIO) -> None:
    import polars as pl

    for i, batch in enumerate(predictions):
        frame = batch.frame().with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6)
        text = for_csv(frame).write_csv(include_header=i == 0)
        stream.write("\n".join(map(printable, text.split("\n"))) if stream.isatty() else text)


def _write_json(predictions: Predictions, stream: TextIO) -> None:
    records = [record for batch in predictions for record in batch.records()]
    print(json_text(strict({"format": FORMAT, "predictions": records, "notes": predictions.notes})), file=stream)


def _write_parquet(predictions: Predictions, path: Path) -> None:
    import polars as pl

    pl.concat([batch.frame() for batch in predictions], how="vertical_relaxed").write_parquet(path)
