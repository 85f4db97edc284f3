"""Multiple linear regression with M5 selection, as in Weka's LinearRegression."""

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.linear import Linear
from lightning_bio.regressors.scaling import Scaler, varying

Indices = np.typing.NDArray[np.intp]

_MOST_COLUMNS, _NARROW = 1000, 100
_RIDGE = 1e-8
_COLLINEAR = 1.5  # a standardised coefficient that only cancelling columns reach


def m5_regression(x: Floats, y: Floats) -> Linear:
    """Columns that were not selected have a slope of zero."""
    scaler = Scaler.standardising(x)
    z, centred, limit = scaler(x), y - y.mean(), _COLLINEAR * y.std(ddof=1)
    if min(z.shape) > _MOST_COLUMNS:
        raise BioError(
            f"MLR's selection among {z.shape[1]:,} predictors would take hours; the limit is "
            f"{_MOST_COLUMNS:,}. Choose fewer with --data.features, or use table.yaml."
        )
    columns = _fewer_than_twice_the_rows(z, centred, np.flatnonzero(varying(x)), limit)
    z = z[:, columns]
    gram, moments = z.T @ z + _RIDGE * np.eye(z.shape[1]), z.T @ centred

    def solve(kept: list[int]) -> Floats:
        return np.linalg.solve(gram[kept][:, kept], moments[kept])

    def without(kept: list[int], position: np.intp) -> tuple[list[int], Floats]:
        rest = kept[:position] + kept[position + 1 :]
        return rest, solve(rest)

    def squared_error(kept: list[int], slopes: Floats) -> float:
        return float(np.square(centred - z[:, kept] @ slopes).sum())

    kept = list(range(len(columns)))
    slopes = solve(kept)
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
    everything[columns[kept]] = slopes
    return Linear.unscaled(everything, scaler, y)


def _fewer_than_twice_the_rows(z: Floats, y: Floats, columns: Indices, limit: float) -> Indices:
    """The same dropping of columns, on a very wide table, with the system solved for its rows."""
    if len(columns) <= max(2 * len(z), _NARROW):
        return columns
    kept, of_rows = np.isin(np.arange(z.shape[1]), columns), z[:, columns] @ z[:, columns].T
    of_rows += _RIDGE * np.eye(len(z))
    for _ in range(len(columns) - max(2 * len(z), _NARROW)):
        sizes = np.where(kept, np.abs(np.linalg.solve(of_rows, y) @ z), np.nan)
        dropped = np.nanargmax(sizes) if np.nanmax(sizes) > limit else np.nanargmin(sizes)
        kept[dropped] = False
        of_rows -= np.outer(z[:, dropped], z[:, dropped])
    return np.flatnonzero(kept)
