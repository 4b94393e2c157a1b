"""Refuse pandas objects whose indexes pair their rows otherwise than their positions do.

Slopewise pairs and numbers rows by position. Aligning by label would leave it open which order a plain array beside
them, `exclude` and the residuals follow, so the caller is asked to choose.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from slopewise.data.frames import is_pandas
from slopewise.errors import InputError


class RowIndex(NamedTuple):
    owner: str
    labels: Any
    """A pandas index."""


def check_pairing(given: Mapping[Any, Any], known: tuple[RowIndex, ...] = ()) -> tuple[RowIndex, ...]:
    """The different indexes among `known` and the named values. Two that have no label in common cannot conflict."""
    for name, values in given.items():
        for index in _indexes_in(str(name).strip("<>"), values):
            if any(index.labels.equals(other.labels) for other in known):
                continue
            for other in known:
                if len(other.labels) == len(index.labels) and _overlap(other.labels, index.labels):
                    raise mispaired(other.owner, index.owner)
            known = (*known, index)
    return known


def mispaired(first: str, second: str) -> InputError:
    return InputError(
        f"The index of {second!r} differs from that of {first!r}, so their rows pair one way by label and another by "
        "position. To pair by label, put them in one order with .reindex(other.index); by position, give .to_numpy()."
    )


def _indexes_in(name: str, values: Any) -> Iterator[RowIndex]:
    if isinstance(values, Mapping):
        for key, column in values.items():
            yield from _indexes_in(str(key), column)
    elif (
        isinstance(values, list | tuple) and values and hasattr(values[0], "__len__") and not isinstance(values[0], str)
    ):
        yield from (RowIndex(f"{name}[{i}]", item.index) for i, item in enumerate(values) if is_pandas(item))
    elif is_pandas(values):
        yield RowIndex(name, values.index)


def _overlap(a: Any, b: Any) -> bool:
    return bool(a.to_flat_index().isin(b.to_flat_index()).any())
