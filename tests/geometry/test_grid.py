import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_bio.errors import BioError
from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.grid import Grid
from lightning_bio.geometry.ground import normalise

COTTON = Grid((16, 4, 1.5), (0.08, 0.05, 0.075), rows=True)
ROWS = np.random.default_rng(0).uniform([-6.5, -1, 0], [6.5, 1, 1.2], (5000, 3))


def test_published_grids_have_the_published_shapes():
    assert COTTON.shape == (200, 80, 20)
    assert Grid((1, 1, 1), (0.008, 0.008, 0.025)).shape == (125, 125, 40)


@given(angle=st.floats(0, 2 * np.pi))
def test_a_row_plot_is_turned_onto_the_grid(angle):
    cos, sin = np.cos(angle), np.sin(angle)
    turned = ROWS @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + [500_000, 6_000_000, 0]
    placed, outside = COTTON.place(Cloud(turned))
    assert outside == 0
    np.testing.assert_allclose(np.abs(placed.xyz), np.abs(ROWS), atol=0.08)


def test_a_far_stray_point_moves_nothing():
    placed, outside = COTTON.place(Cloud(np.vstack([[1e6, 0, 0], ROWS])))
    assert outside == 1
    np.testing.assert_allclose(placed.xyz[1:], ROWS, atol=0.08)


@pytest.mark.parametrize(
    ("xyz", "remedy"),
    [
        (ROWS * 1000, "`units` mm"),
        (ROWS * 100, "`units` cm"),
        (ROWS / 0.3048, "`units` ft"),
        (ROWS / 1000, "a speck"),
        (ROWS + np.array([0, 0, 212]), "`normalise`"),
        (ROWS + np.array([0, 0, 0.5]), "`normalise`"),
        (ROWS * [1, 1, 10], "`extent`"),
        (ROWS[:1], "only 1 usable"),
    ],
)
def test_a_cloud_that_does_not_fit_is_refused_with_the_remedy(xyz, remedy):
    with pytest.raises(BioError, match=remedy):
        COTTON.place(Cloud(xyz))


def test_a_micrometre_voxel_is_refused():
    with pytest.raises(BioError, match="the limit is"):
        Grid((16, 4, 1.5), (1e-6, 1e-6, 1e-6))


def test_canopy_of_a_block_on_half_the_ground():
    x, y = np.mgrid[-3.5:4, -3.5:4].reshape(2, -1)
    canopy = measure_canopy(Cloud(np.c_[x, y, 6.5 * (x > 0)]), Grid((10, 10, 10), (1, 1, 1)))
    assert canopy[:4] == (6.5, 3.25, 0.5, 3.25)


@pytest.mark.parametrize("classified", [True, False])
def test_normalising_recovers_heights_on_a_slope(classified):
    heights = np.where(np.arange(len(ROWS)) % 3, ROWS[:, 2], 0)
    xyz = np.c_[ROWS[:, :2] + 6e6, heights + 300 + 0.1 * ROWS[:, 0] - 0.2 * ROWS[:, 1]]
    classes = {"classification": np.where(heights, 1, 2)} if classified else {}
    np.testing.assert_allclose(normalise(Cloud(xyz, classes)).xyz[:, 2], heights, atol=0.02)


def test_noise_withheld_and_nan_points_are_dropped():
    xyz = np.c_[np.arange(5.0), np.zeros(5), [0, 0, 0, 0, np.nan]]
    flags = {"classification": np.array([1, 7, 18, 1, 1]), "withheld": np.array([0, 0, 0, 1, 0])}
    assert Cloud(xyz, flags).without_noise().xyz.tolist() == [[0, 0, 0]]


def test_the_ground_is_found_under_a_nearly_closed_canopy():
    heights = np.where(np.abs(ROWS[:, 1]) < 0.75, 0.5 + ROWS[:, 2] / 2, 0)
    cloud = Cloud(np.c_[ROWS[:, :2], heights + 0.05 * ROWS[:, 0]])
    np.testing.assert_allclose(normalise(cloud).xyz[:, 2], heights, atol=0.01)
