"""How a canopy echoes, for a model that can do without that when a survey has another sensor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Cloud, Floats

# The last two are free of the gain, which may differ from plot to plot with the flight's height.
ECHO_NAMES = ("log canopy intensity", "log canopy over low intensity", "log returns a pulse")

_CANOPY = 2.0  # metres
_ERRORS = 3.0  # standard errors, by which two samples of one survey seldom differ
_LEAST_TOLERANCE, _BEYOND_ANY_PLOT = np.log(1.1), np.log(1.3)


def echo_metrics(cloud: Cloud, plot: NDArray[Any], count: int) -> Floats:
    """(count, len(ECHO_NAMES)); a row is NaN without intensities in the canopy."""
    intensity, first = cloud.attribute("intensity"), cloud.attribute("first_return")
    if intensity is None:
        return np.full((count, len(ECHO_NAMES)), np.nan)
    # Each plot's low returns, then the later ones of its canopy, then the first ones.
    kind = (cloud.xyz[:, 2] > _CANOPY) * (2 if first is None else 1 + first.astype(np.int64))
    totals, returns = (np.bincount(3 * plot + kind, x, 3 * count) for x in (intensity, None))
    with np.errstate(divide="ignore", invalid="ignore"):
        low, _, canopy = (totals / returns).reshape(count, 3).T
        _, later, firsts = returns.reshape(count, 3).T
        metrics = np.log(np.column_stack([canopy, canopy / low, 1 + later / firsts]))
    return np.where(np.isfinite(metrics) & (canopy > 0)[:, None], metrics, np.nan)


@dataclass(frozen=True)
class EchoScale:
    """The range of one of those metrics over the training plots."""

    plots: int = 0
    mean: float = 0.0
    deviation: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> Self:
        if not len(known := values[~np.isnan(values)]):
            return cls()
        return cls(len(known), *map(float, (known.mean(), known.std(), known.min(), known.max())))

    def disagrees(self, values: Floats, one_stand: bool = False) -> NDArray[np.bool_]:
        """(N,) which values are on another scale. All are, if together they are too far off."""
        known = values[~np.isnan(values)]
        if not (self.plots and len(known)):
            return np.zeros(len(values), bool)
        error = self.deviation * np.sqrt(1 / self.plots + 1 / (1 if one_stand else len(known)))
        shifted = abs(known.mean() - self.mean) > max(_ERRORS * error, _LEAST_TOLERANCE)
        beyond = (values < self.low - _BEYOND_ANY_PLOT) | (values > self.high + _BEYOND_ANY_PLOT)
        return np.asarray(shifted | beyond)
