import numpy as np
import pytest

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.lidar import canopy_raster as raster


def rasters(*clouds):
    plot = np.repeat(np.arange(len(clouds)), [len(cloud) for cloud in clouds])
    return raster.CanopyRasters.of(Cloud.join(clouds), plot, len(clouds)).values


def scattered(side, density, seed=0):
    """As a LAS file would hold them, to the centimetre."""
    xyz = np.random.default_rng(seed).uniform(0, (side, side, 30), (int(density * side**2), 3))
    return Cloud(xyz.round(2))


def test_a_pixel_describes_its_returns():
    xyz = np.array([[0.1, 0.1, 20], [0.1, 0.1, 0.2], [1.9, 1.9, 9.5], [1.9, 0.1, 0]])
    (((pixel,),),) = rasters(Cloud(xyz, {"return_number": np.array([1, 2, 1, 1])}))
    metres = pixel * raster.HEIGHT_UNIT
    assert metres[[raster.TOP, raster.VEGETATION]] == pytest.approx([20, 29.5 / 4])
    assert metres[raster.DEVIATION] == pytest.approx(np.std([20, 0, 9.5, 0]))
    assert metres[raster.FIRST_HEIGHT] == pytest.approx(29.5 / 3)
    assert pixel[[raster.FIRST_SHARE, raster.FIRST_COVER]] == pytest.approx([3 / 4, 2 / 3])
    # 9.5 m is halfway between two layers, and so is 20 m.
    shares = np.array([4, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 0, 0]) / 8
    assert pixel[raster.LAYER_SHARES :] == pytest.approx(shares)


@pytest.mark.parametrize("density", [0.5, 30])
def test_the_coverage_is_the_plots_area_whatever_its_shape(density):
    cloud = scattered(60, density)
    ell = cloud.select(cloud.xyz[:, :2].min(axis=1) < 30)
    area = rasters(ell)[..., raster.COVERAGE].sum() * raster.PIXEL**2
    assert area == pytest.approx(2700, rel=0.03)


def test_neither_its_place_nor_other_plots_change_a_plots_raster():
    small, large = scattered(20, 10), scattered(40, 2, seed=1)
    (alone,) = rasters(small)
    beside, _ = rasters(Cloud(small.xyz + np.array([600_000.37, 4_800_000.11, 0])), large)
    np.testing.assert_allclose(beside[: alone.shape[0], : alone.shape[1]], alone, atol=1e-6)
    assert beside.sum() == pytest.approx(alone.sum())
