"""A table whose rows stay on Dask workers. Only summaries and the sample travel."""

from __future__ import annotations

import atexit
import logging
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from slopewise.columns import Column, matrix_names
from slopewise.data.block import PLACE_SHIFT, row_numbers
from slopewise.data.pairing import mispaired
from slopewise.data.tables import Files, Piece, Table, join_pieces, piece_of
from slopewise.data.text import Conventions
from slopewise.data.values import as_values
from slopewise.errors import InputError

try:
    import dask
    import distributed
except ImportError:
    raise InputError('A scheduler needs Dask. Install Slopewise with its extra: pip install ".[dask]".') from None

if TYPE_CHECKING:
    from slopewise.files.find.fields import Changes, Field

T = TypeVar("T")
Part = Callable[[], Iterable[Piece]]
Parts = Callable[[Sequence[str]], list[Any]]
"""For some columns, one delayed `Part` a partition."""

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 30
_FAN_IN = 8  # results that one task merges
_HEAD_ROWS = 1000
_clients: dict[str, Any] = {}
_connecting = threading.Lock()


class Cluster(Table):
    streams_as = "on a cluster"
    on_cluster = True

    def __init__(self, parts: Parts, columns: Sequence[Column], places: Sequence[str] = ()) -> None:
        self._parts, self.columns, self.places = parts, columns, places
        self.client: Any = None

    def parts(self, names: Sequence[str]) -> list[Any]:
        fields = {name: field for name, field in self.fields.items() if name in names}
        parts = self._parts(names)
        return [_delayed(partial, _read_values, fields, self.conventions)(part) for part in parts] if fields else parts

    def describe(self, dtypes: Mapping[str, Any], conventions: Conventions) -> None:
        """Learn the columns' kinds as in memory, from the first values of those whose type does not say."""
        samples = {
            name: np.zeros(0) if dtype.kind in "fiub" else self._first_values(name) for name, dtype in dtypes.items()
        }
        kinds, fields = conventions.describe(samples)
        kinds |= {name: "text" for name, dtype in dtypes.items() if dtype.name == "category"}
        fields = {name: field._replace(kind=kinds[name]) for name, field in fields.items()}
        for name in [name for name, field in fields.items() if field.lacks_order]:
            if orders := self.reduce([name], _date_orders, operator.add):
                fields[name] = fields[name].with_order(orders[0])
        self.columns = list(map(Column, kinds, kinds.values()))
        self.fields, self.conventions = fields, conventions

    def _first_values(self, name: str) -> Any:
        """Of the first partition that has any. None if there are none, or if they are no values at all."""
        with suppress(InputError):
            for part in self.parts([name]):
                if len(values := self._compute([_delayed(_present, name)(part)])[0]):
                    return values
        return None

    def load(self, names: Sequence[str], most_bytes: int | None = None) -> Piece | None:
        return None

    def reduce(self, names: Sequence[str], task: Callable[[Piece], T], merge: Callable[[T, T], T]) -> T:
        """Merged as a tree in a fixed order, so that the answer does not depend on who finishes first."""
        level = [_delayed(_summarise, task, merge)(part) for part in self.parts(names)]
        while len(level) > 1:
            level = [_delayed(_fold, merge)(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        result = self._compute(level)[0] if level else None
        if result is None:
            raise InputError("There are no rows to fit. Check the data.")
        return result

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        for part in self.parts(names):
            yield from self._compute([_delayed(_listed)(part)])[0]

    def head(self, names: Sequence[str]) -> Piece:
        heads = (self._compute([_delayed(_head)(part)])[0] for part in self.parts(names))
        return next(filter(None, heads), Piece(dict.fromkeys(names, np.zeros(0)), range(0)))

    def by_groups(self, names: Sequence[str], keys: Sequence[str], task: Callable[[Piece], T]) -> list[T]:
        """Shuffle the rows among the workers so that each group is whole in one piece, and run `task` on each."""
        parts = self.parts(names)
        count = len(parts)
        partitioned = [_delayed(_to_buckets, keys, count)(part) for part in parts]
        buckets = [[_delayed(operator.itemgetter(i))(each) for each in partitioned] for i in range(count)]
        results = self._compute([_delayed(_apply, task)(*shares) for shares in buckets])
        return [result for result in results if result]

    def _compute(self, tasks: list[Any]) -> tuple[Any, ...]:
        try:
            return dask.compute(*tasks, scheduler=self.client, optimize_graph=False)
        except distributed.KilledWorker as error:
            raise InputError(
                "Workers keep dying on one partition. Give them more memory, or smaller partitions."
            ) from error


class ClusterFiles(Cluster):
    """Files that every worker can see under the same paths."""

    def __init__(self, files: Files, client: Any) -> None:
        self.files, self.client = files, client
        self.columns, self.places, self.paths = files.columns, files.places, files.paths
        self.description, self.untyped = files.description, files.untyped

    @property
    def fields(self) -> Mapping[str, Field]:  # type: ignore[override]
        return self.files.fields

    def with_fields(self, changes: Changes) -> Table:
        return ClusterFiles(self.files.with_fields(changes), self.client)

    def parts(self, names: Sequence[str]) -> list[Any]:
        return [_delayed(partial, _read_part, part, self.places)() for part in self.files.file.parts(names)]

    def changed(self) -> bool:
        return self.files.changed()


def _read_values(fields: Mapping[str, Field], conventions: Conventions, part: Part) -> Iterator[Piece]:
    return (piece.read(fields, conventions) for piece in part())


def _present(name: str, part: Part) -> Any:
    [piece] = part()
    values = piece.values[name]
    return (values[~np.isnan(values)] if isinstance(values, np.ndarray) else values.drop_nulls())[:_HEAD_ROWS]


def _date_orders(piece: Piece) -> list[str]:
    from slopewise.files.formats.column import date_order

    return list(filter(None, map(date_order, piece.values.values())))


def _delayed(function: Callable[..., Any], *fixed: Any) -> Any:
    """Arguments inside a partial reach the worker as they are; Dask would take others apart."""
    return dask.delayed(partial(function, *fixed), pure=False)


def _summarise(task: Callable[[Piece], T], merge: Callable[[T, T], T], part: Part) -> T | None:
    return _fold(merge, (task(piece) for piece in part() if len(piece.rows)))


def _fold(merge: Callable[[T, T], T], results: Iterable[T | None]) -> T | None:
    """None stands for no rows."""
    present = (result for result in results if result is not None)
    first = next(present, None)
    return None if first is None else reduce(merge, present, first)


def _listed(part: Part) -> list[Piece]:
    return [piece for piece in part() if len(piece.rows)]


def _head(part: Part) -> Piece | None:
    return next((piece.take(np.arange(min(len(piece.rows), _HEAD_ROWS))) for piece in part() if len(piece.rows)), None)


def _to_buckets(keys: Sequence[str], count: int, part: Part) -> list[list[Piece]]:
    buckets: list[list[Piece]] = [[] for _ in range(count)]
    for piece in _listed(part):
        for bucket, rows in piece.hash_partition(keys, count):
            buckets[bucket].append(rows)
    return buckets


def _apply(task: Callable[[Piece], T], *shares: list[Piece]) -> T | None:
    """`shares` are what each partition put in one bucket."""
    pieces = [piece for share in shares for piece in share]
    return task(join_pieces(pieces)) if pieces else None


def scheduled(table: Table, scheduler: Any) -> Cluster:
    """A table of Dask collections, or of files that every worker can see, with the scheduler that is to run it."""
    if isinstance(table, Files):
        if not table.paths:
            raise InputError(
                "A scheduler cannot be combined with standard input. Give a path that the workers can read."
            )
        return ClusterFiles(table, connect(scheduler))
    if not isinstance(table, Cluster):
        raise InputError(
            "A scheduler cannot be combined with data in memory. Give a path or a Dask frame, or leave it out."
        )
    table.client = connect(scheduler)
    return table


def _read_part(part: Callable[[], Iterable[Any]], places: Sequence[str]) -> Iterator[Piece]:
    return (piece_of(chunk, places) for chunk in part())


def of_frame(frame: Any, scheduler: Any, conventions: Conventions) -> Cluster:
    real = {str(name): name for name in frame.columns}

    def parts(names: Sequence[str]) -> list[Any]:
        partitions = frame[[real[name] for name in names]].to_delayed()
        return [_delayed(_frame_part, i << PLACE_SHIFT)(partition) for i, partition in enumerate(partitions)]

    table = Cluster(parts, (), [f"partition {i}" for i in range(frame.npartitions)])
    table.client = connect(scheduler)
    table.describe({str(name): dtype for name, dtype in frame.dtypes.items()}, conventions)
    return table


def _frame_part(first: int, frame: Any) -> Part:
    return _arrays_part(list(map(str, frame.columns)), first, *(column for _, column in frame.items()))


def _arrays_part(names: Sequence[str], first: int, *columns: Any) -> Part:
    rows = range(first, first + len(columns[0]))
    values = {name: as_values(column, name) for name, column in zip(names, columns, strict=True)}
    return partial(list, [Piece(values, row_numbers(rows) if first >> PLACE_SHIFT else rows)])


def of_matrix(matrix: Any, conventions: Conventions) -> Cluster:
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        raise InputError("A Dask array as data needs x in its first columns and y in its last. Or give x= and y=.")
    k = matrix.shape[1] - 1
    names = [*(matrix_names(k) if k > 1 else "x"), "y"]
    return of_columns({name: matrix[:, i] for i, name in enumerate(names)}, conventions)


def of_columns(columns: Mapping[str, Any], conventions: Conventions) -> Cluster:
    """Columns of which some are Dask arrays or series."""
    import dask.array as da

    arrays = {}
    for name, column in columns.items():
        array = column.to_dask_array(lengths=True) if hasattr(column, "to_dask_array") else da.asarray(column)
        arrays[name] = array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
    if len({array.shape for array in arrays.values()}) > 1 or any(array.ndim != 1 for array in arrays.values()):
        shapes = ", ".join(f"{name} has {array.shape}" for name, array in arrays.items())
        raise InputError(f"The columns differ in length: {shapes}. Give each row one value in every column.")
    chunks = max((array.chunks[0] for array in arrays.values()), key=len)
    _check_indexes({name: column for name, column in columns.items() if hasattr(column, "loc")}, chunks)

    def parts(names: Sequence[str]) -> list[Any]:
        blocks = zip(*(arrays[name].rechunk((chunks,)).to_delayed() for name in names), strict=True)
        firsts = np.cumsum([0, *chunks]).tolist()
        return [_delayed(_arrays_part, names, first)(*each) for first, each in zip(firsts, blocks, strict=False)]

    table = Cluster(parts, ())
    table.describe({name: array.dtype for name, array in arrays.items()}, conventions)
    return table


def _check_indexes(series: Mapping[str, Any], chunks: tuple[int, ...]) -> None:
    """Series, lazy or not, must have one index, since their rows are paired by position."""
    import dask.array as da

    def labels(column: Any) -> Any:
        if hasattr(column, "to_dask_array"):
            return column.index.to_series().to_dask_array(lengths=True).rechunk((chunks,))
        return da.from_array(column.index.to_numpy(), chunks=(chunks,))

    for (first, a), (second, b) in pairwise(series.items()):
        if not (labels(a) == labels(b)).all().compute():
            raise mispaired(first, second)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned process runs its parent's script again, and without a main guard would start workers of its own.

    Workers need none of the script, since Dask sends its functions by value.
    """
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def connect(address: Any) -> Any:
    """One client an address, kept until the program ends. `local` starts workers on this machine's loopback."""
    if not isinstance(address, str):  # a client, or None for Dask's default
        return address
    with _connecting:
        if address in _clients and _clients[address].status == "running":
            return _clients[address]
        target: Any = address
        if address == "local":
            quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # or it would claim port 8787
            with _main_hidden():
                target = distributed.LocalCluster(
                    host="127.0.0.1", scheduler_kwargs=quiet, silence_logs=logging.CRITICAL
                )
            atexit.register(target.close)
        try:
            client = distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address!r}. Check the address, such as tcp://host:8786, "
                "and that the scheduler is running; or give 'local' to start one."
            ) from error
        atexit.register(client.close)
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address!r} has no workers. Start one with: dask worker {address}"
            ) from None
        _clients[address] = client
        return client
