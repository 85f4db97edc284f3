import numpy as np
import pytest

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.plot_shapes import PlotShape

FIELD = Cloud(np.random.default_rng(0).uniform(-1, 11, (40_000, 3)))


def test_a_row_with_many_vertices_is_turned_along_its_length():
    side = np.c_[np.zeros(11), np.arange(11)]
    shape = PlotShape(np.vstack([side, side[::-1] + np.array([2, 0])]))
    xy = shape.align(shape.clip(FIELD)).xyz[:, :2]
    np.testing.assert_allclose([xy.min(0), xy.max(0)], [[-5, -1], [5, 1]], atol=0.02)


def test_cover_of_a_narrow_slanting_row():
    shape = PlotShape.along_row(np.zeros(2), np.array([8.0, 6]), width=0.6)
    xy = shape.clip(FIELD).xyz[:, :2]
    assert shape.covered(xy, 0.25) == 1
    assert shape.covered(xy[xy[:, 0] < 4.8], 0.25) == pytest.approx(0.6, abs=0.04)
