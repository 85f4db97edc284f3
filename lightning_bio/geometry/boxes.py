"""Which points lie in which of many boxes, in one pass over the points."""

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats

_BUCKETS = 64


def overlapping(boxes: Floats, box: Floats) -> NDArray[np.intp]:
    """Which of (N, 2, 2) boxes meet this one. A box is its low corner, then its high one."""
    return np.flatnonzero(((boxes[:, 0] <= box[1]) & (boxes[:, 1] >= box[0])).all(axis=1))


def widened(boxes: Floats, margin: float | Floats) -> Floats:
    return np.asarray(boxes + np.array([[-1], [1]]) * margin)


def inside(xy: Floats, box: Floats) -> NDArray[np.bool_]:
    x, y = xy[:, 0], xy[:, 1]
    return np.asarray((x >= box[0, 0]) & (x <= box[1, 0]) & (y >= box[0, 1]) & (y <= box[1, 1]))


def members(xy: Floats, boxes: Floats) -> list[NDArray[np.int32]]:
    """For each box, its points, in their order. Boxes may overlap."""
    low = boxes[:, 0].min(axis=0)
    scale = (_BUCKETS - 1) / np.maximum(boxes[:, 1].max(axis=0) - low, 1e-6)
    first, last = ((boxes - low) * scale).astype(int).transpose(1, 0, 2)
    steps = np.arange(_BUCKETS)[:, None, None]
    along = (first <= steps) & (steps <= last)
    bucket, box = np.nonzero((along[:, None, :, 0] & along[None, :, :, 1]).reshape(-1, len(boxes)))
    grid = (
        low,
        scale,
        np.searchsorted(bucket, np.arange(_BUCKETS**2 + 1)),
        np.ascontiguousarray(box),
    )
    counts = np.zeros(len(boxes), np.int64)
    _visit(xy, boxes, *grid, counts, np.empty(0, np.int32))
    ends, found = np.cumsum(counts), np.empty(counts.sum(), np.int32)
    _visit(xy, boxes, *grid, ends - counts, found)
    return np.split(found, ends[:-1])


@numba.njit(cache=True, nogil=True)
def _visit(xy, boxes, low, scale, starts, candidates, slots, found):  # type: ignore[no-untyped-def]
    """Advance each box's slot for each of its points, and note the point there if there is room."""
    for point in range(len(xy)):
        x, y = xy[point, 0], xy[point, 1]
        column, row = (x - low[0]) * scale[0], (y - low[1]) * scale[1]
        if 0 <= column < _BUCKETS and 0 <= row < _BUCKETS:
            bucket = int(column) * _BUCKETS + int(row)
            for position in range(starts[bucket], starts[bucket + 1]):
                b = candidates[position]
                if boxes[b, 0, 0] <= x <= boxes[b, 1, 0] and boxes[b, 0, 1] <= y <= boxes[b, 1, 1]:
                    if len(found):
                        found[slots[b]] = point
                    slots[b] += 1
