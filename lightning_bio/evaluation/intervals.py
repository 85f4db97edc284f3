"""Prediction intervals from the errors that a model made on plots it did not train on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from lightning_bio.geometry.cloud import Floats

COVERAGE = 0.9
_ENOUGH_FOR_RANKS = 19


@dataclass(frozen=True)
class Interval:
    """A half-width of `width * sqrt(prediction + offset)`: errors grow with the biomass."""

    width: float = np.nan
    offset: float | None = None  # None for a target with either sign, whose width is constant

    @classmethod
    def calibrate(
        cls, predicted: Floats, measured: Floats, groups: NDArray[Any], non_negative: bool
    ) -> Self:
        """The scans of one plot share much of their error, so it is groups that count."""
        offset = 0.1 * float(np.abs(measured).mean()) or 1.0 if non_negative else None
        errors = np.sort(np.abs(predicted - measured) / _spread(predicted, offset))
        n, independent = len(errors), len(set(groups))
        if independent >= _ENOUGH_FOR_RANKS:  # the split-conformal rank
            return cls(float(errors[int(np.ceil(COVERAGE * (n + 1))) - 1]), offset)
        # Among so few errors the largest is too erratic, so assume that they are normal.
        factor = stdtrit(independent, (1 + COVERAGE) / 2)
        return cls(float(factor * np.sqrt(np.mean(errors**2))), offset)

    def around(self, predicted: Floats, widening: Floats | float = 1.0) -> tuple[Floats, Floats]:
        half = widening * self.width * _spread(predicted, self.offset)
        return np.maximum(predicted - half, -np.inf if self.offset is None else 0), predicted + half


def _spread(predicted: Floats, offset: float | None) -> Floats:
    return np.ones_like(predicted) if offset is None else np.sqrt(predicted + offset)
