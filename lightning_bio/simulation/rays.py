"""Where a lattice of rays first meets a plant or the ground."""

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.simulation.organs import Organs


def cast(
    organs: Organs, origins: Floats, directions: Floats, low: Floats, high: Floats
) -> tuple[Floats, NDArray[np.int64]]:
    """The (H, W, 3) hits of (H, W, 3) downward rays, and (H, W) the organ hit, or -1 for soil.

    (N, 2) `low` and `high` bound each organ on the lattice, so that few rays are tried on it.
    """
    origins, directions = (np.array(v) for v in np.broadcast_arrays(origins, directions))
    distance = -origins[..., 2] / directions[..., 2]
    hit = np.full(distance.shape, -1)
    bounds = np.clip([np.floor(low), np.ceil(high) + 1], 0, distance.shape).astype(np.int64)
    _nearest(distance, hit, origins, directions, organs.centres, np.linalg.inv(organs.axes), bounds)
    return origins + distance[..., None] * directions, hit


@numba.njit(cache=True, nogil=True)
def _nearest(distance, hit, origins, directions, centres, to_sphere, bounds):  # type: ignore[no-untyped-def]
    for organ in range(len(centres)):
        for i in range(bounds[0, organ, 0], bounds[1, organ, 0]):
            for j in range(bounds[0, organ, 1], bounds[1, organ, 1]):
                # In the frame where the organ is the unit sphere: a t^2 + 2 b t + c = 0.
                a, b, c = 0.0, 0.0, -1.0
                for axis in range(3):
                    start = step = 0.0
                    for k in range(3):
                        start += (origins[i, j, k] - centres[organ, k]) * to_sphere[organ, k, axis]
                        step += directions[i, j, k] * to_sphere[organ, k, axis]
                    a, b, c = a + step * step, b + start * step, c + start * start
                if b * b > a * c:
                    t = (-b - np.sqrt(b * b - a * c)) / a
                    if t < distance[i, j]:
                        distance[i, j], hit[i, j] = t, organ
