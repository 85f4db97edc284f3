import numpy as np
import pytest
from scipy.stats import multivariate_normal

from lightning_bio.regressors import forest_prior
from lightning_bio.regressors.forest_blend import ForestBlend
from lightning_bio.regressors.forest_prior import ForestPrior, Layout

LAYOUT = Layout(quantities=2, rank=3, metrics=4, crowns=0, echoes=1)
BASIS, INTENSITY = 7, 14  # the second quantity's first basis function, and the last column


def features(count, seed=0, low=0.5, high=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 1, (count, 15))
    x[:, :2] = rng.uniform(low, high, (count, 2))
    x[:, 2:10] *= 0.05
    return x


def noisy(y, seed=0):
    return y * np.random.default_rng(seed).lognormal(0, 0.03, len(y))


def test_the_evidence_and_weights_are_those_of_a_gaussian_process(monkeypatch):
    monkeypatch.setattr(forest_prior, "_NOISES", np.array([0.04]))
    rng = np.random.default_rng(0)
    columns, root, deviations = rng.normal(size=(8, 5)), rng.normal(size=8), rng.random(5)
    evidence, weights, _, _ = forest_prior._regress(columns, root, deviations)
    kernel = columns * deviations**2 @ columns.T
    normal = multivariate_normal(columns[:, 0], kernel + 0.04 * np.eye(8))
    assert evidence - 4 * np.log(2 * np.pi) == pytest.approx(normal.logpdf(root))
    mean = columns[:, 0] + kernel @ np.linalg.solve(normal.cov, root - columns[:, 0])
    assert columns @ weights == pytest.approx(mean)


def test_the_plots_choose_the_quantity_against_expectation_and_weigh_its_basis():
    def truth(x):
        return 80 * x[:, 1] * (1 + 1.5 * x[:, BASIS]) ** 2

    x, new = features(30), features(200, seed=1, low=0.6, high=1.9)
    model = ForestPrior.fit(x, noisy(truth(x)), LAYOUT, expected=[0])
    assert np.abs(model(new) / truth(new) - 1).mean() < 0.04


def test_beyond_the_plots_it_follows_the_prior_and_is_less_sure():
    x = features(20)
    model = ForestPrior.fit(x, noisy(80 * x[:, 0]), LAYOUT)
    beyond = features(3, seed=1)
    beyond[:, 0], beyond[:, 10:14] = [0, 0.1, 6], 10
    assert model(beyond) == pytest.approx([0, 8, 480], rel=0.05, abs=0.01)
    assert model.spread(beyond)[2] > 2 * model.spread(x).max()
    many = features(200)
    surer = ForestPrior.fit(many, noisy(80 * many[:, 0]), LAYOUT)
    assert surer.spread(features(50, 2)).mean() < model.spread(features(50, 2)).mean()


def test_intensity_counts_where_it_helps_and_a_plot_without_it_gets_the_other_model():
    x, new = features(60), features(100, seed=1, low=0.6, high=1.9)
    y = noisy(80 * x[:, 0] * np.exp(0.15 * x[:, INTENSITY]))
    model = ForestPrior.fit(x, y, LAYOUT)
    assert np.corrcoef(model(new) / new[:, 0], new[:, INTENSITY])[0, 1] > 0.95
    x[:, INTENSITY] = new[:, INTENSITY] = np.nan
    assert model(new) == pytest.approx(ForestPrior.fit(x, y, LAYOUT)(new), rel=0.01)


@pytest.mark.parametrize("shift", [-3, 10])
def test_a_target_that_follows_no_quantity_is_learnt_from_its_covariate(shift):
    covariate = np.random.default_rng(3).normal(size=160)
    x, y = np.column_stack([features(160), covariate]), shift + covariate
    model = ForestPrior.fit(x[:60], y[:60], LAYOUT)
    assert np.abs(model(x[60:]) - y[60:]).mean() < 0.15


@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_target_is_predicted(value):
    model = ForestPrior.fit(features(12), np.full(12, float(value)), LAYOUT)
    assert model(features(5, seed=1)) == pytest.approx(value, rel=0.01)


def test_the_blend_learns_what_the_prior_cannot_and_yields_to_it_far_from_the_plots():
    def truth(x):
        return 80 * x[:, 0] * (1 + 0.3 * np.tanh(x[:, 13]))

    x, new, young = features(200), features(200, seed=1), features(20, seed=2, low=0.1, high=0.2)
    x[:, 10], new[:, 10] = x[:, 0], new[:, 0]  # the metrics hold the prior's quantities too
    prior = ForestPrior.fit(x, y := noisy(truth(x)), Layout(2, 3, metrics=3, crowns=1, echoes=1))
    blend = ForestBlend.fit(prior, x, y)
    assert np.std(blend(new) - truth(new)) < 0.7 * np.std(prior(new) - truth(new))
    assert blend(young) == pytest.approx(prior(young), rel=0.02)
