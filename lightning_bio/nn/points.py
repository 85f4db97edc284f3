"""Batches of points, their symmetries, and their voxels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod, tau
from typing import Self

import torch
from torch import Tensor

from lightning_bio.geometry.grid import Grid
from lightning_bio.nn.sparse import Sites

GEOMETRY_CHANNELS = 6


@dataclass(frozen=True)
class Points:
    """The points of several plots, one plot after another."""

    xyz: Tensor  # (3, N) metres from the plot's centre, at ground level
    attributes: Tensor  # (C, N)
    counts: tuple[int, ...]  # points in each plot

    @classmethod
    def join(cls, plots: Sequence[Tensor]) -> Self:
        """From one (3 + C, n) tensor per plot."""
        values = torch.cat(list(plots), dim=1)
        return cls(values[:3], values[3:], tuple(plot.shape[1] for plot in plots))

    def to(self, device: torch.device) -> Self:
        return replace(self, xyz=self.xyz.to(device), attributes=self.attributes.to(device))

    def turned(self, angles: Tensor, mirrored: Tensor) -> Self:
        """Mirror each plot in y where (batch,) `mirrored` says so, then rotate it about z."""
        cos, sin, flip = angles.cos(), angles.sin(), 1.0 - 2.0 * mirrored
        # Rounding makes quarter turns exact, so that they move no point across a voxel's face.
        matrices = torch.stack([cos, -sin * flip, sin, cos * flip], dim=1).round(decimals=6)
        xyz = self.xyz.clone()
        for plot, (xx, xy, yx, yy) in zip(
            xyz.split(self.counts, 1), matrices.tolist(), strict=True
        ):
            x, y, _ = plot
            plot[0], plot[1] = xx * x + xy * y, yx * x + yy * y
        return replace(self, xyz=xyz)


def random_view(points: Points, grid: Grid) -> Points:
    """A training view: any rotation of a round plot, or a half turn of a row plot; any mirror."""
    plots = len(points.counts)
    turns = torch.randint(2, (plots,)) / 2 if grid.rows else torch.rand(plots)
    view = points.turned(turns * tau, torch.randint(2, (plots,)))
    # Up to half a voxel sideways, so that the network cannot rely on where the faces fall.
    shifts = (torch.rand(plots, 2, 1) - 0.5) * torch.tensor(grid.voxel[:2])[:, None]
    for plot, shift in zip(view.xyz.split(view.counts, 1), shifts.to(view.xyz), strict=True):
        plot[:2] += shift
    return view


def fixed_views(points: Points, grid: Grid) -> list[Points]:
    """The views that a prediction averages: the symmetries of a rectangle or of a square."""
    turns = 2 if grid.rows else 4
    each = torch.ones(len(points.counts))
    return [
        points.turned(each * tau * turn / turns, each * mirrored)
        for turn in range(turns)
        for mirrored in (0, 1)
    ]


def cell_numbers(corner: Tensor, shape: Sequence[int], counts: Sequence[int]) -> Tensor:
    """(N,) positions in the flattened (plots, X, Y, Z) grid, of (3, N) whole coordinates."""
    x, y, z = corner.int()
    # One plot's cells fit in int32, but a batch's may not.
    cell: Tensor = ((x * shape[1] + y) * shape[2] + z).long()
    for sample, plot in enumerate(cell.split(list(counts))):
        plot += sample * prod(shape)
    return cell


def voxelise(points: Points, grid: Grid) -> tuple[Tensor, Sites]:
    """The (M, 6 + C) features of the occupied voxels, and their sites.

    The channels are 1, the voxel's share of points, its points' mean height and mean
    position inside it, and then their mean attributes. Points outside the grid are left out.
    """
    shape, plots, cells = grid.shape, len(points.counts), prod(grid.shape)
    size = points.xyz.new_tensor(shape)[:, None]
    position = points.xyz / points.xyz.new_tensor(grid.voxel)[:, None]
    position[:2] += size[:2] / 2
    corner = position.floor()
    inside = (corner.amin(0) >= 0) & ((size - corner).amin(0) > 0)
    cell = cell_numbers(corner, shape, points.counts)
    cell = torch.where(inside, cell, plots * cells)  # one spare cell takes the rest

    occupied = cell.new_zeros(plots * cells + 1, dtype=torch.bool).index_fill_(0, cell, True)
    occupied[-1] = True
    sites = Sites.from_mask(occupied[:-1].view(plots, *shape))
    row = (occupied.cumsum(0) - 1).index_select(0, cell)
    values = torch.cat([torch.ones_like(corner[:1]), position - corner, points.attributes])
    sums = values.new_zeros(len(values), len(sites.coords) + 1)
    sums = sums.scatter_add_(1, row.expand_as(values), values)[:, :-1]
    count = sums[0]

    means, owner = sums / count, sites.coords[:, 0]
    # Relative to the points per column, so that neither density nor plot area shows.
    per_column = count.new_zeros(plots).index_add_(0, owner, count) / sites.columns()
    share = 4 * count / per_column[owner] - 1
    height = 4 * (sites.coords[:, 3] + means[3]) / shape[2] - 1
    features = torch.cat([torch.stack([means[0], share, height]), 2 * means[1:4] - 1, means[4:]])
    return features.T.contiguous(), sites
