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

    def clip(self, cloud: Cloud) -> Cloud:
        from matplotlib.path import Path  # slow to import

        origin, cloud = self.corners[0], self.surroundings(cloud, 0)
        return cloud.select(Path(self.corners - origin).contains_points(cloud.xyz[:, :2] - origin))

    def align(self, cloud: Cloud) -> Cloud:
        """Centre on the plot, with x along its longest side (the first, if sides are equal)."""
        sides = np.roll(self.corners, -1, axis=0) - self.corners
        lengths = np.linalg.norm(sides, axis=1)
        cos, sin = (sides / np.maximum(lengths, 1e-9)[:, None])[lengths.round(3).argmax()]
        middle = (self.corners.min(axis=0) + self.corners.max(axis=0)) / 2
        xy = (cloud.xyz[:, :2] - middle) @ np.array([[cos, -sin], [sin, cos]])
        return replace(cloud, xyz=np.column_stack([xy, cloud.xyz[:, 2]]))

    @property
    def area(self) -> float:
        x, y = (self.corners - self.corners[0]).T
        return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
