"""The model of table.yaml: the mean of a ridge regression and three Gaussian processes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.gaussian_process import GaussianProcess
from lightning_bio.stats.linear import Linear, ridge
from lightning_bio.stats.scaling import Scaler


@dataclass(frozen=True)
class Expansion:
    """Each metric and its logarithm, standardised, with the tails drawn in."""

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
    root: bool  # whether the members predict the target's square root
    variance: float  # of their errors, by which the square of a mean root falls short
    linear: Linear
    expansion: Expansion
    processes: list[GaussianProcess]

    @classmethod
    def fit(cls, x: Floats, y: Floats) -> Self:
        root = bool(y.min() >= 0)
        y = np.sqrt(y) if root else y
        linear, errors = ridge(x, y)
        expansion = Expansion.of(x)
        z = expansion(x)
        # Nobody knows beforehand whether all metrics matter or a few, so each view gets a member.
        views = (np.ones(z.shape[1]), np.abs(z.T @ (y - y.mean())), _joint_relevance(z, y))
        processes = [GaussianProcess.fit(z, y, _unit_mean_square(view)) for view in views]
        return cls(root, float(np.square(errors).mean()), linear, expansion, processes)

    def __call__(self, x: Floats) -> Floats:
        z = self.expansion(x)
        mean: Floats = np.mean(
            [self.linear(x), *(process(z) for process in self.processes)], axis=0
        )
        return np.square(np.maximum(mean, 0)) + self.variance if self.root else mean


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
