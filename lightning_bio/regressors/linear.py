"""Linear models, in the predictors' own units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.scaling import Scaler


@dataclass(frozen=True)
class Linear:
    slopes: Floats
    intercept: float
    fill: Floats  # the training means, which stand in for missing values

    @classmethod
    def least_squares(cls, x: Floats, y: Floats) -> Self:
        scaler = Scaler.standardising(x)
        return cls.unscaled(np.linalg.lstsq(scaler(x), y - y.mean(), rcond=None)[0], scaler, y)

    @classmethod
    def best_single(cls, x: Floats, y: Floats) -> Self:
        """A regression on the one column that correlates best."""
        scaler = Scaler.standardising(x)
        slopes = scaler(x).T @ (y - y.mean()) / (len(y) - 1)
        return cls.unscaled(slopes * (np.arange(len(slopes)) == np.abs(slopes).argmax()), scaler, y)

    @classmethod
    def unscaled(cls, slopes: Floats, scaler: Scaler, y: Floats) -> Self:
        """From the slopes of standardised predictors."""
        slopes = slopes / scaler.scale
        return cls(slopes, float(y.mean() - scaler.mean @ slopes), scaler.mean)

    def __call__(self, x: Floats) -> Floats:
        predicted: Floats = np.where(np.isnan(x), self.fill, x) @ self.slopes + self.intercept
        return predicted


def ridge(x: Floats, y: Floats, standardise: bool = True) -> tuple[Linear, Floats]:
    """Ridge regression with the penalty that does best left one out, and those errors."""
    scaler = Scaler.standardising(x)
    scaler = scaler if standardise else replace(scaler, scale=np.ones(x.shape[1]))
    u, s, vt = np.linalg.svd(scaler(x), full_matrices=False)
    along = u.T @ (y - y.mean())
    penalties = np.logspace(-3, 4, 29)[:, None]
    kept = s**2 / (s**2 + penalties)
    errors = (y - y.mean() - (kept * along) @ u.T) / (1 - 1 / len(y) - kept @ (u**2).T)
    best = np.square(errors).sum(axis=1).argmin()
    return Linear.unscaled(vt.T @ (s / (s**2 + penalties[best]) * along), scaler, y), errors[best]
