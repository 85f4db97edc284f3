"""Whether one method really beats another."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from lightning_bio.geometry.cloud import Floats

ALPHA = 0.05


def t_test(differences: Floats, overlap: float = 0.0) -> float:
    """The two-sided p-value that paired differences average zero.

    Folds share training plots, so their scores are not independent and the plain test finds
    differences that are not there. `overlap`, held-out over training plots, applies Nadeau and
    Bengio's correction (2003) for that.
    """
    if len(differences) < 2:
        return np.nan
    error = np.sqrt((1 / len(differences) + overlap) * differences.var(ddof=1))
    if not error:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / error, len(differences) - 1))


def holm(p_values: Floats) -> Floats:
    """Adjust for having made several comparisons."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


@dataclass(frozen=True)
class AcrossDatasets:
    """The Galician paper's analysis of one score, for a challenger against a reference."""

    datasets: int
    wins: int
    mean_gain: float
    ranks: tuple[float, float]  # mean of the reference and of the challenger; 1 is best
    normality: float  # the lowest of Shapiro-Wilk's p-values
    test: str
    statistic: float
    p: float

    @property
    def direction(self) -> float:
        """Positive if the test speaks for the challenger."""
        middle = self.datasets * (self.datasets + 1) / 4
        return self.statistic - (0 if self.test == "t" else middle)

    @classmethod
    def of(cls, reference: Floats, challenger: Floats, gains: Floats) -> Self:
        """From both methods' scores and the challenger's gains: t if normal, else Wilcoxon."""
        known = ~np.isnan(gains)
        gains = np.round(gains[known], 10)  # 0.64 - 0.41 must tie with 0.76 - 0.53
        lead = float(np.sign(gains).mean()) / 2 if len(gains) else np.nan
        normality, test, statistic, p = np.nan, "none", np.nan, np.nan
        if len(gains) >= 3 and np.ptp(gains):
            samples = (reference[known], challenger[known], gains)
            normality = min(stats.shapiro(sample).pvalue for sample in samples if np.ptp(sample))
            if normality >= ALPHA:
                test, (statistic, p) = "t", stats.ttest_1samp(gains, 0)
            else:
                statistic = stats.rankdata(np.abs(gains)) @ (np.sign(gains) + 1) / 2
                test, p = "Wilcoxon W+", stats.wilcoxon(gains, zero_method="zsplit").pvalue
        mean = float(gains.mean()) if len(gains) else np.nan
        outcome = (float(normality), test, float(statistic), float(p))
        return cls(len(gains), int((gains > 0).sum()), mean, (1.5 + lead, 1.5 - lead), *outcome)
