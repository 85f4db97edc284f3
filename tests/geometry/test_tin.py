import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator

from lightning_bio.geometry.boxes import members
from lightning_bio.geometry.tin import interpolate

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(200, 2000))
def test_it_is_scipys_delaunay_interpolation_even_at_map_coordinates(seed, count):
    rng = np.random.default_rng(seed)
    vertices, xy = rng.uniform(0, 100, (count, 3)).round(3), rng.uniform(-5, 105, (300, 2)).round(3)
    expected, far = LinearNDInterpolator(vertices[:, :2], vertices[:, 2])(xy), [6e5, 4.8e6, 0]
    found = interpolate(vertices + far, xy + far[:2], longest=60)
    made = ~np.isnan(found)
    assert made[((xy > 20) & (xy < 80)).all(axis=1)].all()
    np.testing.assert_allclose(found[made], expected[made], atol=1e-6)


@given(SEEDS, st.integers(2, 12))
def test_a_lattice_full_of_ties_and_twins_gives_its_plane(seed, side):
    rng = np.random.default_rng(seed)
    lattice = np.argwhere(np.ones((side, side))).astype(float)
    xy = rng.permutation(np.vstack([lattice, lattice[::3]]))
    points = rng.uniform(0.01, side - 1.01, (50, 2)).round(3)
    found = interpolate(np.column_stack([xy, xy @ (2, -3)]), points, longest=2)
    np.testing.assert_allclose(found, points @ (2, -3), atol=1e-9)


def test_points_in_a_line_make_no_triangle():
    line = np.arange(10.0)[:, None] * (1, 1, 1)
    assert np.isnan(interpolate(line, line[:, :2] + 0.25, longest=100)).all()


@given(SEEDS, st.integers(1, 30))
def test_boxes_get_exactly_their_points(seed, count):
    rng = np.random.default_rng(seed)
    xy, boxes = rng.integers(-5, 25, (500, 2)) * 1.0, np.sort(rng.integers(0, 20, (count, 2, 2)), 1)
    for (low, high), found in zip(boxes, members(xy, boxes * 1.0), strict=True):
        assert found.tolist() == np.flatnonzero(((xy >= low) & (xy <= high)).all(axis=1)).tolist()
