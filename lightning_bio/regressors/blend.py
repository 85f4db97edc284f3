"""A ridge regression that is averaged with a network, which steadies it when plots are few."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.linear import Linear, ridge

_SHARE_DEVIATION = 0.2  # of the prior


@dataclass(frozen=True)
class BlendedRidge:
    lines: list[Linear]  # for each member of an ensemble, from its own plots
    root: bool  # whether they predict the target's square root
    variance: float
    share: float  # its weight in each prediction

    @classmethod
    def fit(
        cls, x: Floats, y: Floats, learns: np.typing.NDArray[np.bool_], root: bool, share: float
    ) -> Self:
        """`learns` is (members, N): which plots each member learns from."""
        y = np.sqrt(y) if root else y
        known = ~np.isnan(y)
        chosen = [rows & known if (rows & known).sum() > 1 else known for rows in learns]
        lines, errors = zip(*(ridge(x[rows], y[rows]) for rows in chosen), strict=True)
        return cls(list(lines), root, float(np.mean([np.square(e).mean() for e in errors])), share)

    def __call__(self, x: Floats) -> Floats:
        """(members, N)"""
        estimates = np.array([line(x) for line in self.lines])
        # The square of a mean root falls short of the mean by the variance.
        return estimates.clip(0) ** 2 + self.variance if self.root else estimates


def blend_share(first: Floats, second: Floats, measured: Floats) -> float:
    """The weight of `second` in the best mean of the two: a half, unless the plots disagree."""
    known = ~np.isnan(measured)
    gap, error = (second - first)[known], (measured - (first + second) / 2)[known]
    evidence = gap @ gap + np.mean(error**2) / _SHARE_DEVIATION**2 if known.any() else 0
    return float(np.clip(0.5 + gap @ error / evidence, 0, 1)) if evidence else 0.5
