"""The cells of a map, and the blocks of them that are worked on at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats

MAX_CELLS = 400_000_000

_MOST_ACROSS = 256  # cells of a block

CellSize = float | tuple[float, float]


@dataclass(frozen=True)
class Block:
    """Cells count east and north from the CRS's origin, so no tiling moves them."""

    size: Floats  # (2,) of a cell, in metres
    first: NDArray[np.int64]  # (2,) the south-western cell
    shape: NDArray[np.int64]  # (2,) columns and rows

    @classmethod
    def around(cls, box: Floats, cell: CellSize) -> Self:
        """All the cells that a box touches."""
        size = np.ones(2) * cell
        if not ((size > 0) & np.isfinite(size)).all():
            raise BioError("--cell must be a positive number of metres.")
        first, last = np.floor(box / size)
        if (cells := np.prod(last - first + 1)) > MAX_CELLS:
            width, height = (box[1] - box[0]) / 1000
            raise BioError(
                f"the survey spans {width:,.1f} x {height:,.1f} km, or {cells:,.0f} cells; "
                f"the limit is {MAX_CELLS:,}. Raise --cell, or give it a part at a time."
            )
        return cls(size, first.astype(np.int64), (last - first + 1).astype(np.int64))

    @property
    def count(self) -> int:
        return int(self.shape.prod())

    @property
    def box(self) -> Floats:
        return np.array([self.first, self.first + self.shape]) * self.size

    @property
    def centres(self) -> Floats:
        """(count, 2) in a raster's order: row by row, from the north."""
        row, column = np.divmod(np.arange(self.count), self.shape[0])
        centres: Floats = (np.c_[column, self.shape[1] - 1 - row] + self.first + 0.5) * self.size
        return centres

    def cell_of(self, xy: Floats) -> NDArray[np.int64]:
        """Each point's cell in that order, or -1. A cell holds its western and southern edges."""
        column, row = (
            np.floor(xy[:, axis] / self.size[axis]).astype(np.int64) - self.first[axis]
            for axis in (0, 1)
        )
        columns, rows = self.shape
        within = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        return np.where(within, (rows - 1 - row) * columns + column, -1)

    def partly_covered(self, xy: Floats, cell: NDArray[np.int64]) -> NDArray[np.bool_]:
        """(count,) the cells in which at least 4 of 4 x 4 patches hold none of their points."""
        column, row = (np.floor(4 * xy[:, a] / self.size[a]).astype(np.int64) & 3 for a in (0, 1))
        filled = np.zeros((self.count, 16), bool)
        filled[cell, 4 * row + column] = True
        return np.asarray(filled.sum(axis=1) <= 12)

    def parts(self, boxes: Floats, metres: float) -> list[Self]:
        """The blocks of about this width that the boxes touch, row by row from the south."""
        shape = np.clip(metres // self.size, 1, _MOST_ACROSS).astype(np.int64)
        spans = (np.floor(boxes / self.size).astype(np.int64) - self.first) // shape
        touched = {
            (row, column)
            for (west, south), (east, north) in spans.tolist()
            for row in range(south, north + 1)
            for column in range(west, east + 1)
        }
        offsets = (shape * (column, row) for row, column in sorted(touched))
        return [
            type(self)(self.size, self.first + o, np.minimum(shape, self.shape - o))
            for o in offsets
        ]
