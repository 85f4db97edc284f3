"""Multiple linear regression with M5 selection, as in Weka's LinearRegression."""

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.linear import Linear
from lightning_bio.stats.scaling import Scaler, varying

_RIDGE = 1e-8
_COLLINEAR = 1.5  # a standardised coefficient that only cancelling columns reach


def m5_regression(x: Floats, y: Floats) -> Linear:
    """Columns that were not selected have a slope of zero."""
    scaler = Scaler.standardising(x)
    z, centred = scaler(x), y - y.mean()
    gram, moments = z.T @ z + _RIDGE * np.eye(z.shape[1]), z.T @ centred

    def solve(kept: list[int]) -> Floats:
        return np.linalg.solve(gram[kept][:, kept], moments[kept])

    def without(kept: list[int], position: np.intp) -> tuple[list[int], Floats]:
        rest = kept[:position] + kept[position + 1 :]
        return rest, solve(rest)

    def squared_error(kept: list[int], slopes: Floats) -> float:
        return float(np.square(centred - z[:, kept] @ slopes).sum())

    kept = np.flatnonzero(varying(x)).tolist()
    slopes, limit = solve(kept), _COLLINEAR * y.std(ddof=1)
    while kept and np.abs(slopes).max() > limit:
        kept, slopes = without(kept, np.abs(slopes).argmax())
    # The criterion needs a residual to go by. Weka has no such guard, and keeps an exact fit.
    while len(kept) + 1 >= len(y):
        kept, slopes = without(kept, np.abs(slopes).argmin())

    freedom, full_error = len(y) - len(kept) - 1, max(squared_error(kept, slopes), 1e-300)
    best = freedom + 2.0 * (len(kept) + 1)
    while kept:
        fewer = without(kept, np.abs(slopes).argmin())
        criterion = squared_error(*fewer) / full_error * freedom + 2 * len(kept)
        if criterion >= best:
            break
        (kept, slopes), best = fewer, criterion
    everything = np.zeros(x.shape[1])
    everything[kept] = slopes
    return Linear.unscaled(everything, scaler, y)
