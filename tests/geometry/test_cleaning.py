"""What is not vegetation, and what is not height."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.ground import check_heights, normalise
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.io.clouds import read_cloud
from lightning_bio.lidar.plot_metrics import check_plausible


def wood(side=30, density=5, top=25):
    rng = np.random.default_rng(0)
    xyz = rng.uniform((0, 0, top / 5), (side, side, top), (int(density * side**2), 3))
    is_ground = rng.random(len(xyz)) < 0.3
    xyz[is_ground, 2] = 0
    return Cloud(xyz, {"classification": np.where(is_ground, 2, 1)})


def with_points(cloud, points, code=1):
    added = Cloud(np.array(points, float), {"classification": np.full(len(points), code)})
    return Cloud.join([cloud, added])


@pytest.mark.parametrize(
    ("points", "code"),
    [
        ([[9, 9, 45]], 1),
        ([[9 + n / 10, 9, 200 + n % 3] for n in range(40)], 5),
        ([[9, 9, -40]], 1),
        ([[9, 9, -40]], 2),
        ([[-600_000, -4_800_000, 0]], 1),
        *(([[9, 9, 12]], code) for code in (6, 13, 14, 15, 16, 17)),
    ],
)
def test_strays_and_structures_go_and_nothing_else(points, code):
    np.testing.assert_array_equal(with_points(wood(), points, code).without_noise().xyz, wood().xyz)


def test_a_bird_over_a_valley_goes_though_the_hills_are_higher():
    land = wood(side=300, density=1)
    land = replace(land, xyz=land.xyz + land.xyz[:, :1] * (0, 0, 0.5))
    assert len(with_points(land, [[10, 150, 90]]).without_noise()) == len(land)


def test_a_lone_crown_and_the_only_ground_return_stay():
    crown = [[14 + n % 3, 14 + n // 3, 22] for n in range(9)]
    clearing = with_points(wood(density=1, top=0.5), crown)
    assert len(clearing.without_noise()) == len(clearing)
    closed = with_points(wood().select(wood().xyz[:, 2] > 20), [[9, 9, 0]], 2)
    assert len(closed.without_noise()) == len(closed)


@pytest.mark.parametrize(("sea_level", "slope"), [(8, 0), (0.7, 0), (-3, 0), (0, 0.15)])
def test_low_elevations_are_no_heights(sea_level, slope):
    xyz = wood().xyz
    low = Cloud(xyz + np.outer(sea_level + slope * xyz[:, 0], (0, 0, 1)))
    with pytest.raises(BioError, match="the ground is at"):
        check_heights(low, tolerance=1, lowest=7.5)
    np.testing.assert_allclose(normalise(low).xyz, xyz, atol=0.02)


def test_classed_ground_that_slopes_through_zero_is_no_height():
    cloud = wood()
    with pytest.raises(BioError, match="the ground is at"):
        check_plausible(replace(cloud, xyz=cloud.xyz + np.outer(cloud.xyz[:, 0] - 15, (0, 0, 0.2))))


@pytest.mark.parametrize("top", [25, 1])
def test_swapped_classes_give_no_heights(top):
    cloud = wood(top=top)
    swapped = Cloud(cloud.xyz + 300, {"classification": 3 - cloud.attributes["classification"]})
    with pytest.raises(BioError, match="class 2 is not the ground"):
        normalise(swapped)


@pytest.mark.parametrize("shuffled", [False, True])
def test_pulses_that_share_a_time_are_thinned_one_by_one(shuffled):
    rng = np.random.default_rng(0)
    returns = rng.integers(1, 4, 4000)
    pulse = np.repeat(np.arange(4000), returns)
    attributes = {
        "return_number": np.concatenate([np.arange(1, n + 1) for n in returns]),
        "number_of_returns": returns[pulse],
        "gps_time": pulse // 5 * 1e-4,
    }
    cloud = Cloud(rng.uniform(0, 20, (4000, 3))[pulse], attributes)
    thinned = thin_pulses(cloud.select(rng.permutation(len(cloud))) if shuffled else cloud, 1)
    first = thinned.attributes["return_number"] == 1
    assert first.sum() == pytest.approx(400, abs=4)
    assert thinned.attributes["number_of_returns"][first].sum() == len(thinned)


@pytest.mark.parametrize(
    "folder", ["forest_plots/normalised", "boreal_plots", "tropical_plots", "tundra_quadrats"]
)
def test_real_heights_are_accepted_without_their_classes(folder, reference):
    paths = sorted((reference / folder).rglob("*.laz"))
    for path in paths[:: len(paths) // 15]:
        cloud = Cloud(read_cloud(path).xyz)
        cleaned = cloud.without_noise()
        check_plausible(cleaned)
        assert len(cleaned) >= 0.999 * len(cloud)
