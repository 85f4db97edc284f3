"""A laser scanner that sees only the first surface along each beam."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.simulation.organs import Stand, Tissue
from lightning_bio.simulation.rays import cast

_REFLECTANCE = np.array([0.25, 0.4, 0.55, 0.7])  # by tissue
_HEIGHT = 2.0


@dataclass(frozen=True)
class Scanner:
    spacing: float  # metres between beams
    tilts: Sequence[float]  # degrees from the vertical, across the rows, for each pass
    noise: float  # standard deviation in metres
    margin: float = 0.0  # metres scanned beyond the harvested area
    full_scale: int = 255  # intensity of a perfect reflector

    def scan(self, stand: Stand, rng: np.random.Generator) -> Cloud:
        half = np.array(stand.size) / 2 + self.margin
        passes = [self._sweep(stand, half, np.tan(np.radians(tilt)), rng) for tilt in self.tilts]
        xyz, reflectance = map(np.concatenate, zip(*passes, strict=True))
        xyz += rng.normal(0, self.noise, xyz.shape)
        dust = rng.random(len(xyz)) < 2e-4
        xyz[dust, 2] = rng.uniform(0, 3 * xyz[:, 2].max(), dust.sum())
        intensity = self.full_scale * reflectance * rng.uniform(0.6, 1.2, len(xyz))
        cloud = Cloud(xyz, {"intensity": np.ceil(intensity).astype(np.uint16)})
        return cloud.select((np.abs(xyz[:, :2]) <= half).all(axis=1))

    def _sweep(
        self, stand: Stand, half: Floats, slope: float, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Parallel beams, aimed at a jittered lattice on the ground."""
        reach = half + np.array([0, abs(slope) * _HEIGHT])
        lattice = np.moveaxis(np.indices(np.ceil(2 * reach / self.spacing).astype(int)), 0, -1)
        aims = (lattice + rng.random(lattice.shape)) * self.spacing - reach
        direction = np.array([0, slope, -1.0])
        origins = np.pad(aims, ((0, 0), (0, 0), (0, 1))) - _HEIGHT * direction
        organs, to_ground = stand.organs, np.array([[1, 0], [0, 1], [0, slope]])
        shadow = (organs.centres @ to_ground + reach) / self.spacing
        radius = np.linalg.norm(organs.axes @ to_ground, axis=1) / self.spacing
        xyz, hit = cast(organs, origins, direction, shadow - radius, shadow + radius)
        return xyz.reshape(-1, 3), _REFLECTANCE[np.append(organs.tissue, Tissue.SOIL)[hit.ravel()]]
