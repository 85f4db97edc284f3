import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.pulses import thin_pulses
from lightning_bio.lidar.metric_names import PERCENTILES, is_metric, metric_names
from lightning_bio.lidar.metrics import cell_metrics


def by_definition(x):
    n = len(x)
    if n < 4:
        return [np.nan] * 23
    s = x.std(ddof=1)
    fullest = np.bincount(((x - x.min()) / np.ptp(x) * 63).astype(int)).argmax()
    shape = [stats.moment(x, k) * n / ((n - 1) * s**k) for k in (3, 4)]
    spread = [s, s**2, stats.iqr(x), *shape, np.abs(x - x.mean()).mean()]
    centre = [x.min(), x.max(), x.mean(), x.min() + fullest / 63 * np.ptp(x)]
    return [*centre, *spread, *np.percentile(x, PERCENTILES)]


@given(
    seed=st.integers(0, 999), points=st.integers(0, 300), min_height=st.sampled_from([None, 2.0])
)
def test_each_cell_matches_the_definitions(seed, points, min_height):
    rng = np.random.default_rng(seed)
    z = rng.normal(5, 6, points).round(2).astype(np.float32).astype(float)
    intensity, number, cell = rng.integers([[0], [1], [0]], [[65535], [4], [4]], (3, points))
    cloud = Cloud(np.c_[z, z, z], {"intensity": intensity, "return_number": number})
    for index, row in enumerate(cell_metrics(cloud, cell, 5, min_height)):
        kept = (cell == index) & (z > (min_height or -np.inf))
        first = z[(cell == index) & (number == 1)]
        cover = 100 * np.mean(first > 2) if len(first) else np.nan
        expected = [*by_definition(z[kept]), *by_definition(intensity[kept]), cover, kept.sum()]
        np.testing.assert_allclose(row, expected, rtol=1e-9, atol=1e-9)


def test_our_metrics_are_recognised_and_field_measurements_are_not():
    assert len(set(metric_names())) == 48
    assert all(map(is_metric, [*metric_names(), "Elev.P95", "zq95", "Canopy relief ratio"]))
    assert not any(map(is_metric, ["Hm", "H_d", "hmean", "H100", "G", "Wabg", "Elevation", "x"]))


@pytest.mark.parametrize("timed", [True, False])
def test_thinning_keeps_whole_pulses_at_the_density(timed):
    rng = np.random.default_rng(0)
    returns = rng.integers(1, 4, 4000)
    pulse = np.repeat(np.arange(4000), returns)
    number = np.concatenate([np.arange(1, n + 1) for n in returns])
    attributes = {"return_number": number, "gps_time": pulse * 1e-5 * timed, "pulse": pulse}
    cloud = Cloud(rng.uniform(0, 20, (4000, 3))[pulse] + 6e6, attributes)
    kept, counts = np.unique(thin_pulses(cloud, 0.5).attributes["pulse"], return_counts=True)
    assert len(kept) == pytest.approx(200, abs=3)
    assert counts.tolist() == returns[kept].tolist()
    if not timed:
        with pytest.raises(BioError, match="GPS times"):
            thin_pulses(cloud.select(rng.permutation(len(cloud))), 0.5)
