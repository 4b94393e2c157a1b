"""What is to be minimised: a model, its rows, their noise and the constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from slopewise.data.rows import Rows
from slopewise.errors import InputError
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
        """The free parameters that place a step."""
        return tuple(name for name in self.model.traits.edges if name not in self.fixed)

    @property
    def movable(self) -> bool:
        """Whether the model is an exponential that may be written about any origin: its amplitude is left open."""
        shifting = self.model.shifting
        return bool(shifting) and not any(name in (*self.start, *self.fixed, *self.bounds) for name in shifting)
