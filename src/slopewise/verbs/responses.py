"""The rows and the noise of several responses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from slopewise.algebra import compiled
from slopewise.columns import Column, listed, matches
from slopewise.data.layout import Layout
from slopewise.data.rows import Rows
from slopewise.data.stacking import own_layout, stacked_rows
from slopewise.data.store import Provenance
from slopewise.data.summary import Rules
from slopewise.data.tables import Piece, Table
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.statements import statements
from slopewise.noise.base import Noise
from slopewise.noise.normal import Normal
from slopewise.noise.responses import ByResponse
from slopewise.verbs.spec import Spec

_OF = " of "
_SUPPORTED = {("noise", "normal"), ("noise", "poisson"), ("noise", "binomial"), ("sigma", None)}


def spread_by_response(spec: Spec) -> dict[str, Any]:
    """`Spec.per_row`, in which an option that is given by response has an entry for each, such as `sigma of A`."""
    several = isinstance(spec.model, str) and len(statements(spec.model)) > 1
    found: dict[str, Any] = {}
    for option, value in spec.per_row.items():
        if several and isinstance(value, str) and "=" in value:
            pairs = (part.partition("=") for part in statements(value))
            value = {name.strip(" `"): text.strip() for name, _, text in pairs}
        if isinstance(value, Mapping):
            if not value:
                raise InputError(f"{option} is empty. Give a value for each response, or leave it out.")
            found |= {f"{option}{_OF}{name}": each for name, each in value.items()}
        else:
            found[option] = value
    return found


def entries_for(response: Column, responses: Sequence[Column], per_row: Mapping[str, Any]) -> dict[str, str]:
    """For each option, the entry of `per_row` that holds for this response."""
    found = {}
    for entry in per_row:
        option, by_response, name = entry.partition(_OF)
        if by_response and not matches(responses, name):
            raise InputError(f"{option} names {name!r}, but the model fits {listed(c.name for c in responses)}.")
        if not by_response or response in matches(responses, name):
            found[option] = entry
    for option in {entry.partition(_OF)[0] for entry in per_row} - set(found):
        raise InputError(f"{option} has no value for {response.name!r}. Give one for each response.")
    return found


def check_options(spec: Spec, keys: Sequence[str]) -> None:
    option, value = spec.noise_kind.asked_by
    if (option, value) not in _SUPPORTED:
        raise InputError(
            f"{option if value is None else f'{option}={value!r}'} cannot be combined with several responses. "
            "Leave it out, or fit one response at a time."
        )
    if keys:
        raise InputError("fit_each (--by) cannot be combined with several responses. Fit each group's rows alone.")
    if spec.verb == "descend":
        raise InputError("descend cannot be combined with several responses. Use fit, or descend on one equation.")


def selected(index: int, each: Sequence[Node]) -> Node:
    """One expression from that of each response. `index` is the hidden input's."""
    return each[0] if len(set(each)) == 1 else e.select(e.data(index), each)


def weighed(noise: Noise, rows: Rows) -> tuple[Noise, Rows]:
    """Scatter of unknown size has a size for each response."""
    if type(noise) is not Normal:
        return noise, rows
    own = ByResponse(noise.weights, len(rows.layout.responses))
    return own, Rows.of(own.at_first(rows.sample), rows.layout, rows.summary, rows.provenance)


def open_stacked(
    table: Table,
    layout: Layout,
    model: Model,
    stated: Iterable[Node],
    rules_for: Callable[[Node | None, Layout, Piece], Rules],
) -> Rows:
    """`stated` are the noise's expressions. `rules_for` takes one response's left side and layout."""
    compiled.reconsider()
    inputs, indices = layout.visible.x, range(len(layout.responses))
    every = Layout(inputs, layout.y, (*layout.responses, *layout.extra))
    piece = table.load(every.names)
    if piece is None:
        raise InputError(
            "Several responses need the rows in memory, and these are streamed. Load the table first, as "
            "sw.read(path) does."
        )
    every = every.coded(table, piece)
    layout = layout._replace(codings=every.codings, styles=every.styles)
    each = [own_layout(layout, index, model.left is not None) for index in indices]
    rules = [rules_for(model.left and e.branch(model.left, index), each[index], piece) for index in indices]
    raws = [own._replace(x=inputs).block(piece, table.places, rules[0].exclude) for own in each]
    nodes = [model.expr, *stated]
    needed = [{column for node in nodes for column in e.leaves(e.branch(node, index), "data")} for index in indices]
    provenance = Provenance(table.paths, table.description, table.places, table.columns)
    return stacked_rows(raws, needed, rules, layout, provenance)
