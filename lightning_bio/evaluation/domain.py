"""Whether a plot is unlike those that a model was trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.scaling import Scaler

_SHRINKAGE = 0.2
_MARGIN = 1.5
_RANGE_MARGIN, _MOST_BEYOND = 0.1, 0.25


@dataclass(frozen=True)
class Domain:
    """A Mahalanobis ellipsoid around the training plots, shrunk so that few plots suffice."""

    scaler: Scaler
    precision: Floats
    limit: float
    bounds: Floats  # (2, D) a little beyond the lowest and the highest scaled value
    always_known: NDArray[np.bool_]  # the columns that no training plot lacked

    @classmethod
    def of(cls, x: Floats) -> Self:
        scaler = Scaler.standardising(x)
        z = scaler(x)
        precision = np.linalg.inv(z.T @ z + _SHRINKAGE * len(z) * np.eye(z.shape[1]))
        leverage = _leverage(z, precision)
        # What each plot's leverage would be had it been left out, as a new plot is.
        limit = _MARGIN * float(np.quantile(leverage / (1 - leverage), 0.99))
        bounds = np.array([z.min(axis=0), z.max(axis=0)])
        bounds += np.outer((-1, 1), _RANGE_MARGIN * np.ptp(z, axis=0) + 1e-9)
        return cls(scaler, precision, limit, bounds, np.isnan(x).sum(axis=0) == 0)

    def excludes(self, x: Floats) -> NDArray[np.bool_]:
        lacking = np.isnan(x[:, self.always_known]).any(axis=1)
        z, (low, high) = self.scaler(x), self.bounds
        # Among many correlated columns, the ellipsoid hardly notices that all heights are lower.
        beyond = ((z < low) | (z > high)).mean(axis=1) > _MOST_BEYOND
        return np.asarray((_leverage(z, self.precision) > self.limit) | beyond | lacking)


def _leverage(z: Floats, precision: Floats) -> Floats:
    leverage: Floats = (z @ precision * z).sum(axis=1)
    return leverage
