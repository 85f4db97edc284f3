"""How a sample was drawn, and the errors that follow from that alone."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from lightning_bio.geometry.cloud import Floats

Indices = NDArray[np.intp]

_DRAWS = 999


class Estimate(NamedTuple):
    mean: float
    variance: float
    margin: float  # half the width of the 95% interval


def margin(variance: Any, degrees_of_freedom: float) -> Any:
    """Student's. NaN without any degree of freedom."""
    return stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance)


def numbered(labels: Any) -> Indices:
    """Equal labels get the same number, from 0."""
    return pd.factorize(np.asarray(labels))[0]


def sums_by(numbers: Indices, values: Floats, count: int = 0) -> Floats:
    """(groups, K) from (N, K)."""
    return np.column_stack([np.bincount(numbers, column, count) for column in values.T])


@dataclass(frozen=True)
class Design:
    """Clusters of plots, drawn within strata from so many that the sample's share is negligible."""

    weights: Floats  # (N,) in proportion to the area that each plot stands for
    clusters: Indices  # (N,)
    strata: Indices  # (clusters,)

    @classmethod
    def of(cls, count: int, weights: Any = None, clusters: Any = None, strata: Any = None) -> Self:
        """From each plot's labels. A cluster's label may count anew in each stratum."""
        stratum = np.zeros(count, np.intp) if strata is None else numbered(strata)
        cluster = np.arange(count) if clusters is None else numbered(clusters)
        cluster = numbered(stratum * count + cluster)
        first = np.unique(cluster, return_index=True)[1]
        return cls(np.ones(count) if weights is None else weights, cluster, stratum[first])

    def cluster_count(self, rows: Indices) -> int:
        return len(np.unique(self.clusters[rows]))

    def degrees_of_freedom(self, rows: Indices) -> int:
        return self.cluster_count(rows) - len(np.unique(self.strata[self.clusters[rows]]))

    def mean(self, values: Floats, rows: Indices) -> Estimate:
        """Of (N,) values, over the area that holds these rows."""
        mean = np.average(values[rows], weights=self.weights[rows])
        variance = self.covariance(values[:, None], rows).item()
        return Estimate(float(mean), variance, margin(variance, self.degrees_of_freedom(rows)))

    def covariance(self, values: Floats, rows: Indices) -> Floats:
        """(K, K) of those means of (N, K) values. NaN if the area or a stratum has one cluster."""
        shares = self.weights[rows] / self.weights[rows].sum()
        parts = shares[:, None] * (values[rows] - shares @ values[rows])
        totals = self.within_strata(sums_by(self.clusters[rows], parts, len(self.strata)))
        counts = np.bincount(self.strata).clip(max=self.cluster_count(rows))
        if counts[self.strata[self.clusters[rows]]].min() < 2:
            return np.full((values.shape[1],) * 2, np.nan)
        corrections = (counts / np.maximum(counts - 1, 1))[self.strata]
        return np.asarray(totals.T @ (corrections[:, None] * totals))

    def within_strata(self, totals: Floats) -> Floats:
        """(clusters, K) less their stratum's mean."""
        means = sums_by(self.strata, totals) / np.bincount(self.strata)[:, None]
        return np.asarray(totals - means[self.strata])


def is_spread_by_area(counts: NDArray[Any], areas: Floats) -> bool:
    """Whether plots thrown at random could give stands these counts: a G-test at 0.1%."""
    shares, rng = areas / areas.sum(), np.random.default_rng(0)
    draws = (rng.multinomial(counts.sum(), shares) for _ in range(_DRAWS))

    def unevenness(found: NDArray[Any]) -> Any:
        return (found * np.log(np.maximum(found, 1) / shares)).sum()

    return any(unevenness(draw) >= unevenness(counts) - 1e-9 for draw in draws)
