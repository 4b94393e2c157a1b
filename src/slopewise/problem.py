"""What is to be minimised: a model, its rows, their noise and the constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from slopewise.data.rows import Rows
from slopewise.errors import InputError
from slopewise.models.breaks import SWITCHES, Edge, edges_in
from slopewise.models.model import Model
from slopewise.noise.base import Noise
from slopewise.noise.normal import EQUAL_SCATTER
from slopewise.penalty import Penalty


@dataclass(frozen=True)
class Problem:
    model: Model
    data: Rows
    noise: Noise = EQUAL_SCATTER
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    errors: str = "auto"
    penalty: Penalty | None = None

    @property
    def corrects(self) -> bool:
        """Whether the errors follow the residuals, should those reject the noise model."""
        return self.errors == "auto" and self.noise.correctable and not self.penalty

    @property
    def advice_on_start(self) -> str:
        """For a fit that failed: a sentence, if its equations are integrated from long before the first row."""
        if not self.model.curve.is_integrated:
            return ""
        from slopewise.models.rates.state import states_in

        state, times = states_in(self.model.expr)[0].value, self.data.sample.x[0]
        if times.min() - state.system.start <= times.max() - times.min():
            return ""
        return (
            f" Integration starts at {state.system.start:g}, long before the first row: to start there, add an "
            f"equation such as {state.name}({times.min():.15g}) = {state.name}_first."
        )

    def within_domain(self) -> Problem:
        """With the bounds that the model has of itself."""
        if not (domain := self.model.domain):
            return self
        bounds = dict(self.bounds)
        for name, (least, most) in domain.items():
            low, high = bounds.get(name, (least, most))
            if high <= least or min(self.start.get(name, least), self.fixed.get(name, least)) < least:
                raise InputError(f"{name} cannot be below {least:g}. Change its start, fixed value or bounds.")
            if name not in self.fixed:
                bounds[name] = max(low, least), min(high, most)
        return replace(self, bounds=bounds)

    @property
    def free(self) -> Model:
        """The model without its fixed parameters."""
        return self.model.holding(self.fixed)

    @property
    def edges(self) -> tuple[str, ...]:
        """The free parameters that place a corner or a jump."""
        return self.jumps if not self.model.has_formula else tuple(edge.name for edge in self._edges)

    @property
    def jumps(self) -> tuple[str, ...]:
        """Those of the `edges` at which the curve jumps, so that the cost has no slope along them."""
        if self.model.has_formula:
            return tuple(edge.name for edge in self._edges if edge.jumps)
        return tuple(name for name in self.model.traits.edges if name not in self.fixed)

    @property
    def _edges(self) -> tuple[Edge, ...]:
        return () if SWITCHES.isdisjoint(self.model.curve.operations) else edges_in(self.free.expr)

    def refuse_jumps(self, option: str) -> None:
        """For a method that only follows slopes."""
        if self.jumps:
            raise InputError(
                f"{self.jumps[0]} places a step in the model, so the cost has no slope along it, and {option} cannot "
                f"find it. Use a plain fit or fit_each, or give {self.jumps[0]} a fixed value."
            )

    @property
    def movable(self) -> bool:
        """Whether the model is an exponential that may be written about any origin: its amplitude is left open."""
        shifting = self.model.shifting
        return bool(shifting) and not any(name in (*self.start, *self.fixed, *self.bounds) for name in shifting)
