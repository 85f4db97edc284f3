"""Which voxels meet in a 3 x 3 x 3 window, found through a dense index grid."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import torch
from torch import Tensor

Shape = tuple[int, int, int]

WINDOW = 27
EMPTY = -1


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each centre, the source voxels in the window around it."""

    row_at: Tensor  # (cells,) the source's row in each cell of the padded grid, or EMPTY
    centres: Tensor  # (M,) cells
    offsets: Tensor  # (27,) cells from a centre to each tap, z fastest

    @cached_property
    def table(self) -> Tensor:
        """(M, 27) source rows, or EMPTY."""
        return self.row_at[self.centres[:, None] + self.offsets]


@dataclass(frozen=True)
class Links:
    """What one convolution reads, in each direction. `backward` sees the window mirrored."""

    forward: Neighbours
    backward: Neighbours


@dataclass(frozen=True, eq=False)
class Sites:
    """The occupied voxels of a batch at one resolution. Every layer of a level shares one."""

    coords: Tensor  # (N, 4) int64: sample, x, y, z; no row repeats
    shape: Shape
    batch_size: int

    @cached_property
    def submanifold(self) -> Links:
        """Links of a convolution whose output has these same sites."""
        cells = self._cells(self.coords)
        neighbours = Neighbours(self._index(cells), cells, self._offsets())
        return Links(neighbours, neighbours)

    def halve(self) -> tuple["Sites", Links]:
        """Output sites and links of a convolution with stride 2 and padding 1."""
        fine = self.submanifold.forward
        reached = (fine.row_at != EMPTY).view(self._padded_shape)
        for axis in (1, 2, 3):
            before, centre, after = reached.unfold(axis, 3, 2).unbind(-1)
            reached = before | centre | after
        coarse = Sites.from_mask(reached)
        centres = self._cells(coarse.coords * coarse.coords.new_tensor([1, 2, 2, 2]))
        return coarse, Links(
            forward=Neighbours(fine.row_at, centres, fine.offsets),
            backward=Neighbours(self._index(centres), fine.centres, fine.offsets),
        )

    def pool(self, window: Shape) -> tuple["Sites", Tensor]:
        """The windows that hold a site, and (N,) the window of each site."""
        shape = (self.batch_size, *pooled_shape(self.shape, window))
        parent = (self.coords // self.coords.new_tensor([1, *window])).unbind(1)
        occupied = self.coords.new_zeros(shape, dtype=torch.bool)
        occupied[parent] = True
        rank = occupied.flatten().cumsum(0).view(shape) - 1
        return Sites.from_mask(occupied), rank[parent]

    def columns(self) -> Tensor:
        """(batch,) the number of vertical columns that hold a site."""
        occupied = self.coords.new_zeros(self.batch_size, *self.shape[:2], dtype=torch.bool)
        occupied[self.coords.unbind(1)[:3]] = True
        return occupied.sum((1, 2))

    @staticmethod
    def from_mask(occupied: Tensor) -> "Sites":
        """The sites of a (batch, X, Y, Z) mask, in its memory order."""
        batch_size, x, y, z = occupied.shape
        return Sites(occupied.nonzero(), (x, y, z), batch_size)

    @property
    def _padded_shape(self) -> tuple[int, ...]:
        # An empty border keeps windows from wrapping into the next row or sample.
        return (self.batch_size, *(size + 2 for size in self.shape))

    def _cells(self, coords: Tensor) -> Tensor:
        _, width, depth, height = self._padded_shape
        sample, x, y, z = coords.unbind(1)
        return ((sample * width + x + 1) * depth + y + 1) * height + z + 1

    def _offsets(self) -> Tensor:
        _, _, depth, height = self._padded_shape
        taps = product((-1, 0, 1), repeat=3)
        return self.coords.new_tensor([(x * depth + y) * height + z for x, y, z in taps])

    def _index(self, cells: Tensor) -> Tensor:
        row_at = cells.new_full((prod(self._padded_shape),), EMPTY, dtype=torch.int32)
        row_at[cells] = torch.arange(len(cells), dtype=torch.int32, device=cells.device)
        return row_at


def pooled_shape(shape: Shape, window: Shape) -> Shape:
    """The number of windows along each axis, partial ones included."""
    x, y, z = (-(-size // step) for size, step in zip(shape, window, strict=True))
    return x, y, z
