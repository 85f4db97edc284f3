"""The outlines of field plots."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Cloud, Floats


@dataclass(frozen=True)
class PlotShape:
    corners: Floats  # (N, 2) in order around the plot
    rings: tuple[Floats, ...] = ()  # further parts, which turn the same way, and holes

    @classmethod
    def along_row(cls, start: Floats, end: Floats, width: float) -> Self:
        across = (end - start)[::-1] * (-1, 1) / np.linalg.norm(end - start) * width / 2
        return cls(np.array([start - across, end - across, end + across, start + across]))

    @property
    def outline(self) -> tuple[Floats, ...]:
        """All its rings. A point is inside if an odd number of them hold it."""
        return self.corners, *self.rings

    @property
    def box(self) -> Floats:
        """(2, 2) the low and the high corner."""
        corners = np.vstack(self.outline)
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def surroundings(self, cloud: Cloud, margin: float) -> Cloud:
        """The points in the plot's bounding box, widened by so many metres."""
        (low, high), xy = self.box, cloud.xyz[:, :2]
        return cloud.select(((xy >= low - margin) & (xy <= high + margin)).all(axis=1))

    def contains(self, xy: Floats) -> NDArray[np.bool_]:
        from matplotlib.path import Path  # slow to import

        origin = self.corners[0]
        within = [Path(r - origin).contains_points(xy - origin) for r in self.outline]
        return np.asarray(np.logical_xor.reduce(within))

    def clip(self, cloud: Cloud) -> Cloud:
        cloud = self.surroundings(cloud, 0)
        return cloud.select(self.contains(cloud.xyz[:, :2]))

    def covered(self, xy: Floats, cell: float) -> float:
        """The share of the plot that has one of these points within its cell of this size."""
        low, high = self.box
        occupied = np.zeros(((high - low) // cell).astype(int) + 1, bool)
        occupied[
            tuple(((xy - low) // cell).astype(int).clip(0, np.array(occupied.shape) - 1).T)
        ] = True
        inside = self.contains(low + cell * (np.argwhere(np.ones_like(occupied)) + 0.5))
        return float(occupied.ravel()[inside].mean()) if inside.any() else 0.0

    def align(self, cloud: Cloud) -> Cloud:
        """Centre on the plot, with x along its smallest rectangle (a square's first side)."""
        corners = np.vstack(self.outline) - self.corners[0]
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
        rings = ((ring - self.corners[0]).T for ring in self.outline)
        return float(abs(sum(x @ np.roll(y, 1) - y @ np.roll(x, 1) for x, y in rings)) / 2)


class Circle(PlotShape):
    @classmethod
    def about(cls, centre: Floats, radius: float) -> Self:
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        return cls(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]))

    @property
    def radius(self) -> float:
        return float(np.ptp(self.corners[:, 0]) / 2)

    def contains(self, xy: Floats) -> NDArray[np.bool_]:
        return np.asarray(np.hypot(*(xy - self.box.mean(axis=0)).T) <= self.radius + 1e-6)

    @property
    def area(self) -> float:
        return np.pi * self.radius**2
