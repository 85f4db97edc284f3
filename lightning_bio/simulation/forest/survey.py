"""An airborne survey of a forest whose every tree is known, with field plots and stands."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.io.files import replacing, write_text
from lightning_bio.io.las import write_las
from lightning_bio.io.table import write_table
from lightning_bio.simulation.forest.biomes import BIOMES, Forest, Records
from lightning_bio.simulation.forest.canopy import Canopy
from lightning_bio.simulation.forest.inventories import BIOMASS, Crew
from lightning_bio.simulation.forest.sensors import Laser
from lightning_bio.simulation.forest.stands import Stand, grow, moved

CRS, ORIGIN = "EPSG:25829", np.array([600_000.0, 4_800_000.0])
RADIUS, STAND, TILE = 10.0, 80.0, 200.0  # metres; a stand holds four plots

_PULSES = 2  # per square metre
_LASER = Laser(tilt=0, footprint=0.6)
_MARGIN = 12  # metres around a tile, whose crowns reach into it or shade it


def terrain(xy: Floats) -> Floats:
    """The true elevation, at metres from `ORIGIN`."""
    x, y = xy.T
    return np.asarray(300 + 0.1 * x + 8 * np.sin(x / 60) * np.cos(y / 45))


def _forest(rng: np.random.Generator) -> Forest:
    """Managed, even-aged conifers of all ages, which any model should learn from a few plots."""
    conifers = replace(BIOMES["boreal"], forms=("pine", "spruce"), lushness=(0.9, 1))
    return replace(
        Forest.draw(conifers, rng),
        abundance=np.array([8.0, 8.0]),
        density=620,
        density_spread=0.12,
        evenness=4.5,
        site_spread=0.04,
        plasticity=0.2,
        crown_spread=0.03,
        gaps=0,
        patchiness=0.04,
        understorey=0,
        young=0,
        slope=0,
        leaf_off=False,
    )


def _grow_stands(corners: Floats, rng: np.random.Generator) -> Records:
    """The trees of all the stands, placed from `ORIGIN`."""
    forest, stands = _forest(rng), []
    # Ages are spread evenly, so that even a few stands run from young to old.
    for corner, diameter in zip(
        corners, rng.permutation(np.linspace(12, 42, len(corners))), strict=True
    ):
        stand = grow(replace(forest, diameter=diameter, diameter_spread=0.05), round(STAND), rng)
        stands.append(moved(stand.trees, corner))
    return np.concatenate(stands)


def _scan_tile(trees: Records, low: Floats, high: Floats, rng: np.random.Generator) -> Cloud:
    """The returns between two corners, in the survey's coordinates."""
    side, corner = round((high - low).max()) + 2 * _MARGIN, low - _MARGIN
    trees = moved(trees, -corner)
    near = (np.minimum(trees["x"], trees["y"]) > 0) & (np.maximum(trees["x"], trees["y"]) < side)
    bare = np.zeros((side, side))
    canopy = Canopy.of(Stand(side, trees[near], bare, bare, slope=np.zeros(2)))
    cloud = _LASER.scan(canopy, _PULSES, rng)
    xy = cloud.xyz[:, :2] + corner
    cloud = replace(
        cloud, xyz=np.column_stack([xy + ORIGIN, cloud.xyz[:, 2] + terrain(xy)]), crs=CRS
    )
    return cloud.select(np.flatnonzero(((xy >= low) & (xy < high)).all(axis=1)))


def _write_tiles(folder: Path, trees: Records, side: float, rng: np.random.Generator) -> None:
    clock, across = 0.0, int(np.ceil(side / TILE))
    for column, row in np.ndindex(across, across):
        low = TILE * np.array([column, row])
        cloud = _scan_tile(trees, low, np.minimum(low + TILE, side), rng)
        times = cloud.attributes["gps_time"] + clock
        clock = np.ceil(times.max()) + 1
        with replacing(folder / f"{column}_{row}.laz") as temporary:
            write_las(temporary, replace(cloud, attributes={**cloud.attributes, "gps_time": times}))


def write_forest(folder: Path, plots: int, seed: int) -> None:
    """`tiles/`, `plots.csv` and `stands.geojson`, with biomass in tonnes per hectare."""
    rng, across = np.random.default_rng(seed), int(np.ceil((plots / 4) ** 0.5))
    corners = STAND * np.argwhere(np.ones((across, across)))
    trees = _grow_stands(corners, rng)
    _write_tiles(folder / "tiles", trees, across * STAND, rng)
    stems, mass = np.column_stack([trees["x"], trees["y"]]), Crew().measure(trees)[:, BIOMASS]
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    centres = (corners[:, None] + STAND * (0.25 + square / 2)).reshape(-1, 2)[:plots]
    masses = [mass[near].sum() for near in KDTree(stems).query_ball_point(centres, RADIUS)]
    table = pd.DataFrame(centres + ORIGIN, columns=["x", "y"]).assign(
        radius=RADIUS,
        group=[f"S{plot // 4 + 1:02}" for plot in range(plots)],
        biomass=np.round(1e4 * np.array(masses) / (np.pi * RADIUS**2), 1),
        simulated="yes",
    )
    table.insert(0, "id", [f"F{plot + 1:03}" for plot in range(plots)])
    write_table(folder / "plots.csv", table)
    of_stand = np.bincount((stems // STAND @ (across, 1)).astype(int), mass, len(corners))
    features = [
        {
            "type": "Feature",
            "properties": {
                "id": f"S{n + 1:02}",
                "true_biomass": round(1e4 * of_stand[n] / STAND**2, 1),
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
