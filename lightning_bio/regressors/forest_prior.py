"""Bayesian regression about a pretrained prior, so that a few plots only have to calibrate it.

The root of the target is the root of one of the network's quantities, times a factor that is
linear in the plot's features. Which quantity, and which groups of features matter, is not chosen
but averaged over, by the marginal likelihood of the plots.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.scaling import Scaler

# Prior deviations of the factor, with the probability of each. The first pairs the networks' basis
# with all the metrics together; the wider is for forests and targets unlike the simulated ones.
_FREEDOM = {(1.0, 0.025): 0.97, (2.0, 0.1): 0.03}
_COVARIATES = {0.02: 0.5, 0.12: 0.5}  # for each column
_ECHOES = 0.05  # for all their columns together; they are as likely to count as not
_DOUBT = 0.15  # of the prior's shape, far beyond the training plots
_CENTRE = 0.3  # of the weight of the plot's middle against its edge
_EXPECTED, _NO_QUANTITY = 3.0, -4.0  # log odds of the quantity that a target follows; others have 0

_NOISES = np.geomspace(0.005, 0.8, 32) ** 2
_REACH = 0.5  # standard deviations beyond the training plots, where a feature's effect stops
_NEGLIGIBLE = 5.0  # a loss of log evidence


class Features(NamedTuple):
    """The columns of a row, in their order, for N plots and Q quantities."""

    mean: Floats  # (N, Q)
    centre: Floats  # (N, Q) the log ratio of the mean's root in the plot's middle to the whole's
    basis: Floats  # (N, Q, R)
    metrics: Floats  # (N, M)
    crowns: Floats  # (N, C) further metrics, which only the blend's ensemble reads
    echoes: Floats  # (N, E) such as intensity; NaN where unknown or from another sensor
    covariates: Floats  # (N, K), standardised


@dataclass(frozen=True)
class Layout:
    quantities: int
    rank: int
    metrics: int
    crowns: int
    echoes: int

    def __call__(self, x: Floats) -> Features:
        q = self.quantities
        ends = np.cumsum([q, q, q * self.rank, self.metrics, self.crowns, self.echoes])
        mean, centre, basis, *others = np.split(x, ends, axis=1)
        return Features(mean, centre, basis.reshape(-1, q, self.rank), *others)


@dataclass(frozen=True)
class Design:
    """The regression's columns for one quantity, as the training plots scale them."""

    quantity: int | None  # None is a constant
    usual: float  # its mean
    usual_basis: Floats
    low: float = 0.0  # its range
    high: float = np.inf

    @classmethod
    def of(cls, features: Features, quantity: int | None) -> Self:
        if quantity is None:
            return cls(None, 1.0, np.zeros(0))
        mean, basis = features.mean[:, quantity], features.basis[:, quantity].mean(axis=0)
        return cls(quantity, float(mean.mean()) or 1.0, basis, float(mean.min()), float(mean.max()))

    def familiarity(self, features: Features) -> Floats:
        """(N,) 1 within the training plots' range of the quantity, and less and less beyond."""
        if self.quantity is None:
            return np.ones(len(features.mean))
        mean = features.mean[:, self.quantity] + 1e-9
        return np.asarray(np.minimum(mean / (self.low + 1e-9), self.high / mean).clip(0, 1) ** 2)

    def __call__(self, features: Features, added: Floats) -> Floats:
        """The first column is the prior mean, and the last are the standardised `added` ones."""
        ones, q = np.ones((len(added), 1)), self.quantity
        if q is None:
            return np.hstack([ones, added])
        own = [_CENTRE * features.centre[:, [q]], features.basis[:, q] - self.usual_basis]
        return np.asarray(
            np.hstack([ones, *own, added]) * np.sqrt(features.mean[:, [q]] / self.usual)
        )


@dataclass(frozen=True)
class Posterior:
    design: Design
    reads_echoes: bool
    evidence: float  # a logarithm
    weights: Floats
    covariance: Floats
    noise: float  # a variance

    def root(self, features: Features, added: Floats) -> Floats:
        """What the plots taught fades beyond their range, where the prior's shape takes over."""
        columns = self.design(features, added)
        learnt = columns[:, 1:] @ self.weights[1:] * self.design.familiarity(features)
        return np.asarray(columns[:, 0] * self.weights[0] + learnt)


@dataclass(frozen=True)
class ForestPrior:
    layout: Layout
    scaler: Scaler  # of the metrics and the echoes
    bounds: Floats  # (2, M + E) of the same, scaled
    posteriors: list[Posterior]
    offset: float  # added to a target that can be negative
    unit: float
    bias: float = 1.0  # the square of a mean root is less than the mean
    usual_spread: float = 1.0

    @classmethod
    def fit(cls, x: Floats, y: Floats, layout: Layout, expected: Collection[int] = ()) -> Self:
        """`expected` are the quantities that the target is likeliest to follow."""
        features = layout(x)
        offset = float(np.ptp(y) - 2 * y.min()) if y.min() < 0 else 0.0
        unit = float(y.mean() + offset)
        readings = np.hstack([features.metrics, features.echoes])
        scaler = Scaler.standardising(readings)
        z = scaler(readings)
        bounds = np.array([z.min(axis=0) - _REACH, z.max(axis=0) + _REACH])
        added = np.hstack([z, np.nan_to_num(features.covariates)])
        root = np.sqrt((y + offset) / (unit or 1))
        odds: dict[int | None, float] = {
            q: _EXPECTED if q in expected else 0 for q in range(layout.quantities)
        }
        odds[None] = _EXPECTED if offset else _NO_QUANTITY
        posteriors = _posteriors(features, added, root, odds)
        fitted = cls(layout, scaler, bounds, posteriors, offset, unit)(x) + offset
        return cls(layout, scaler, bounds, posteriors, offset, unit, unit / (fitted.mean() or 1))

    def __call__(self, x: Floats) -> Floats:
        features = self.layout(x)
        root = (self._shares(features) * self._roots(features)).sum(axis=0)
        return np.asarray(self.bias * self.unit * root.clip(0) ** 2 - self.offset)

    def familiarity(self, x: Floats) -> Floats:
        """(N,) 1 within the training plots' range, and less and less beyond."""
        features = self.layout(x)
        of_each = [posterior.design.familiarity(features) for posterior in self.posteriors]
        return np.asarray((self._shares(features) * of_each).sum(axis=0))

    def spread(self, x: Floats) -> Floats:
        """(N,) each prediction's standard deviation, over the noise's and over `usual_spread`.

        It grows as the training plots get fewer, and with the distance from them.
        """
        features = self.layout(x)
        shares, roots = self._shares(features), self._roots(features)
        added = self._added(features)
        variances = np.square(roots - (shares * roots).sum(axis=0))
        for posterior, root, variance in zip(self.posteriors, roots, variances, strict=True):
            columns = posterior.design(features, added)
            variance += (columns @ posterior.covariance * columns).sum(axis=1)
            variance += np.square(_DOUBT * root * (1 - posterior.design.familiarity(features)))
        noise = np.array([posterior.noise for posterior in self.posteriors]) @ shares
        return np.asarray(np.sqrt(1 + (shares * variances).sum(axis=0) / noise) / self.usual_spread)

    def _added(self, features: Features) -> Floats:
        z = self.scaler(np.hstack([features.metrics, features.echoes]))
        return np.hstack([z.clip(*self.bounds), np.nan_to_num(features.covariates)])

    def _roots(self, features: Features) -> Floats:
        """(posteriors, N)"""
        added = self._added(features)
        return np.array([p.root(features, added) for p in self.posteriors])

    def _shares(self, features: Features) -> Floats:
        """(posteriors, N); a plot without echoes gets those that were fitted without."""
        unknown = np.isnan(features.echoes[:, 0])
        evidence = [
            np.where(unknown & p.reads_echoes, -np.inf, p.evidence) for p in self.posteriors
        ]
        return np.asarray(softmax(evidence, axis=0))


def _posteriors(
    features: Features, added: Floats, root: Floats, odds: dict[int | None, float]
) -> list[Posterior]:
    """For each quantity that the plots do not rule out: one without the echoes, one with."""
    designs = [Design.of(features, q) for q in odds]
    columns = [design(features, added) for design in designs]
    metrics, echoes, covariates = (
        x.shape[1] for x in (features.metrics, features.echoes, features.covariates)
    )

    def posterior(index: int, reads_echoes: bool) -> Posterior:
        options, rank = [], len(designs[index].usual_basis)
        sizes = [columns[index].shape[1] - rank - added.shape[1], rank, metrics, echoes, covariates]
        echo = _ECHOES / np.sqrt(echoes) if reads_echoes else 0
        for ((basis, metric), chance), (covariate, its_chance) in product(
            _FREEDOM.items(), _COVARIATES.items() if covariates else [(0, 1)]
        ):
            deviations = np.repeat([1, basis, metric / np.sqrt(metrics), echo, covariate], sizes)
            evidence, *rest = _regress(columns[index], root, deviations)
            options.append((evidence + np.log(chance * its_chance), *rest))
        evidences, weights, covariances, noises = map(np.array, zip(*options, strict=True))
        shares = softmax(evidences)
        return Posterior(
            designs[index],
            reads_echoes,
            evidence=float(logsumexp(evidences) + odds[designs[index].quantity]),
            weights=shares @ weights,
            covariance=np.tensordot(shares, covariances, 1),
            noise=float(shares @ noises),
        )

    without = [posterior(index, reads_echoes=False) for index in range(len(designs))]
    best = max(p.evidence for p in without)
    likely = [index for index, p in enumerate(without) if p.evidence > best - _NEGLIGIBLE]
    has_echoes = np.isnan(features.echoes[:, 0]).mean() < 0.5
    with_them = [posterior(index, reads_echoes=True) for index in likely if has_echoes]
    return [without[index] for index in likely] + with_them


def _regress(
    columns: Floats, root: Floats, deviations: Floats
) -> tuple[float, Floats, Floats, float]:
    """The log evidence, the weights' mean and covariance, and the noise, averaged over `_NOISES`.

    The weights have these prior deviations, and a prior mean of 1 for the first and 0 for the rest.
    """
    scaled, residual = columns * deviations, root - columns[:, 0]
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    projected = residual @ scaled @ vectors
    precisions = 1 + values.clip(0) / _NOISES[:, None]
    means = projected / (precisions * _NOISES[:, None])
    misfit = (residual @ residual - means @ projected) / _NOISES
    evidence = -(misfit + np.log(precisions).sum(axis=1) + len(root) * np.log(_NOISES)) / 2
    shares, axes = softmax(evidence), vectors * deviations[:, None]
    weights = axes @ (shares @ means)
    weights[0] += 1
    covariance = axes * (shares @ (1 / precisions)) @ axes.T
    return float(logsumexp(evidence)), weights, covariance, float(shares @ _NOISES)
