"""The height profile of all of a plot's returns. None of it depends on how many there are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.lidar.metric_names import (
    LAYERS,
    MEAN_HEIGHT,
    MIN_POINTS,
    PROFILE_NAMES,
    PROFILE_PERCENTILES,
    RELATIVE_LAYERS,
    TOP_HEIGHT,
)

_STEPS_A_METRE, _HEIGHT_BITS = 10_000, 24  # heights to a tenth of a millimetre, up to 1.6 km
_DECIMALS = 4  # as fine as those steps; more would only lengthen a table
_HIGHEST = 2**_HEIGHT_BITS - 1


def profile_metrics(cloud: Cloud, cell: NDArray[Any], cells: int) -> Floats:
    """(cells, len(PROFILE_NAMES)) from (N,) the cell of each point. Below ground counts as 0."""
    out = np.full((cells, len(PROFILE_NAMES)), np.nan)
    counts = np.bincount(cell, minlength=cells)
    if not len(filled := np.flatnonzero(counts >= MIN_POINTS)):
        return out.round(_DECIMALS)
    z = cloud.xyz[:, 2].clip(0)
    # One sort of integers that hold the cell and then the height orders every cell's returns.
    keys = _keys(cell, z)
    keys.sort()
    ends, n = np.cumsum(counts)[filled], counts[filled]

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(cell, values, cells)[filled] / n)

    def percentile(percent: float) -> Floats:
        position = (n - 1) * percent / 100
        below = ends - n + position.astype(int)
        low, high = ((keys[rank] & _HIGHEST) / _STEPS_A_METRE for rank in (below, below + 1))
        return np.asarray(low + position % 1 * (high - low))

    def percentage_above(height: Floats | float) -> Floats:
        return np.asarray(100 * (ends - keys.searchsorted(_keys(filled, height), "right")) / n)

    squares = z * z
    average, mean_square, top = mean(z), mean(squares), percentile(95)
    first_average, first = average, cloud.attribute("first_return")
    if first is not None:
        with np.errstate(invalid="ignore"):
            first_average = mean(z * first) / mean(first)
    out[filled] = np.column_stack(
        [
            average,
            np.sqrt(mean_square),
            np.cbrt(mean(squares * z)),
            np.sqrt(np.maximum(mean_square - average**2, 0)),
            *map(percentile, PROFILE_PERCENTILES),
            *map(percentage_above, LAYERS),
            *(percentage_above(top * share / 100) for share in RELATIVE_LAYERS),
            np.where(np.isnan(first_average), average, first_average),
        ]
    )
    return out.round(_DECIMALS)


def top_and_mean_height(cloud: Cloud) -> dict[str, float]:
    """The two heights that every model's baseline reads."""
    (row,) = profile_metrics(cloud, np.zeros(len(cloud), np.intp), 1).tolist()
    return {name: row[PROFILE_NAMES.index(name)] for name in (TOP_HEIGHT, MEAN_HEIGHT)}


def _keys(cell: NDArray[Any], height: Floats | float) -> NDArray[np.int64]:
    steps = np.minimum(np.rint(np.multiply(height, _STEPS_A_METRE)), _HIGHEST).astype(np.int64)
    return np.asarray(cell.astype(np.int64) << _HEIGHT_BITS | steps)
