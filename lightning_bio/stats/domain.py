"""Whether a plot is unlike those that a model was trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.scaling import Scaler

_SHRINKAGE = 0.2
_MARGIN = 1.5


@dataclass(frozen=True)
class Domain:
    """A Mahalanobis ellipsoid around the training plots, shrunk so that few plots suffice."""

    scaler: Scaler
    precision: Floats
    limit: float

    @classmethod
    def of(cls, x: Floats) -> Self:
        scaler = Scaler.standardising(x)
        z = scaler(x)
        precision = np.linalg.inv(z.T @ z + _SHRINKAGE * len(z) * np.eye(z.shape[1]))
        leverage = _leverage(z, precision)
        # What each plot's leverage would be had it been left out, as a new plot is.
        return cls(scaler, precision, _MARGIN * float(np.quantile(leverage / (1 - leverage), 0.99)))

    def excludes(self, x: Floats) -> NDArray[np.bool_]:
        return _leverage(self.scaler(x), self.precision) > self.limit


def _leverage(z: Floats, precision: Floats) -> Floats:
    leverage: Floats = (z @ precision * z).sum(axis=1)
    return leverage
