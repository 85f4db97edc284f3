import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from lightning_bio.evaluation.domain import Domain
from lightning_bio.evaluation.intervals import Interval
from lightning_bio.regressors.linear import ridge


@pytest.mark.parametrize("plots", [6, 25, 200])
def test_intervals_cover_nine_plots_in_ten(plots):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        predicted = rng.uniform(50, 500, plots + 50)
        measured = predicted + 2 * np.sqrt(predicted) * rng.normal(size=plots + 50)
        lower, upper = Interval.calibrate(
            predicted[50:], measured[50:], np.arange(len(measured) - 50), True
        ).around(predicted[:50])
        covered.append((lower <= measured[:50]) & (measured[:50] <= upper))
    assert 0.88 < np.mean(covered) < 0.94


@pytest.mark.parametrize(("plots", "columns"), [(200, 5), (40, 60)])
def test_unusual_plots_are_flagged_and_ordinary_ones_seldom(plots, columns):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, columns))
    x = rng.normal(size=(plots + 500, 3)) @ mixing + 0.3 * rng.normal(size=(plots + 500, columns))
    domain = Domain.of(x[:plots])
    assert domain.excludes(x[plots:]).mean() < 0.03
    assert domain.excludes(x[plots:] + 6 * x.std(axis=0)).all()


def test_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 8))
    y = x[:, 0] + rng.normal(size=30)
    z = (x - x.mean(0)) / x.std(0, ddof=1)
    theirs = RidgeCV(np.logspace(-3, 4, 29)).fit(z, y)
    model, errors = ridge(x, y)
    np.testing.assert_allclose(model(x), theirs.predict(z))
    left_out = cross_val_predict(RidgeCV([theirs.alpha_]), z, y, cv=LeaveOneOut())
    np.testing.assert_allclose(errors, y - left_out)


def test_a_plot_lower_than_all_is_flagged_among_many_correlated_metrics():
    rng = np.random.default_rng(0)
    heights = rng.uniform(15, 35, (80, 1)) * np.linspace(0.5, 1, 24)
    x = np.hstack([heights, rng.normal(size=(80, 24))])
    low = np.append(10 * np.linspace(0.5, 1, 24), np.zeros(24))
    assert Domain.of(x).excludes(np.array([low, x.mean(axis=0)])).tolist() == [True, False]
