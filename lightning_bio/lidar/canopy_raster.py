"""Clouds of heights as rasters of the canopy, which is what the pretrained network reads."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lightning_bio.geometry.cloud import Cloud, Floats

Singles = NDArray[np.float32]

PIXEL = 2  # metres
HEIGHT_UNIT = 20.0  # metres

# A return is shared between the two layers whose middles are nearest.
_LAYERS = np.array([0, 1, 2.5, 5, 8, 11, 14, 18, 22, 27, 33, 40, 50, 75])
_LOWEST, _HIGHEST = -3.0, 120.0  # no return from beyond is the ground's or a tree's
_WIDEST_HOLE = 4  # metres without a return that still count as part of the plot
_NUDGE = 1e-6  # metres, so that no rounding error decides the pixel of a point on an edge

(
    COVERAGE,  # the share of the pixel that lies in the plot
    OBSERVED,  # 1 if it holds a return
    COUNT,  # of its returns, as a logarithm
    VEGETATION,  # their mean height, with those under half a metre as zero
    DEVIATION,  # of their heights
    TOP,  # the highest
    NUMBERED,  # 1 if the cloud has return numbers, without which the next three are zero
    FIRST_SHARE,
    FIRST_HEIGHT,  # the mean of the first returns
    FIRST_COVER,  # the share of them above 2 m
    QUARTER_TOPS,  # the highest return of each square metre
) = range(11)
LAYER_SHARES = QUARTER_TOPS + PIXEL**2
CHANNELS = LAYER_SHARES + len(_LAYERS)


@dataclass(frozen=True)
class CanopyRasters:
    """Each plot is centred in a raster of its own, and sees nothing of the others."""

    values: Singles  # (plots, x, y, CHANNELS), with heights in `HEIGHT_UNIT`s
    corners: Floats  # (plots, 2) the low corner of each

    @classmethod
    def of(cls, cloud: Cloud, plot: NDArray[np.int64], count: int) -> Self:
        """From (N,) the plot of each point. A plot without points is all zeros."""
        xyz = np.ascontiguousarray(cloud.xyz, np.float64)
        plot = np.where((xyz[:, 2] > _LOWEST) & (xyz[:, 2] < _HIGHEST), plot, -1)
        low, high = _boxes(xyz, plot, count)
        pixels = (high - low + 4 * _NUDGE) // PIXEL + 1
        corners = (low + high - pixels * PIXEL) / 2 - _NUDGE
        width, depth = pixels.max(axis=0, initial=1).astype(int)
        first = cloud.attribute("first_return")
        first = np.zeros(len(xyz), bool) if first is None else first.astype(bool)
        values = np.zeros((count, width, depth, CHANNELS), np.float32)
        tops = np.full((count, PIXEL * width, PIXEL * depth), -1, np.float32)
        _add_returns(values, tops, xyz, first, plot, corners)
        _average(values, tops, _covered(tops >= 0))
        return cls(values, corners)


def _covered(occupied: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The square metres of each plot, whatever its shape: those with returns, and holes between."""
    margin, window = _WIDEST_HOLE // 2, (1, _WIDEST_HOLE + 1, _WIDEST_HOLE + 1)
    padded = np.pad(occupied, ((0, 0), (margin, margin), (margin, margin)))
    closed = ndimage.grey_closing(padded, window, mode="constant")
    return np.asarray(closed[:, margin:-margin, margin:-margin])


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _boxes(xyz: Floats, plot: NDArray[np.int64], count: int) -> tuple[Floats, Floats]:
    low, high, seen = np.zeros((count, 2)), np.zeros((count, 2)), np.zeros(count, np.bool_)
    for point in range(len(xyz)):
        p = plot[point]
        if p >= 0:
            for axis in range(2):
                place = xyz[point, axis]
                low[p, axis] = min(low[p, axis], place) if seen[p] else place
                high[p, axis] = max(high[p, axis], place) if seen[p] else place
            seen[p] = True
    return low, high


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _add_returns(
    sums: Singles,
    tops: Singles,
    xyz: Floats,
    first: NDArray[np.bool_],
    plot: NDArray[np.int64],
    corners: Floats,
) -> None:
    for point in range(len(xyz)):
        p = plot[point]
        if p < 0:
            continue
        i = min(int(xyz[point, 0] - corners[p, 0]), tops.shape[1] - 1)
        j = min(int(xyz[point, 1] - corners[p, 1]), tops.shape[2] - 1)
        z = xyz[point, 2] if xyz[point, 2] > 0.5 else 0.0
        height, pixel = z / HEIGHT_UNIT, sums[p, i // PIXEL, j // PIXEL]
        tops[p, i, j] = max(tops[p, i, j], height)
        pixel[COUNT] += 1
        pixel[VEGETATION] += height
        pixel[DEVIATION] += height**2
        if first[point]:
            pixel[FIRST_SHARE] += 1
            pixel[FIRST_HEIGHT] += height
            pixel[FIRST_COVER] += z > 2
        layer = 0
        for middle in _LAYERS[1:-1]:
            layer += z >= middle
        upper = min(1.0, (z - _LAYERS[layer]) / (_LAYERS[layer + 1] - _LAYERS[layer]))
        pixel[LAYER_SHARES + layer] += 1 - upper
        pixel[LAYER_SHARES + layer + 1] += upper


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _average(values: Singles, tops: Singles, covered: NDArray[np.bool_]) -> None:
    """Turn each pixel's sums into its channels."""
    for p in range(len(values)):
        numbered = values[p, :, :, FIRST_SHARE].sum() > 0
        for i in range(values.shape[1]):
            for j in range(values.shape[2]):
                pixel, filled, total = values[p, i, j], 0, 0.0
                for quarter in range(PIXEL**2):
                    x, y = PIXEL * i + quarter // PIXEL, PIXEL * j + quarter % PIXEL
                    pixel[COVERAGE] += covered[p, x, y] / PIXEL**2
                    pixel[QUARTER_TOPS + quarter] = tops[p, x, y]
                    pixel[TOP] = max(pixel[TOP], tops[p, x, y])
                    if tops[p, x, y] >= 0:
                        filled, total = filled + 1, total + tops[p, x, y]
                for channel in range(QUARTER_TOPS, LAYER_SHARES):
                    if pixel[channel] < 0:
                        pixel[channel] = total / max(filled, 1)
                if not filled:
                    continue
                count, firsts = pixel[COUNT], pixel[FIRST_SHARE]
                pixel[OBSERVED], pixel[COUNT], pixel[NUMBERED] = 1, np.log1p(count) / 3, numbered
                pixel[VEGETATION] /= count
                pixel[DEVIATION] = np.sqrt(
                    max(0, pixel[DEVIATION] / count - pixel[VEGETATION] ** 2)
                )
                pixel[FIRST_SHARE] /= count
                if firsts:
                    pixel[FIRST_HEIGHT] /= firsts
                    pixel[FIRST_COVER] /= firsts
                elif numbered:  # the pulses met the canopy beside it
                    pixel[FIRST_HEIGHT] = pixel[TOP]
                    pixel[FIRST_COVER] = pixel[TOP] > 2 / HEIGHT_UNIT
                for channel in range(LAYER_SHARES, CHANNELS):
                    pixel[channel] /= count
