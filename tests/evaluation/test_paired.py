import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lightning_bio.evaluation.paired import AcrossDatasets, holm, t_test


def test_the_papers_table_2(reference):
    path = reference.parent / "papers/galicia_table2.csv"
    if not path.is_file():
        pytest.skip("the paper's table is not beside the reference data")
    table = pd.read_csv(path)
    r, r_auto, rmse, rmse_auto = table.iloc[:, 3:].to_numpy().T
    by_r = AcrossDatasets.of(r, r_auto, r_auto - r)
    by_rmse = AcrossDatasets.of(rmse, rmse_auto, 1 - rmse_auto / rmse)
    assert by_r.normality == pytest.approx(0.026, abs=0.001)
    assert (by_r.wins, by_rmse.wins) == (14, 18)
    assert by_rmse.mean_gain == pytest.approx(0.1498, abs=5e-5)
    assert by_r.mean_gain == pytest.approx(0.693 - 0.587, abs=1e-3)
    assert by_r.ranks == pytest.approx((1.7, 1.3))
    assert (by_r.test, by_r.statistic) == ("Wilcoxon W+", 164)
    assert by_r.p == pytest.approx(0.026, abs=0.002)


def test_normal_gains_get_a_t_test_and_skewed_ones_wilcoxon():
    normal = stats.norm.ppf(np.linspace(0.05, 0.95, 12)) - 1
    result = AcrossDatasets.of(normal, 2 * normal, normal)
    assert (result.test, result.direction < 0) == ("t", True)
    assert result.p == pytest.approx(t_test(normal))
    result = AcrossDatasets.of(normal, normal + np.exp(3 * normal), np.exp(3 * normal))
    assert (result.test, result.statistic, result.direction > 0) == ("Wilcoxon W+", 78, True)


def test_the_correction_keeps_false_alarms_near_five_percent():
    """Two equally good predictors, compared over 5 x 5 folds of the same 50 plots."""
    rng, plain, corrected = np.random.default_rng(0), [], []
    for _ in range(400):
        gaps = np.diff(np.square(rng.normal(size=(2, 50))), axis=0)[0]
        folds = np.concatenate([rng.permutation(gaps).reshape(5, 10).mean(1) for _ in range(5)])
        plain.append(t_test(folds) < 0.05)
        corrected.append(t_test(folds, overlap=1 / 4) < 0.05)
    assert np.mean(corrected) < 0.07 < 0.25 < np.mean(plain)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])
