"""What a classifier shows: the rows by class, with the probabilities or the borders between the classes."""

from itertools import combinations

import numpy as np

from slopewise.classification.likelihood import log_probabilities, with_reference
from slopewise.classification.model import LogisticModel, shows_x
from slopewise.columns import Array
from slopewise.report.document import GREY, Chart, Marks, Panel
from slopewise.results.curve_marks import grid_over

_NAMED_CLASSES = 12  # more would crowd the legend
_RUG = 0.05  # the distance between the rows of points of different classes, in probability
_RUG_DEPTH = 0.3  # of all those rows together, at most


def chart(model: LogisticModel) -> Chart:
    layout, labels, places = model.layout, model.labels, model.drawn.places
    if shows_x(layout):
        axes = list(map(layout.label, layout.x))
    else:
        axes = [f"log-odds of {label} against {labels[0]}" for label in labels[1:3]]
    count = len(model.drawn.classes)
    title = f"Classes of {layout.y.name}"
    if 0 < count < model.n:
        title += f" (a sample of {count:,} of {model.n:,} rows)"
    if len(places) == 1:
        y_label = f"probability of {labels[1]}" if len(labels) == 2 else "probability"
        return Chart([Panel(_probabilities(model), axes[0], y_label, title)])
    borders = _borders(model) if (shows_x(layout) or len(labels) == 3) and len(labels) <= _NAMED_CLASSES else []
    return Chart([Panel([*_points(model, places[1]), *borders], axes[0], axes[1], title)])


def _log_odds(model: LogisticModel, places: Array) -> Array:
    return model.predictor.log_odds(places, places.shape[1]) if shows_x(model.layout) else places


def _points(model: LogisticModel, heights: Array) -> list[Marks]:
    """Once the colours run out, they are used again with hollow points."""
    (across, *_), classes = model.drawn
    if not len(classes):
        return []
    return [
        Marks(
            "hollow" if i // GREY % 2 else "points",
            across[classes == i],
            heights[classes == i],
            label=str(label) if len(model.labels) <= _NAMED_CLASSES else "",
            colour=i % GREY,
            symbol=i % GREY,
        )
        for i, label in enumerate(model.labels)
    ]


def _probabilities(model: LogisticModel) -> list[Marks]:
    places, classes = model.drawn
    grid = grid_over(places[0], False)
    p = np.exp(log_probabilities(_log_odds(model, grid[None])))
    if len(p) == 2:
        return [*_points(model, classes.astype(float)), Marks("line", grid, p[1], colour=GREY)]
    curves = [Marks("line", grid, row, colour=i % GREY) for i, row in enumerate(p)]
    return [*_points(model, -(classes + 1) * min(_RUG, _RUG_DEPTH / len(p))), *curves]


def _borders(model: LogisticModel) -> list[Marks]:
    """Where two classes are equally likely, and likelier than the rest, within the box that holds the points."""
    places = model.drawn.places
    low, span = places.min(axis=1)[:, None], np.ptp(places, axis=1)[:, None]
    corners = with_reference(_log_odds(model, low + span * np.array([[0, 1, 0], [0, 0, 1]])))
    planes = np.column_stack(
        [corners[:, 0], corners[:, 1:] - corners[:, :1]]
    )  # each class's log-odds over the unit square
    sides = np.array([[0, 1, 0], [1, -1, 0], [0, 0, 1], [1, 0, -1]])
    pieces = []
    for a, b in combinations(range(len(planes)), 2):
        others = planes[a] - np.delete(planes, [a, b], axis=0)
        if (ends := _segment(planes[a] - planes[b], np.vstack([sides, others]))) is not None:
            pieces += [low + span * ends, np.full((2, 1), np.nan)]
    return [Marks("dashed", *np.hstack(pieces), label="border", colour=GREY)] if pieces else []  # type: ignore[misc]


def _segment(line: Array, limits: Array) -> Array | None:
    """The ends of the part of `line` (1, u, v) = 0 on which every limit's (1, u, v) is zero or more."""
    if not (size := line[1:] @ line[1:]) > 0:
        return None
    nearest = -line[0] * line[1:] / size  # to the origin
    along = np.array([-line[2], line[1]])
    slack = limits[:, 0] + limits[:, 1:] @ nearest
    rate = limits[:, 1:] @ along
    first = (-slack[rate > 0] / rate[rate > 0]).max()
    last = (-slack[rate < 0] / rate[rate < 0]).min()
    if first < last and (slack[rate == 0] >= 0).all():
        return nearest[:, None] + np.outer(along, [first, last])
    return None
