"""FUSION CloudMetrics' definitions of the Galician paper's 48 metrics, for plots or map cells."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.lidar.metric_names import COVER_HEIGHT, MIN_POINTS, PERCENTILES, STATISTICS

_MODE_BINS = 64
_SIGN = np.uint32(1 << 31)


def cell_metrics(cloud: Cloud, cell: NDArray[Any], cells: int, min_height: float | None) -> Floats:
    """(cells, 48) in the order of `metric_names`, from (N,) the cell of each point.

    Statistics are of the points above `min_height`, and missing where those are under four. The
    work releases the GIL, so callers run plots or tiles in threads.
    """
    z = cloud.xyz[:, 2].astype(np.float32)  # as FUSION holds it, which decides ties
    kept = slice(None) if min_height is None else z > np.float32(min_height)
    kept_cell = cell[kept]
    counts = np.bincount(kept_cell, minlength=cells)
    out = np.full((cells, 2 * len(STATISTICS) + 2), np.nan)
    for block, values in enumerate((z, cloud.attribute("intensity"))):
        if values is not None:
            columns = out[:, block * len(STATISTICS) :]
            _describe(_sorted_by_cell(values[kept], kept_cell), counts, _FRACTIONS, columns)
    if (first := cloud.attribute("first_return")) is not None:
        first = first.astype(bool)
        above = np.bincount(cell[first & (z > COVER_HEIGHT)], minlength=cells)
        total = np.bincount(cell[first], minlength=cells)
        np.divide(100 * above, total, out=out[:, -2], where=total > 0)
    out[:, -1] = counts
    return out


def _sorted_by_cell(values: NDArray[Any], cell: NDArray[Any]) -> NDArray[np.float32]:
    """One vectorised sort of integers that hold the cell, then the value's bits in value order."""
    bits = values.astype(np.float32).view(np.uint32)
    keys = cell.astype(np.uint64) << np.uint64(32) | np.where(bits < _SIGN, bits | _SIGN, ~bits)
    keys.sort()
    bits = keys.astype(np.uint32)
    return np.asarray(np.where(bits < _SIGN, ~bits, bits ^ _SIGN)).view(np.float32)


_FRACTIONS = np.array(PERCENTILES) / 100


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _describe(values, counts, fractions, out):  # type: ignore[no-untyped-def]
    end = 0
    for cell in range(len(counts)):
        n = counts[cell]
        x, end = values[end : end + n], end + n
        if n < MIN_POINTS:
            continue
        mean = 0.0
        for value in x:
            mean += value
        mean /= n
        absolute = second = third = fourth = 0.0
        for value in x:
            d = value - mean
            absolute += abs(d)
            second += d * d
            third += d * d * d
            fourth += d * d * d * d
        variance, row = second / (n - 1), out[cell]
        row[0], row[1], row[2], row[3] = x[0], x[-1], mean, _mode(x)
        row[4], row[5] = np.sqrt(variance), variance
        row[6] = _percentile(x, 0.75) - _percentile(x, 0.25)
        row[7], row[8] = third / (second * row[4]), fourth / (second * variance)
        row[9] = absolute / n
        for position in range(len(fractions)):
            row[10 + position] = _percentile(x, fractions[position])


@numba.njit(inline="always")
def _percentile(x, fraction):  # type: ignore[no-untyped-def]
    position = (len(x) - 1) * fraction
    below = int(position)
    return x[below] + (position - below) * (np.float64(x[below + 1]) - x[below])


@numba.njit(inline="always")
def _mode(x):  # type: ignore[no-untyped-def]
    """The lowest of the fullest of 64 bins. `x` is sorted, so each bin is one run."""
    low, width = np.float64(x[0]), np.float64(x[-1]) - np.float64(x[0])
    current = run = best = longest = 0
    for value in x:
        found = int((value - low) / width * (_MODE_BINS - 1)) if width > 0 else 0
        current, run = found, run + 1 if found == current else 1
        if run > longest:
            best, longest = current, run
    return low + best / (_MODE_BINS - 1) * width
