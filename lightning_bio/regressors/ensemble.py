"""table.yaml: the mean of three Gaussian processes and an average of small regressions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.gaussian_process import GaussianProcess
from lightning_bio.regressors.linear import Linear, ridge
from lightning_bio.regressors.scaling import Scaler
from lightning_bio.regressors.subsets import average_subsets


@dataclass(frozen=True)
class Expansion:
    """Each metric and its logarithm, standardised, then an arcsinh to limit outliers."""

    offsets: Floats  # added before the logarithm; NaN for columns that go below zero
    scaler: Scaler

    @classmethod
    def of(cls, x: Floats) -> Self:
        mean = Scaler.standardising(x).mean
        offsets = np.where((np.fmin.reduce(x) >= 0) & (mean > 0), 0.05 * mean, np.nan)
        return cls(offsets, Scaler.standardising(_with_logarithms(x, offsets)))

    def __call__(self, x: Floats) -> Floats:
        squashed: Floats = 3 * np.arcsinh(self.scaler(_with_logarithms(x, self.offsets)) / 2)
        return squashed


@dataclass(frozen=True)
class Ensemble:
    """Half the members predict the target's square root, and half its logarithm."""

    expansion: Expansion
    offset: float | None  # before the logarithm; None if the target has negative values
    of_root: list[GaussianProcess]
    of_logarithm: GaussianProcess
    subsets: Linear
    ratio: float = 1.0  # restores the mean, which the transforms lose (Snowdon, 1991)

    @classmethod
    def fit(cls, x: Floats, y: Floats, covariates: int = 0) -> Self:
        """`covariates` is how many of the last columns are not metrics."""
        expansion = Expansion.of(x)
        z, offset = expansion(x), 0.2 * float(y.mean()) if y.min() >= 0 and y.any() else None
        root, logarithm = (y, y) if offset is None else (np.sqrt(y), np.log(y + offset))
        alone = _unit_mean_square(np.abs(z.T @ (root - root.mean())))
        # What a covariate adds to the metrics can be large where it says little alone.
        added = np.tile(np.arange(x.shape[1]) >= x.shape[1] - covariates, 2)
        alone[added] = np.maximum(alone[added], 1)
        together = _unit_mean_square(_joint_relevance(z, root))
        ensemble = cls(
            expansion,
            offset,
            [GaussianProcess.fit(z, root, relevance) for relevance in (alone, together)],
            GaussianProcess.fit(z, logarithm, alone),
            average_subsets(z, logarithm, always=added),
        )
        return replace(ensemble, ratio=float(y.mean() / ensemble(x).mean())) if offset else ensemble

    def __call__(self, x: Floats) -> Floats:
        z = self.expansion(x)
        roots = np.array([process(z) for process in self.of_root])
        others = np.array([self.of_logarithm(z), self.subsets(z)])
        if self.offset is None:
            return np.asarray(np.mean([roots, others], axis=(0, 1)))
        others = np.sqrt(np.maximum(np.exp(others) - self.offset, 0))
        return np.asarray(self.ratio * np.mean([np.maximum(roots, 0), others], axis=(0, 1)) ** 2)


def _with_logarithms(x: Floats, offsets: Floats) -> Floats:
    return np.hstack([x, np.where(np.isnan(offsets), x, np.log(np.maximum(x, 0) + offsets))])


def _joint_relevance(z: Floats, y: Floats) -> Floats:
    """Two rounds of adaptive ridge regression, which favours the columns that it relied on."""
    relevance = np.ones(z.shape[1])
    for _ in range(2):
        slopes = np.abs(relevance * ridge(z * relevance, y, standardise=False)[0].slopes) + 1e-300
        relevance = np.sqrt(0.9 * slopes / slopes.mean() + 0.1)
    return relevance


def _unit_mean_square(values: Floats) -> Floats:
    scaled: Floats = values / (np.sqrt(np.square(values).mean()) or 1)
    return scaled
