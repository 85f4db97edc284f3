"""Model-assisted means: an area's mean prediction, plus the mean residual of its plots."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.estimation.design import Design, Estimate, Indices, margin, sums_by
from lightning_bio.geometry.cloud import Floats


@dataclass(frozen=True)
class AreaMeans:
    """An area's mean predictors. If they come from a first-phase sample, they have an error."""

    x: Floats  # (K,) of which the first is 1
    covariance: Floats  # (K, K); zero for a map
    clusters: float = np.inf  # in the first phase


@dataclass(frozen=True)
class Difference:
    """For predictions that did not learn from their own plot. Its variance is the external one."""

    design: Design
    measured: Floats
    predicted: Floats

    def prediction(self, area: AreaMeans) -> float:
        return float(area.x[1])

    def estimate(self, area: AreaMeans, rows: Indices) -> Estimate:
        residual = self.design.mean(self.measured - self.predicted, rows)
        if len(rows) == len(self.measured):
            variance = residual.variance + area.covariance[1, 1]
        else:  # within a part, residuals may follow the predictions
            share = min(1, self.design.cluster_count(rows) / area.clusters)
            field = self.design.mean(self.measured, rows)
            variance = (1 - share) * residual.variance + share * field.variance
        freedom = self.design.degrees_of_freedom(rows)
        return Estimate(self.prediction(area) + residual.mean, variance, margin(variance, freedom))


@dataclass(frozen=True)
class Regression:
    """Least squares on the plots themselves, with Mandallaz's g-weight variances."""

    design: Design
    slopes: Floats
    covariance: Floats
    residuals: Floats

    @classmethod
    def fit(cls, design: Design, x: Floats, y: Floats) -> Self:
        """On the clusters' means."""
        weights = np.bincount(design.clusters, design.weights)[:, None]
        means = sums_by(design.clusters, design.weights[:, None] * np.c_[y, x]) / weights
        cluster_y, cluster_x = means[:, 0], means[:, 1:]
        inverse = np.linalg.pinv(cluster_x.T @ (weights * cluster_x))
        slopes = inverse @ (weights * cluster_x).T @ cluster_y
        scores = weights * cluster_x * (cluster_y - cluster_x @ slopes)[:, None]
        influence = design.within_strata(scores) @ inverse
        return cls(design, slopes, influence.T @ influence, y - x @ slopes)

    def prediction(self, area: AreaMeans) -> float:
        return float(area.x @ self.slopes)

    def synthetic_variance(self, area: AreaMeans) -> float:
        """Of the mean prediction alone. It leaves out whatever sets this area apart."""
        of_slopes = area.x @ self.covariance @ area.x
        return float(of_slopes + self.slopes @ area.covariance @ self.slopes)

    def estimate(self, area: AreaMeans, rows: Indices) -> Estimate:
        residual = self.design.mean(self.residuals, rows)
        mean, variance = self.prediction(area) + residual.mean, self.synthetic_variance(area)
        clusters = len(self.design.strata)
        spare = clusters - self.design.strata.max() - len(self.slopes)
        if spare < 1 or np.isnan(residual.variance):
            return Estimate(mean, np.nan, np.nan)
        if len(rows) < len(self.residuals):
            variance += residual.variance
            return Estimate(mean, variance, margin(variance, self.design.degrees_of_freedom(rows)))
        # A plot's residual is smaller than its error by its leverage, which g-weights overlook.
        leverage = len(self.slopes) / clusters
        return Estimate(mean, variance, margin(variance, spare) / (1 - leverage))
