"""A few numbers that describe a plot's canopy, on a model's grid."""

from typing import NamedTuple

import numpy as np

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.grid import Grid


class Canopy(NamedTuple):
    top_height: float  # 95th percentile of the columns' tops
    volume: float  # under those tops, per ground area
    cover: float  # share of the points above the lowest voxels
    mean_height: float
    mean_square_height: float
    filled_volume: float  # of the occupied voxels, per ground area
    filled_moment: float  # the same, weighted by height
    log_density: float  # of points per ground area


def measure_canopy(placed: Cloud, grid: Grid) -> Canopy:
    """Ground area is that of the occupied columns, so the plot's size does not show."""
    cells = np.floor(placed.xyz / grid.voxel + np.array([*grid.shape[:2], 0]) / 2)
    inside = ((cells >= 0) & (cells < grid.shape)).all(axis=1)
    cells, z = cells[inside].astype(np.intp).T, placed.xyz[inside, 2]
    tops = np.full(grid.shape[0] * grid.shape[1], -1.0)
    np.maximum.at(tops, cells[0] * grid.shape[1] + cells[1], z)
    tops = tops[tops >= 0]
    occupied = np.zeros(grid.shape, bool)
    occupied[tuple(cells)] = True
    layers = occupied.sum(axis=(0, 1)) * grid.voxel[2] / len(tops)
    values = (
        np.quantile(tops, 0.95),
        tops.mean(),
        (cells[2] > 0).mean(),
        z.mean(),
        np.square(z).mean(),
        layers.sum(),
        layers @ (np.arange(len(layers)) + 0.5) * grid.voxel[2],
        np.log(len(z) / (len(tops) * grid.voxel[0] * grid.voxel[1])),
    )
    return Canopy(*map(float, values))
