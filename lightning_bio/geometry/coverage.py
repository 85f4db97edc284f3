"""The exact share of each cell of a grid that a polygon covers."""

from collections.abc import Sequence

import numpy as np

from lightning_bio.geometry.cloud import Floats


def coverage(rings: Sequence[Floats], rows: int, columns: int) -> Floats:
    """(rows, columns) for closed rings of columns and rows. Holes turn the other way.

    Each piece of the outline adds its height to all that lies to its right, or takes it away.
    """
    pieces = [_cut_at_grid_lines(ring, np.array([columns, rows])) for ring in rings]
    start = np.vstack([points[:-1] for points in pieces])
    end = np.vstack([points[1:] for points in pieces])
    middle, height = (start + end) / 2, end[:, 1] - start[:, 1]
    column, row = np.minimum(middle.astype(int), (columns - 1, rows - 1)).T
    cell, to_the_left = row * (columns + 1) + column, middle[:, 0] - column
    steps = np.bincount(
        np.r_[cell, cell + 1],
        np.r_[height * (1 - to_the_left), height * to_the_left],
        rows * (columns + 1),
    )
    return np.asarray(np.abs(steps.reshape(rows, -1).cumsum(axis=1)[:, :-1]).round(9))


def _cut_at_grid_lines(ring: Floats, size: Floats) -> Floats:
    """With a corner wherever it crosses a line, and with what lies beyond moved onto the border."""
    corners = np.arange(len(ring))
    places = [corners.astype(float)]  # along the ring, in corners
    for values, last in zip(ring.T, size, strict=True):
        cells = np.floor(values).clip(-1, last).astype(int)
        counts = np.abs(np.diff(cells))
        side = np.repeat(corners[:-1], counts)
        nth = np.arange(len(side)) - (counts.cumsum() - counts)[side]
        line = np.minimum(cells[side], cells[side + 1]) + 1 + nth
        places.append(side + (line - values[side]) / (values[side + 1] - values[side]))
    along = np.sort(np.concatenate(places))
    return np.column_stack([np.interp(along, corners, values) for values in ring.T]).clip(0, size)
