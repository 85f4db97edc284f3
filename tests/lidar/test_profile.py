import numpy as np

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.lidar.metric_names import PROFILE_NAMES
from lightning_bio.lidar.profile import profile_metrics


def test_each_cells_profile_is_numpys():
    rng = np.random.default_rng(0)
    z, number, cell = rng.uniform(-3, 35, 900), rng.integers(1, 3, 900), rng.choice([0, 1, 3], 900)
    found = profile_metrics(Cloud(np.c_[z, z, z], {"return_number": number}), cell, 4)
    assert np.isnan(found[2]).all()
    for index in (0, 1, 3):
        heights, row = z[cell == index].clip(0), dict(zip(PROFILE_NAMES, found[index], strict=True))
        top = np.percentile(heights, 95)
        expected = {
            "Profile P95": top,
            "Profile stddev": heights.std(),
            "Profile cubic mean": np.mean(heights**3) ** (1 / 3),
            "Profile percentage above 10 m": 100 * np.mean(heights > 10),
            "Profile percentage above 50% of P95": 100 * np.mean(heights > top / 2),
            "Profile first return mean": heights[number[cell == index] == 1].mean(),
        }
        np.testing.assert_allclose([row[name] for name in expected], [*expected.values()], 1e-5)
