"""Successes out of so many trials. The model gives their probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.columns import Array
from slopewise.data.block import Block
from slopewise.data.layout import Layout
from slopewise.errors import InputError
from slopewise.models import expression as e
from slopewise.models.curve import stack
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.models.printing import quote
from slopewise.models.tape import Tape
from slopewise.noise.base import Noise
from slopewise.noise.counts import Poisson, is_count, log_poisson
from slopewise.noise.reading import NewReading, Predicted, positive


@dataclass(frozen=True)
class Binomial(Poisson):
    """The rows' response is the share of successes, and their `noise_column` the trials."""

    trials: Node = e.ONE

    name = "binomial"
    asked_by = ("noise", "binomial")
    takes = ("trials",)
    reading_option = "trials"
    distribution = "binomial"

    def tied_to(self, layout: Layout, model: Model) -> Noise:
        if model.left is not None or (self.trials != e.ONE and (1, self.trials) in e.factors(model.expr)):
            raise InputError(
                f"With {self.option}, the left side is the number of successes and the right side their probability, "
                f"as in {quote(layout.y.bare)} = 1/(1 + exp(-a - b*x)). Give the number tried as trials alone."
            )
        return self

    def prepared(self, block: Block, measured: Array, left: Node | None, strict: bool) -> Block:
        trials = stack(Tape((), [self.trials])([*block.x, measured, *block.extra]), (block.n,))[0]
        super().prepared(block._replace(noise_column=np.ones(block.n)), measured, left, strict)
        if strict and not (good := is_count(trials) & (measured.round() <= trials.round())).all():
            i = int(good.argmin())
            remedy = "Give trials, the number tried in each row" if self.trials == e.ONE else "Correct the row"
            raise InputError(
                f"There are {measured[i]:.10g} successes of {trials[i]:.10g} trials in {block.row_name(i)}. The trials "
                f"must be a whole number, and no fewer than the successes. {remedy}, or exclude it."
            )
        trials = trials.round()
        return self.at_first(block._replace(y=measured.round() / np.maximum(trials, 1), noise_column=trials))

    @np.errstate(all="ignore")
    def at_first(self, block: Block) -> Block:
        trials = self._trials(block)
        share = (trials * block.y + 1) / (trials + 2)
        return block._replace(w=np.sqrt(trials / (share * (1 - share))), adjust=self)

    def softened(self, block: Block) -> Block:
        trials = self._trials(block)
        return block._replace(y=(trials * block.y + 0.5) / (trials + 1))

    def _trials(self, block: Block) -> Any:
        return block.noise_column

    def _parts(self, y: Any, mean: Any) -> list[tuple[Any, Any]]:
        return [(y, mean), (1 - y, 1 - mean)]

    def _saturated(self, block: Block) -> float:
        """A binomial is two Poisson counts, given their sum."""
        trials = self._trials(block)
        return log_poisson(trials * block.y) + log_poisson(trials * (1 - block.y)) - log_poisson(trials)

    def moments(self, block: Block, fitted: Array) -> Array:
        assert block.w is not None
        trials, p = self._trials(block), np.clip(fitted, 0, 1)
        return np.stack([trials * p * (1 - p), (1 - 2 * p) * block.w / trials, trials - 1], axis=-2)

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def link_band(self, mean: Array, half_width: Array) -> tuple[Array, Array]:
        odds = super().link_band(mean / (1 - mean), half_width / (1 - mean) ** 2)
        return 1 / (1 + 1 / odds[0]), 1 / (1 + 1 / odds[1])

    def new_reading(self, reading: NewReading, at: Predicted, error_scale: float) -> Array:
        """Of a share of so many trials. With none, the question is of the probability itself, as for an ED50."""
        if reading.sigma is not None or reading.weight is not None:
            raise InputError("A new reading of a binomial fit has no sigma or weight. Give its trials.")
        if reading.trials is None:
            return np.zeros(len(at.values))
        trials, p = positive("trials", reading.trials, len(at.values)), np.clip(at.values, 0, 1)
        return np.sqrt(p * (1 - p) / trials * at.relative_variance(trials - 1))

    def reading_band(
        self, reading: NewReading, at: Predicted, error_scale: float, errors: Array, quantile: float
    ) -> tuple[Array, Array]:
        """In successes: the binomial's own limits, stretched by what else is uncertain."""
        from scipy import special, stats

        if reading.trials is None:
            columns = at.columns_for([self.trials], "trials", with_response=False)
            reading = reading._replace(trials=Tape((), [self.trials])(columns)[0])
        trials, p = positive("trials", reading.trials, len(at.values)).round(), np.clip(at.values, 0, 1)
        variance = self.new_reading(reading, at, error_scale) ** 2 + errors**2 * (1 - 1 / trials)
        stretch, tail = np.sqrt(variance * trials / np.maximum(p * (1 - p), self.floor)), special.ndtr(-quantile)
        low, high = (trials * p + stretch * (stats.binom.ppf(q, trials, p) - trials * p) for q in (tail, 1 - tail))
        low = np.fmin(low.round(), np.ceil(trials * (p - quantile * errors)))
        high = np.fmax(high.round(), np.floor(trials * (p + quantile * errors)))
        return np.clip(low, 0, trials) + 0.0, np.clip(high, 0, trials)

    def response(self, y: Node) -> Node:
        return e.div(y, self.trials)
