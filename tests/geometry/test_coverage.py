import numpy as np
import pytest
import shapely

from lightning_bio.geometry.coverage import coverage


@pytest.mark.parametrize("seed", range(5))
def test_each_cells_share_is_that_of_an_exact_intersection(seed):
    rng = np.random.default_rng(seed)
    hull, hole = (shapely.multipoints(rng.uniform(-4, 12, (n, 2))).convex_hull for n in (9, 3))
    shape = shapely.normalize(hull.difference(hole).union(shapely.box(0, 5, 2, 7)))
    rings = [*map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(shape)))]
    row, column = np.indices((7, 9))
    exact = shapely.area(shapely.intersection(shapely.box(column, row, column + 1, row + 1), shape))
    np.testing.assert_allclose(coverage(rings, 7, 9), exact, atol=1e-8)
