"""Model-based means, by a regression whose errors are partly shared within a stand.

This is the nested-error model of Battese, Harter and Fuller: y = x b + spread (u + e), where u is
the stand's error and e the plot's. `ratio` is the variance of u over that of e.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from lightning_bio.estimation.design import Indices, margin, sums_by
from lightning_bio.geometry.cloud import Floats

_FEWEST_REPEATS = 5  # plots beyond a stand's first, from which to tell u from e
_ROOTS = (np.arange(40) + 0.5) / 40  # of the share of the variance that a stand has in common
_GROWTHS = (0.0, 0.3, 0.6, 0.8, 0.9)  # of the spread with the prediction; 1 is in proportion
_WIDEST = 3  # standard errors in half an interval


@dataclass(frozen=True)
class Parts:
    """Areas, as the parts of stands that they are made of. An area has one part of a stand."""

    area: Indices  # (P,)
    stand: Indices
    share: Floats  # of its area
    size: Floats  # in plots' areas
    x: Floats  # (P, K) mean predictors, of which the first is 1
    area_count: int

    def total(self, values: Floats) -> Floats:
        """(areas,) from (P,)"""
        return np.bincount(self.area, values, self.area_count).astype(float)

    def means(self, values: Floats) -> Floats:
        """(areas, K) from (P, K)"""
        return sums_by(self.area, self.share[:, None] * values, self.area_count)


@dataclass(frozen=True)
class Fit:
    """The regression at one ratio and one growth."""

    ratio: float
    growth: float  # per unit of the prediction, on top of `floor`
    floor: float
    slopes: Floats
    covariance: Floats  # of the slopes, over the variance of e
    variance: float  # of e
    log_likelihood: float  # restricted
    counts: Floats  # (stands,) of plots
    shrinkage: Floats  # (stands,) how far a stand's own plots are believed
    stand_x: Floats
    stand_residuals: Floats

    def predict(self, parts: Parts, wholly_shared: bool = False) -> tuple[Floats, Floats]:
        """(areas,) means and their mean squared errors, if this fit's variances were known."""
        spread = self.floor + self.growth * parts.x[:, -1].clip(0)
        shrinkage = self.shrinkage[parts.stand]
        of_stand = spread * shrinkage * self.stand_residuals[parts.stand]
        means = parts.total(parts.share * (parts.x @ self.slopes + of_stand))
        reliance = parts.means(parts.x - (spread * shrinkage)[:, None] * self.stand_x[parts.stand])
        of_slopes = ((reliance @ self.covariance) * reliance).sum(axis=1)
        own = (1 - shrinkage) * (self.ratio + 1 / parts.size.clip(1))
        of_stands = parts.total((parts.share * spread) ** 2 * (1 if wholly_shared else own))
        return means, self.variance * (of_slopes + of_stands)


@dataclass(frozen=True)
class NestedErrors:
    x: Floats  # (N, K) of full rank
    y: Floats
    stands: Indices
    stand_count: int  # with those that have no plot
    growths: tuple[float, ...] = (0.0,)

    @classmethod
    def on_predictions(cls, x: Floats, y: Floats, stands: Indices, stand_count: int) -> Self:
        """x is 1 and a prediction. The errors of an amount may grow with it."""
        is_amount = y.min() >= 0 and x[:, -1].mean() > 0
        return cls(x, y, stands, stand_count, _GROWTHS if is_amount else (0.0,))

    @property
    def freedom(self) -> int:
        return int(len(self.y) - self.x.shape[1])

    @property
    def tells_errors_apart(self) -> bool:
        """If not, all of an error is taken to be the stand's, which is the worst case."""
        return len(self.y) - len(np.unique(self.stands)) >= _FEWEST_REPEATS

    def averaged(self, parts: Parts) -> tuple[Floats, Floats, Floats]:
        """Means, variances and margins, over all ratios and growths by their likelihood.

        Few plots often put the likeliest ratio at zero, whose intervals would be far too narrow.
        Beforehand, every share of the variance from 0 to 1 is as likely to be the stand's.
        """
        roots = _ROOTS if self.tells_errors_apart else np.zeros(1)
        fits = [self.fit(r**2 / (1 - r**2), growth) for growth in self.growths for r in roots]
        prior = np.tile(np.gradient(roots**2) if len(roots) > 1 else 1, len(self.growths))
        weights = softmax([fit.log_likelihood for fit in fits] + np.log(prior))
        predicted = [fit.predict(parts, not self.tells_errors_apart) for fit in fits]
        means, variances = np.stack(predicted, axis=1)
        mean = weights @ means
        of_students_t = self.freedom / (self.freedom - 2)
        variance = weights @ (of_students_t * variances + (means - mean) ** 2)
        return mean, variance, margin(variance / of_students_t, self.freedom)

    def eblup(self, parts: Parts) -> tuple[Floats, Floats, Floats]:
        """Means at the likeliest ratio (REML), and Prasad and Rao's area-specific variances.

        The margins are those of `averaged`, and so is a variance that would belie them.
        """
        averaged, variance, margins = self.averaged(parts)
        if not self.tells_errors_apart:
            return averaged, variance, margins
        best = minimize_scalar(
            lambda share: -self.fit(share / (1 - share)).log_likelihood, bounds=(0, 0.999)
        )
        fit = self.fit(best.x / (1 - best.x))
        means, known = fit.predict(parts)
        prasad_rao = known + parts.total(parts.share**2 * _of_ratio(fit)[parts.stand])
        margins = np.hypot(margins, margin((means - averaged) ** 2, self.freedom))
        return means, np.maximum(prasad_rao, (margins / _WIDEST) ** 2), margins

    def fit(self, ratio: float, growth: float = 0.0) -> Fit:
        floor, growth = 1 - growth, growth and growth / self.x[:, -1].mean()
        spread = floor + growth * self.x[:, -1].clip(0)
        counts = np.bincount(self.stands, minlength=self.stand_count).astype(float)
        shrinkage = counts * ratio / (1 + counts * ratio)

        def stand_means(rows: Floats) -> Floats:
            sums = sums_by(self.stands, rows, self.stand_count)
            return np.asarray(sums / counts.clip(1)[:, None])

        def independent(rows: Floats) -> Floats:
            shared = (1 - np.sqrt(1 - shrinkage))[:, None] * stand_means(rows)
            return np.asarray(rows - shared[self.stands])

        scaled = np.c_[self.x, self.y] / spread[:, None]
        means, rows = stand_means(scaled), independent(scaled)
        x, y = rows[:, :-1], rows[:, -1]
        residuals = y - x @ np.linalg.solve(x.T @ x, x.T @ y)
        variance = max(np.square(residuals).sum() / self.freedom, 1e-300)
        deviance = (
            np.log1p(counts * ratio).sum()
            + 2 * np.log(spread).sum()
            + np.linalg.slogdet(x.T @ x)[1]
            + self.freedom * np.log(variance)
        )
        # Weighting by the spread, and not by its square, keeps totals right if the line is bent.
        unscaled = independent(self.x)
        influence = np.linalg.solve(unscaled.T @ x, unscaled.T)
        slopes = influence @ y
        return Fit(
            ratio=ratio,
            growth=growth,
            floor=floor,
            slopes=slopes,
            covariance=influence @ influence.T,
            variance=variance,
            log_likelihood=-deviance / 2,
            counts=counts,
            shrinkage=shrinkage,
            stand_x=means[:, :-1],
            stand_residuals=means[:, -1] - means[:, :-1] @ slopes,
        )


def _of_ratio(fit: Fit) -> Floats:
    """(stands,) what estimating the ratio adds to a stand's squared error: Rao's g3 + g3*."""
    counts = fit.counts[fit.counts > 0]
    gradients = np.array([counts, np.ones_like(counts)]) / (1 + counts * fit.ratio)
    information = (gradients @ gradients.T + np.diag([0, (counts - 1).sum()])) / 2
    contrast = np.array([1, -fit.ratio])
    of_ratio = contrast @ np.linalg.solve(information, contrast)
    expected, found = (
        fit.variance * (1 + fit.counts * fit.ratio),
        fit.counts * fit.stand_residuals**2,
    )
    return np.asarray(
        of_ratio * fit.counts * (expected + found) / (1 + fit.counts * fit.ratio) ** 4
    )
