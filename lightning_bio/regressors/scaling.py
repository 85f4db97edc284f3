"""Column scaling learnt from training plots."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lightning_bio.geometry.cloud import Floats

Scaling = Literal["standardise", "normalise", "none"]


@dataclass(frozen=True)
class Scaler:
    """Fills missing values with the training mean, then shifts and scales each column."""

    mean: Floats
    shift: Floats
    scale: Floats

    @classmethod
    def standardising(cls, x: Floats) -> Self:
        mean = _mean(x)
        filled = np.where(np.isnan(x), mean, x)
        deviation = np.sqrt(((filled - mean) ** 2).sum(axis=0) / max(1, len(x) - 1))
        return cls(mean, mean, np.where(varying(x), deviation, 1))

    @classmethod
    def named(cls, scaling: Scaling, x: Floats) -> Self:
        if scaling == "standardise":
            return cls.standardising(x)
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        if scaling == "normalise":
            return cls(_mean(x), low, np.where(high > low, high - low, 1))
        return cls(_mean(x), np.zeros_like(low), np.ones_like(low))

    def __call__(self, x: Floats) -> Floats:
        scaled: Floats = (np.where(np.isnan(x), self.mean, x) - self.shift) / self.scale
        return scaled


def varying(x: Floats) -> np.typing.NDArray[np.bool_]:
    """Which columns hold more than one value."""
    return np.asarray(np.fmax.reduce(x) > np.fmin.reduce(x))


def _mean(x: Floats) -> Floats:
    mean: Floats = np.nansum(x, axis=0) / np.maximum(1, (~np.isnan(x)).sum(axis=0))
    return mean
