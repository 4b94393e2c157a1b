"""`slopewise predict`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer
from typer import Option

import slopewise as sw
from slopewise.cli import common as c
from slopewise.data.tables import as_table
from slopewise.report.json_text import as_json as json_text
from slopewise.report.output import check_target, write_atomically
from slopewise.report.text import PREFIX, printable
from slopewise.results.fit import FORMAT
from slopewise.results.frames import for_csv
from slopewise.results.result import SERIOUS, strict

if TYPE_CHECKING:
    from slopewise.results.export_predictions import Predictions


@c.reads_file
def predict(
    context: typer.Context,
    saved: Annotated[Path, typer.Argument(metavar="SAVED.json", help="A fit or classifier, saved with -o or --json.")],
    file: c.File,
    x: Annotated[
        list[str] | None, Option("-x", metavar="COL", help="The input columns, if they are named differently here.")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Copy this column to the output too.")] = None,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals.")] = 0.95,
    new_sigma: Annotated[str | None, Option(metavar="S", help="The new readings' sigma: a number or column.")] = None,
    new_weight: Annotated[str | None, Option(metavar="W", help="Their weight: a number or column.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of CSV.")] = False,
    outputs: Annotated[
        list[Path] | None, Option("-o", "--output", metavar="PATH", help="Write .csv, .parquet or .json instead.")
    ] = None,
    **_: Any,
) -> None:
    """Predict for each row of a table, from a saved fit or classifier."""
    from slopewise.results.export_predictions import Predictions

    result = sw.load(saved)
    table = as_table(file, x or [column.name for column in result.layout.x], **c.reading(context))
    reading = {k: c.number_or_text(v) for k, v in (("sigma", new_sigma), ("weight", new_weight)) if v is not None}
    predictions = Predictions(result, table, x or (), keep or (), level, reading)
    writers: dict[str, Callable[[Path], Any]] = {
        ".csv": lambda path: _to_file(path, predictions, _write_csv),
        ".json": lambda path: _to_file(path, predictions, _write_json),
        ".parquet": lambda path: _write_parquet(predictions, path),
    }
    targets = [check_target(path, writers, [saved, *table.paths]) for path in outputs or ()]
    if as_json or not targets:
        (_write_json if as_json else _write_csv)(predictions, sys.stdout)
    for target in targets:
        write_atomically(target, writers[target.suffix.lower()])
        print(f"Saved {target}", file=sys.stderr)
    for note in _notes(predictions):
        print(PREFIX[note.text().role] + printable(note.message), file=sys.stderr)


def _notes(predictions: "Predictions") -> list[sw.Note]:
    return [*(note for note in predictions.result.notes if note.code in SERIOUS), *predictions.notes]


def _to_file(path: Path, predictions: "Predictions", write: Callable[["Predictions", TextIO], None]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write(predictions, stream)


def _write_csv(predictions: "Predictions", stream: TextIO) -> None:
    import polars as pl

    for i, batch in enumerate(predictions):
        frame = batch.frame().with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6)
        text = for_csv(frame).write_csv(include_header=i == 0)
        stream.write("\n".join(map(printable, text.split("\n"))) if stream.isatty() else text)


def _write_json(predictions: "Predictions", stream: TextIO) -> None:
    records = [record for batch in predictions for record in batch.records()]
    print(json_text(strict({"format": FORMAT, "predictions": records, "notes": _notes(predictions)})), file=stream)


def _write_parquet(predictions: "Predictions", path: Path) -> None:
    import polars as pl

    pl.concat([batch.frame() for batch in predictions], how="vertical_relaxed").write_parquet(path)
