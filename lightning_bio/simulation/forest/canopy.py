"""A stand as a turbid medium: voxels that each stop some of the light that crosses them."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.simulation.forest.biomes import Records
from lightning_bio.simulation.forest.stands import Stand, patches

Singles = NDArray[np.float32]

VOXEL = 0.5  # metres

_TEXTURE = 128  # voxels across
_SHRUB_FOLIAGE, _THICKET_FOLIAGE = 0.6, 0.18
_UNDERGROWTH_REFLECTANCE = 0.45


@dataclass(frozen=True)
class Canopy:
    """Indexed by x, y and height above the ground. Its opposite edges meet, as a stand's do."""

    foliage: Singles  # the chance per metre that light is stopped
    reflectance: NDArray[np.uint8]  # in 255ths

    @classmethod
    def of(cls, stand: Stand) -> Self:
        across = round(stand.side / VOXEL)
        top = max(stand.trees["height"].max(initial=0) + 4, stand.shrubs.max() + 1)
        shape = (across, across, int(top / VOXEL))
        canopy = cls(np.zeros(shape, np.float32), np.zeros(shape, np.uint8))
        _fill_crowns(canopy.foliage, canopy.reflectance, stand.trees, stand.slope, _textures())
        _fill_undergrowth(canopy.foliage, canopy.reflectance, stand.thicket, _THICKET_FOLIAGE)
        _fill_undergrowth(canopy.foliage, canopy.reflectance, stand.shrubs, _SHRUB_FOLIAGE)
        return canopy


@cache
def _textures() -> Floats:
    """Random fields for the boughs of a crown, its lobes, and its clumps of leaves."""
    rng = np.random.default_rng(0)
    return np.stack([patches(_TEXTURE, width, rng) for width in (1.5, 3.0, 1.0)], axis=-1)


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def _fill_crowns(
    foliage: Singles,
    reflectance: NDArray[np.uint8],
    trees: Records,
    slope: Floats,
    textures: Floats,
) -> None:
    across, layers = len(foliage), foliage.shape[2]
    for tree in trees:
        x, y, radius = tree["crown_x"], tree["crown_y"], tree["crown_radius"]
        length, upper, rough = tree["crown_length"], tree["upper_crown"], tree["roughness"]
        reach, shift = radius * (1 + rough), int(tree["texture"] * _TEXTURE**2)
        fading = np.exp(-VOXEL / tree["shell"])
        shade = min(255, int(255 * tree["reflectance"]))
        for i in range(int(np.floor((x - reach) / VOXEL)), int((x + reach) / VOXEL) + 1):
            for j in range(int(np.floor((y - reach) / VOXEL)), int((y + reach) / VOXEL) + 1):
                u, v = (i + shift) % _TEXTURE, (j + shift // _TEXTURE) % _TEXTURE
                bough, lobe, clump = textures[u, v, 0], textures[u, v, 1], textures[u, v, 2]
                east, north = (i + 0.5) * VOXEL - x, (j + 0.5) * VOXEL - y
                outward = np.sqrt(east**2 + north**2) / radius
                outward *= max(0.3, 1 + rough * (0.5 * lobe - 0.35 * bough))
                if outward >= 1:
                    continue
                # Over the ground beneath it, a crown is taller on its downhill side.
                apex = tree["height"] - slope[0] * east - slope[1] * north
                top = apex - length * upper * outward ** tree["roundness"]
                top += 0.6 * rough * radius * (bough - 0.8) * min(1.0, 0.3 + 2 * outward)
                bottom = min(apex - length + length * (1 - upper) * outward**2, top - VOXEL)
                outer = tree["foliage"] * max(0.05, 1 + 0.65 * clump)
                inner, depth = 0.08 * outer, 1.0
                leaves, colours = (
                    foliage[i % across, j % across],
                    reflectance[i % across, j % across],
                )
                for k in range(min(layers - 1, int(top / VOXEL)), max(0, int(bottom / VOXEL)), -1):
                    found = inner + outer * depth
                    if found > leaves[k]:  # crowns share no space: the denser has it
                        leaves[k], colours[k] = found, shade
                    depth *= fading
        i, j = int(tree["x"] / VOXEL) % across, int(tree["y"] / VOXEL) % across
        for k in range(int(0.7 * tree["height"] / VOXEL)):
            foliage[i, j, k] += 0.01 * tree["diameter"]
            reflectance[i, j, k] = shade


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _fill_undergrowth(
    foliage: Singles, reflectance: NDArray[np.uint8], heights: Floats, density: float
) -> None:
    for i in range(len(foliage)):
        for j in range(len(foliage)):
            layers = heights[int(i * VOXEL), int(j * VOXEL)] / VOXEL
            for k in range(int(np.ceil(layers))):
                foliage[i, j, k] += density * min(1.0, layers - k)
                reflectance[i, j, k] = int(255 * _UNDERGROWTH_REFLECTANCE)
