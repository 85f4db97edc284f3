"""Bounds that keep any model's predictions physical, far from its training plots too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.baseline import height_terms
from lightning_bio.plots.inputs import Inputs

_MARGIN = 1.5
_MOSTLY_BARE = 0.25  # with more of the training plots bare, the regressor has learnt them


@dataclass(frozen=True)
class Limits:
    """An amount stays within what the training plots had for their height, give or take a half.

    So it falls to zero with the vegetation, and may grow beyond the tallest training plot.
    """

    low: float  # where no height is known; 0 for an amount, which is never negative
    high: float
    on_bare_ground: float = np.nan  # NaN leaves that to the regressor
    height: str | None = None  # the measure to which the target is most nearly proportional
    least_ratio: float = 0.0
    most_ratio: float = 0.0
    excess: float = 0.0  # the most that a low plot had beyond that ratio
    lowest_height: float = 0.0  # below it, the least ratio says nothing

    @classmethod
    def fit(cls, inputs: Inputs, y: Floats) -> Self:
        span = float(np.ptp(y))
        if y.min() < 0:
            return cls(float(y.min()) - span, float(y.max()) + span)
        bare = float(y[inputs.bare].mean()) if inputs.bare.any() else 0.0
        bare = bare if inputs.bare.mean() <= _MOSTLY_BARE else np.nan
        candidates = []
        for name in height_terms(inputs):
            height = inputs.measures[name]
            if (height > 0).sum() > 2:
                lowest = float(np.quantile(height[height > 0], 0.25))
                ratios = y[height >= lowest] / height[height >= lowest]
                excess = max(0.0, float(np.nanmax(y - ratios.max() * height)))
                ends = (float(ratios.min()), float(ratios.max()), excess, lowest)
                candidates.append((ratios.std() / (ratios.mean() or 1), name, *ends))
        return cls(0.0, float(y.max()) + span, bare, *(min(candidates)[1:] if candidates else ()))

    @property
    def is_amount(self) -> bool:
        return self.low == 0

    def around(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """(N,) the lowest and the highest prediction that each plot may get."""
        low, high = np.full(len(inputs), self.low), np.full(len(inputs), self.high)
        if self.height is not None:
            height = inputs.column(self.height)
            ceiling = _MARGIN * (self.excess + self.most_ratio * height)
            high = np.where(np.isnan(height), high, ceiling)
            low = np.where(height >= self.lowest_height, self.least_ratio * height / _MARGIN**2, 0)
        if not np.isnan(self.on_bare_ground):
            low[inputs.bare] = high[inputs.bare] = self.on_bare_ground
        return low, high
