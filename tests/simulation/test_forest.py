from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lightning_bio.simulation.forest.biomes import BIOMES, Forest
from lightning_bio.simulation.forest.canopy import VOXEL, Canopy
from lightning_bio.simulation.forest.inventories import BASAL_AREA, STEMS, Crew, Inventory
from lightning_bio.simulation.forest.sensors import Camera, Laser
from lightning_bio.simulation.forest.stands import grow


def slab(foliage, low=10, high=14):
    values = np.zeros((60, 60, 40), np.float32)
    values[..., int(low / VOXEL) : int(high / VOXEL)] = foliage
    return Canopy(values, np.full(values.shape, 100, np.uint8))


def test_a_thin_beam_reaches_the_ground_as_beers_law_says():
    laser = Laser(tilt=0, footprint=0, threshold=0.5, noise=0)
    cloud = laser.scan(slab(0.1), 20, np.random.default_rng(0))
    first = cloud.xyz[cloud.attribute("first_return"), 2]
    assert len(first) == pytest.approx(20 * 30**2, rel=0.03)
    assert (first == 0).mean() == pytest.approx(np.exp(-0.1 * 4), abs=0.02)
    assert ((first == 0) | ((first >= 10) & (first <= 14))).all()


def test_a_pulses_returns_descend_by_at_least_the_dead_zone():
    laser = Laser(footprint=1, threshold=0.05, dead_zone=1.5, most_returns=3, noise=0)
    cloud = laser.scan(slab(0.2, 2, 18), 5, np.random.default_rng(0))
    number, time = cloud.attributes["return_number"].astype(int), cloud.attributes["gps_time"]
    same_pulse = np.diff(time) == 0
    assert number.max() == 3
    assert (np.diff(number)[same_pulse] == 1).all()
    assert (number[1:][~same_pulse] == 1).all()
    assert (np.diff(cloud.xyz[:, 2])[same_pulse] < -1.5).all()


def test_photographs_see_only_the_top_of_a_canopy():
    cloud = Camera(blur=0.5, noise=0.1).scan(slab(1.0), 4, np.random.default_rng(0))
    assert cloud.xyz[:, 2] == pytest.approx(14, abs=0.6)


def test_a_crew_counts_the_live_trees_above_its_least_diameter():
    rng = np.random.default_rng(0)
    trees = grow(replace(Forest.draw(BIOMES["tropical"], rng), young=0), 100, rng).trees
    counted = trees["diameter"][(trees["diameter"] >= 10) & (trees["alive"] == 1)]
    amounts = Crew(least_diameter=10).measure(trees).sum(axis=0)
    assert amounts[STEMS] == len(counted) < len(trees)
    assert amounts[BASAL_AREA] == pytest.approx(np.pi / 4 * np.sum((counted / 100) ** 2))


@pytest.mark.parametrize("biome", BIOMES)
def test_in_every_biome_more_wood_stands_under_a_taller_canopy(biome):
    rng = np.random.default_rng(1)
    plots = list(replace(Inventory.draw(rng, biome), area=500).plots(20, rng))
    heights = [plot.cloud.xyz[:, 2].mean() for plot in plots]
    assert np.corrcoef(heights, [plot.amounts[:, 2].sum() for plot in plots])[0, 1] > 0.5


def test_the_heights_span_those_of_real_trees(reference):
    real = pd.read_csv(reference / "tree_lists/neon_stems.csv")
    rng = np.random.default_rng(0)
    forests = (Forest.draw(biome, rng) for biome in BIOMES.values() for _ in range(20))
    trees = np.concatenate([grow(forest, 40, rng).trees for forest in forests])
    for low, high in [(15, 20), (22, 28), (45, 60)]:
        ours = trees["height"][(trees["diameter"] > low) & (trees["diameter"] < high)]
        theirs = real["height"][real["stemDiameter"].between(low, high)]
        assert theirs.between(*np.quantile(ours, [0.005, 0.995])).mean() > 0.9
