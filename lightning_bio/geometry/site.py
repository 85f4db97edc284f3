"""Where a scene lies: its ground, its bounds, and the unit frame in which a field is learnt."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.cloud import Floats

MAX_TILT = 15.0  # degrees
_MARGIN = 0.08
_HEADROOM = 0.4  # of the flying height


@dataclass(frozen=True)
class Plane:
    point: Floats
    normal: Floats

    @classmethod
    def through(cls, xyz: Floats, cameras: Floats) -> Self:
        """The ground among sparse points, in any orientation, with its normal to the cameras."""
        kept = np.linalg.norm(xyz - np.median(xyz, axis=0), axis=1)
        kept = kept <= np.quantile(kept, 0.9)
        for _ in range(6):
            point = xyz[kept].mean(axis=0)
            normal = np.linalg.eigh(np.cov(xyz[kept].T))[1][:, 0]
            distance = np.abs((xyz - point) @ normal)
            kept = distance <= np.quantile(distance, 0.6)
        return cls(point, normal * np.sign(np.median((cameras - point) @ normal)))

    @property
    def tilt(self) -> float:
        return float(np.degrees(np.arccos(self.normal[2].clip(-1, 1))))

    def elevation(self, xy: Floats) -> Floats:
        z: Floats = self.point[2] - (xy - self.point[:2]) @ self.normal[:2] / self.normal[2]
        return z


@dataclass(frozen=True)
class Site:
    """In the unit frame, x and y of the bounds lie within -1 to 1, and the ground is near z = 0."""

    centre: Floats  # (3,) in the scene's frame
    scale: float  # metres in one unit
    half: Floats  # (2,) the bounds, in units
    slope: Floats  # (2,) of the ground
    heights: Floats  # (2,) the range above the ground's plane that may hold a surface, in units

    @classmethod
    def around(
        cls,
        points: Floats,
        cameras: Cameras,
        outlines: Mapping[str, Floats],
        max_height: float | None,
    ) -> Self:
        """Bounds around the sparse points, strays aside, or around plots' (N, 2) corners."""
        ground = Plane.through(points, cameras.centres)
        if ground.tilt > MAX_TILT:
            raise BioError(
                f"the ground is tilted by {ground.tilt:.0f} degrees, so z is not up. Make the "
                "scene with `bio poses --level true`, or align the COLMAP model with the vertical."
            )
        flying = float(np.median(cameras.centres[:, 2] - ground.elevation(cameras.centres[:, :2])))
        above = points[:, 2] - ground.elevation(points[:, :2])
        near = np.abs(above) < _HEADROOM * flying
        low, high = np.quantile(points[near, :2], [0.005, 0.995], axis=0)
        if outlines:
            apart = [
                n for n, c in outlines.items() if (c.min(0) > high).any() or (c.max(0) < low).any()
            ]
            if apart:
                raise BioError(
                    f"these plots lie outside the scene, in its frame: {listing(apart)}."
                )
            outline = np.vstack(list(outlines.values()))
            low, high = outline.min(axis=0), outline.max(axis=0)
        middle, half = (low + high) / 2, (high - low) / 2 + _MARGIN * (high - low).max() / 2
        lowest = np.quantile(above[near], 0.005) - 0.02 * flying
        tallest = 1.2 * np.quantile(above[above < 2 * _HEADROOM * flying], 0.99)
        heights = np.array([lowest, max_height or max(_HEADROOM * flying, tallest)])
        scale = float(half.max())
        centre = np.append(middle, ground.elevation(middle))
        return cls(
            centre, scale, half / scale, -ground.normal[:2] / ground.normal[2], heights / scale
        )

    def to_unit(self, xyz: Floats) -> Floats:
        return (xyz - self.centre) / self.scale

    def to_metres(self, xyz: Floats) -> Floats:
        return np.asarray(xyz, np.float64) * self.scale + self.centre

    def unit_cameras(self, cameras: Cameras) -> Cameras:
        return replace(cameras, centres=self.to_unit(cameras.centres))

    @property
    def z_range(self) -> tuple[float, float]:
        rise = float(np.abs(self.slope) @ self.half)
        return float(self.heights[0]) - rise, float(self.heights[1]) + rise

    def holds_ray(self, origins: Floats, directions: Floats) -> np.typing.NDArray[np.bool_]:
        """Whether each ray of the unit frame meets the ground within the bounds."""
        descent = directions[..., :2] @ self.slope - directions[..., 2]
        distance = (origins[..., 2] - origins[..., :2] @ self.slope) / np.maximum(descent, 1e-9)
        landing = origins[..., :2] + distance[..., None] * directions[..., :2]
        return np.asarray((np.abs(landing) < self.half).all(axis=-1))
