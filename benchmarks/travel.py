"""The bytes that a cluster sends to one partition and gets back, in each pass."""

import pickle

import slopewise as sw
from benchmarks import inputs
from slopewise.columns import matrix_names
from slopewise.data.opening import from_columns
from slopewise.data.tables import Table


class Weighed(Table):
    """One partition that is never loaded, and notes the pickled size of each task and result."""

    def __init__(self, columns):
        table = from_columns(columns)
        super().__init__(table.piece, table.columns)
        self.sizes = []

    def load(self, names, most_bytes=None):
        return None

    def reduce(self, names, task, merge):
        result = super().reduce(names, task, merge)
        self.sizes.append([f"{len(pickle.dumps(each)) / 1000:.1f} kB" for each in (task, result)])
        return result


def passes(model, columns):
    data = Weighed(columns)
    sw.fit(data, model)
    return data.sizes


def table(only):
    (x, y), curve = inputs.linear(10**6, 10), dict(zip("xy", inputs.one_decay(10**6), strict=True))
    yield "Pass", "To the worker", "Back"
    yield "First, one x column: the summary and a sample", *passes("line", curve)[0]
    yield "First, ten x columns", *passes("linear", dict(zip(matrix_names(10), x.T, strict=True), y=y))[0]
    yield "Each later one, three parameters", *passes("decay", curve)[1]
