"""The outlines of field plots."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Cloud, Floats


@dataclass(frozen=True)
class PlotShape:
    corners: Floats  # (N, 2) in order around the plot

    @classmethod
    def along_row(cls, start: Floats, end: Floats, width: float) -> Self:
        across = (end - start)[::-1] * (-1, 1) / np.linalg.norm(end - start) * width / 2
        return cls(np.array([start - across, end - across, end + across, start + across]))

    def surroundings(self, cloud: Cloud, margin: float) -> Cloud:
        """The points in the plot's bounding box, widened by so many metres."""
        low, high = self.corners.min(axis=0) - margin, self.corners.max(axis=0) + margin
        return cloud.select(((cloud.xyz[:, :2] >= low) & (cloud.xyz[:, :2] <= high)).all(axis=1))

    def contains(self, xy: Floats) -> np.typing.NDArray[np.bool_]:
        from matplotlib.path import Path  # slow to import

        return Path(self.corners - self.corners[0]).contains_points(xy - self.corners[0])

    def clip(self, cloud: Cloud) -> Cloud:
        cloud = self.surroundings(cloud, 0)
        return cloud.select(self.contains(cloud.xyz[:, :2]))

    def covered(self, xy: Floats, cell: float) -> float:
        """The share of the plot that has one of these points within its cell of this size."""
        low = self.corners.min(axis=0)
        occupied = np.zeros((np.ptp(self.corners, axis=0) // cell).astype(int) + 1, bool)
        occupied[
            tuple(((xy - low) // cell).astype(int).clip(0, np.array(occupied.shape) - 1).T)
        ] = True
        inside = self.contains(low + cell * (np.argwhere(np.ones_like(occupied)) + 0.5))
        return float(occupied.ravel()[inside].mean()) if inside.any() else 0.0

    def align(self, cloud: Cloud) -> Cloud:
        """Centre on the plot, with x along its smallest rectangle (a square's first side)."""
        corners = self.corners - self.corners[0]
        sides = np.roll(corners, -1, axis=0) - corners
        angles = np.arctan2(sides[:, 1], sides[:, 0])[:, None] + (0, np.pi / 2)
        turns = [np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) for a in angles.flat]

        def size(turn: Floats) -> tuple[float, float]:
            length, width = np.ptp(corners @ turn, axis=0).round(3)
            return length * width, width

        turn = min(turns, key=size)
        middle = ((corners @ turn).min(axis=0) + (corners @ turn).max(axis=0)) / 2
        xy = (cloud.xyz[:, :2] - self.corners[0]) @ turn - middle
        return replace(cloud, xyz=np.column_stack([xy, cloud.xyz[:, 2]]))

    @property
    def area(self) -> float:
        x, y = (self.corners - self.corners[0]).T
        return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
