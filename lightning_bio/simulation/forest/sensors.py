"""What a laser scanner, or the matching of photographs, records of a canopy."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lightning_bio.geometry.cloud import GROUND, Cloud, Floats
from lightning_bio.simulation.forest.biomes import log_uniform
from lightning_bio.simulation.forest.canopy import VOXEL, Canopy, Singles

_VEGETATION = 5
_SOIL_REFLECTANCE = 0.5


@dataclass(frozen=True)
class Laser:
    """An airborne scanner. Its clouds have z above the ground."""

    tilt: float = 12.0  # the most degrees from the vertical
    footprint: float = 0.5  # 0 is a beam that one leaf stops; at 1 it loses a little to many
    threshold: float = 0.12  # the least share of a pulse that makes an echo
    dead_zone: float = 2.0  # metres after an echo in which no other is recorded
    most_returns: int = 5
    line_gap: float = 1.0  # between scan lines, over that between pulses along them
    noise: float = 0.03  # metres

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        return cls(
            tilt=rng.uniform(5, 28),
            footprint=rng.uniform(0.25, 1),
            threshold=rng.uniform(0.03, 0.22),
            dead_zone=log_uniform(rng, 0.8, 5),
            most_returns=int(rng.choice([1, 2, 3, 4, 5, 7], p=[0.04, 0.08, 0.08, 0.4, 0.2, 0.2])),
            line_gap=max(1, log_uniform(rng, 0.6, 3.5)),
            noise=rng.uniform(0.02, 0.12),
        )

    def scan(self, canopy: Canopy, density: float, rng: np.random.Generator) -> Cloud:
        """`density` pulses per square metre, from one to three flight lines."""
        side = len(canopy.foliage) * VOXEL
        shares = rng.dirichlet(np.full(rng.integers(1, 4 if density > 2 else 3), 5))
        pulses = np.vstack([self._flight_line(side, density * share, rng) for share in shares])
        echoes = _trace(
            canopy.foliage,
            canopy.reflectance,
            pulses,
            (self.footprint, self.threshold, self.dead_zone, self.most_returns),
            rng,
        )
        pulse, number, strength = echoes[:, 3:].T
        on_ground = echoes[:, 2] == 0
        xyz = echoes[:, :3].copy()
        xyz[:, 2] += rng.normal(0, self.noise, len(xyz))
        attributes = {
            "classification": np.where(on_ground, GROUND, _VEGETATION).astype(np.uint8),
            "return_number": number.astype(np.uint8),
            "intensity": np.ceil(400 * strength).astype(np.uint16),
            "gps_time": pulse * 1e-5,
        }
        return Cloud(xyz, attributes)

    def _flight_line(self, side: float, density: float, rng: np.random.Generator) -> Floats:
        """(N, 4) where each pulse meets the ground, and its drift per metre of height."""
        steps = np.array([self.line_gap**-0.5, self.line_gap**0.5]) / np.sqrt(density)
        along, lines = np.ceil(1.42 * side / steps).astype(int)
        lattice = np.stack(np.meshgrid(np.arange(along), np.arange(lines)), axis=-1)
        lattice = lattice + rng.random((lines, 1, 2)) * (1, 0.5) + 0.3 * rng.random(lattice.shape)
        heading = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
        xy = (lattice.reshape(-1, 2) * steps - 0.71 * side) @ turn + side / 2
        xy = xy[(xy[:, 0] >= 0) & (xy[:, 0] < side) & (xy[:, 1] >= 0) & (xy[:, 1] < side)]
        drift = np.tan(np.radians(self.tilt * rng.random())) * turn[0]
        return np.hstack([xy, np.broadcast_to(drift, xy.shape)])


@dataclass(frozen=True)
class Camera:
    """A surface matched from photographs: it bridges small gaps, and rounds the tree tops."""

    blur: float  # metres
    noise: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        return cls(blur=rng.uniform(0.2, 1), noise=rng.uniform(0.05, 0.4))

    def scan(self, canopy: Canopy, density: float, rng: np.random.Generator) -> Cloud:
        """`density` points per square metre."""
        hidden = np.cumsum(canopy.foliage[..., ::-1], axis=2) * VOXEL > 0.35
        surface = hidden.sum(axis=2) * VOXEL
        surface = ndimage.grey_closing(surface, 1 + round(4 * self.blur / VOXEL), mode="wrap")
        surface = ndimage.gaussian_filter(surface, self.blur / VOXEL, mode="wrap")
        side = len(surface) * VOXEL
        xy = rng.uniform(0, side, (round(density * side**2), 2))
        z = ndimage.map_coordinates(surface, xy.T / VOXEL - 0.5, order=1, mode="grid-wrap")
        xyz = np.column_stack([xy, z + rng.normal(0, self.noise, len(z))])
        return Cloud(xyz, {"return_number": np.ones(len(z), np.uint8)})


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def _trace(
    foliage: Singles,
    reflectance: NDArray[np.uint8],
    pulses: Floats,
    receiver: tuple[float, float, float, int],
    rng: np.random.Generator,
) -> Floats:
    """(N, 6) each echo's x, y, z, pulse, return number and strength.

    A pulse meets foliage at random, and loses a part of its light each time. What it has lost
    within about a metre makes an echo, once that passes the receiver's threshold.
    """
    footprint, threshold, dead_zone, most_returns = receiver
    across, side = len(foliage), len(foliage) * VOXEL
    least_loss = 0.9 - 0.85 * footprint
    most_loss = 1.3 - 0.6 * footprint
    meetings = VOXEL / min(1.0, (least_loss + most_loss) / 2)  # per voxel of unit foliage
    echoes, count = np.empty((len(pulses) * most_returns, 6)), 0
    for pulse in range(len(pulses)):
        x, y, east, north = pulses[pulse, 0], pulses[pulse, 1], pulses[pulse, 2], pulses[pulse, 3]
        light, lost, lost_at, deaf_below, number = 1.0, 0.0, 0.0, np.inf, 0
        free_path, top = rng.standard_exponential(), foliage.shape[2] - 1
        u = (x + east * (top + 1.5) * VOXEL) / VOXEL % across
        v = (y + north * (top + 1.5) * VOXEL) / VOXEL % across
        for k in range(top, -2, -1):
            u, v = _wrapped(u - east, across), _wrapped(v - north, across)
            if k < 0:
                z, loss, colour = 0.0, light, _SOIL_REFLECTANCE
            else:
                free_path -= foliage[int(u), int(v), k] * meetings
                if free_path > 0:
                    continue
                free_path, z = rng.standard_exponential(), (k + 1 - rng.random()) * VOXEL
                loss = light * min(1.0, least_loss + (most_loss - least_loss) * rng.random())
                colour = reflectance[int(u), int(v), k] / 255
            light -= loss
            lost, lost_at = loss + lost * np.exp(min(0.0, z - lost_at)), z
            if z < deaf_below and (lost > threshold or (k < 0 and number == 0)):
                # A receiver with no room left keeps the last echo in place of the one before.
                if number == most_returns:
                    count, number = count - 1, number - 1
                number += 1
                echoes[count, 0], echoes[count, 1] = (x + east * z) % side, (y + north * z) % side
                echoes[count, 2], echoes[count, 3] = z, pulse
                echoes[count, 4], echoes[count, 5] = number, lost * colour
                count, lost, deaf_below = count + 1, 0.0, z - dead_zone
            if number > 0 and (light + lost < threshold or most_returns == 1):
                break
    return echoes[:count]


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _wrapped(place: float, across: int) -> float:
    if place < 0:
        place += across
    return place - across if place >= across else place
