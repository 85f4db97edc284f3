"""An airborne survey of a forest whose every tree is known, with field plots and stands."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lightning_bio.geometry.cloud import GROUND, Cloud, Floats
from lightning_bio.io.files import replacing, write_text
from lightning_bio.io.las import write_las
from lightning_bio.io.table import write_table

CRS, ORIGIN = "EPSG:25829", np.array([600_000.0, 4_800_000.0])
RADIUS, STAND, TILE = 10.0, 80.0, 200.0  # metres; a stand holds four plots

_PULSES = 2  # per square metre
_VEGETATION = 5


def terrain(xy: Floats) -> Floats:
    """The true elevation, at metres from `ORIGIN`."""
    x, y = xy.T
    return np.asarray(300 + 0.1 * x + 8 * np.sin(x / 60) * np.cos(y / 45))


@dataclass(frozen=True)
class _Trees:
    xy: Floats
    height: Floats
    crown: Floats  # its radius
    mass: Floats  # kg

    @classmethod
    def grow(cls, corners: Floats, rng: np.random.Generator) -> Self:
        """Each stand has its own age, site and stocking; older ones have thinned themselves."""
        usual, site, stocking = rng.uniform([8, 0.85, 0.4], [45, 1.15, 1], (len(corners), 3)).T
        per_hectare = np.minimum(2000, stocking * 800 * (usual / 25) ** -1.6)
        stand = np.repeat(np.arange(len(corners)), rng.poisson(per_hectare * STAND**2 / 1e4))
        diameter = usual[stand] * rng.lognormal(0, 0.25, len(stand))  # cm
        scatter = rng.lognormal(0, 0.08, (3, len(stand)))
        height = 1.3 + 2.2 * site[stand] * diameter**0.65 * scatter[0]
        xy = corners[stand] + rng.uniform(0, STAND, (len(stand), 2))
        return cls(
            xy,
            height,
            (0.7 + 0.07 * diameter) * scatter[1],
            0.022 * diameter**2 * height * scatter[2],
        )

    def scan(self, pulses: Floats, rng: np.random.Generator) -> Cloud:
        """A pulse returns from some of the crowns that it crosses, and may reach the ground."""
        crossed = KDTree(pulses).query_ball_point(self.xy, self.crown)
        tree = np.repeat(np.arange(len(crossed)), [len(hits) for hits in crossed])
        pulse = np.concatenate([np.array(hits, np.intp) for hits in crossed])
        outward = np.linalg.norm(pulses[pulse] - self.xy[tree], axis=1) / self.crown[tree]
        depth = 0.35 * outward**2 + np.minimum(rng.exponential(0.06, len(tree)), 0.4)
        hit = rng.random(len(tree)) < 0.8
        pulse = np.append(pulse[hit], np.arange(len(pulses)))
        z = np.append((self.height[tree] * (1 - depth))[hit], np.zeros(len(pulses)))
        order = np.lexsort((-z, pulse))
        pulse, z = pulse[order], z[order]
        number = np.arange(len(pulse)) - np.searchsorted(pulse, pulse) + 1
        kept = number <= np.minimum(rng.geometric(0.55, len(pulses)), 5)[pulse]
        attributes = {
            "classification": np.where(z == 0, GROUND, _VEGETATION).astype(np.uint8),
            "return_number": number.astype(np.uint8),
            "intensity": (
                np.where(z == 0, 150, 90) / number * rng.lognormal(0, 0.3, len(z))
            ).astype(np.uint16),
            "gps_time": pulse * 1e-5,
        }
        z = z + terrain(pulses[pulse]) + rng.normal(0, 0.03, len(z))
        return Cloud(np.column_stack([pulses[pulse] + ORIGIN, z]), attributes).select(kept)


def write_forest(folder: Path, plots: int, seed: int) -> None:
    """`tiles/`, `plots.csv` and `stands.geojson`, with biomass in tonnes per hectare."""
    rng, across = np.random.default_rng(seed), int(np.ceil((plots / 4) ** 0.5))
    corners = STAND * np.argwhere(np.ones((across, across)))
    trees, side = _Trees.grow(corners, rng), across * STAND
    cloud = trees.scan(rng.uniform(0, side, (int(_PULSES * side**2), 2)), rng)
    for tile, points in cloud.split(((cloud.xyz[:, :2] - ORIGIN) // TILE @ (1000, 1)).astype(int)):
        with replacing(folder / f"tiles/{tile // 1000}_{tile % 1000}.laz") as temporary:
            write_las(temporary, replace(points, crs=CRS))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    centres = (corners[:, None] + STAND * (0.25 + square / 2)).reshape(-1, 2)[:plots]
    masses = [trees.mass[near].sum() for near in KDTree(trees.xy).query_ball_point(centres, RADIUS)]
    table = pd.DataFrame(centres + ORIGIN, columns=["x", "y"]).assign(
        radius=RADIUS,
        group=[f"S{plot // 4 + 1:02}" for plot in range(plots)],
        biomass=np.round(10 * np.array(masses) / (np.pi * RADIUS**2), 1),
        simulated="yes",
    )
    table.insert(0, "id", [f"F{plot + 1:03}" for plot in range(plots)])
    write_table(folder / "plots.csv", table)
    of_stand = np.bincount((trees.xy // STAND @ (across, 1)).astype(int), trees.mass, len(corners))
    features = [
        {
            "type": "Feature",
            "properties": {
                "id": f"S{n + 1:02}",
                "true_biomass": round(10 * of_stand[n] / STAND**2, 1),
            },
            "geometry": {
                "type": "Polygon",
                "coordinates": [(ORIGIN + corner + STAND * square[[0, 1, 2, 3, 0]]).tolist()],
            },
        }
        for n, corner in enumerate(corners)
    ]
    crs = {"type": "name", "properties": {"name": CRS}}
    write_text(
        folder / "stands.geojson",
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}),
    )
