import numpy as np
import pytest
from sklearn.gaussian_process.kernels import DotProduct, Matern
from sklearn.kernel_ridge import KernelRidge

from lightning_bio.regressors import gaussian_process
from lightning_bio.regressors.ensemble import Ensemble
from lightning_bio.regressors.gaussian_process import GaussianProcess, best_noise
from lightning_bio.regressors.subsets import average_subsets

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 10, (400, 6))
Z = (X - X.mean(0)) / X.std(0)
NOISE = RNG.normal(size=400)


def test_the_process_matches_scikit_learn():
    z, y = Z[:100], (np.sin(Z[:, 0]) + 0.1 * NOISE)[:100]
    process = GaussianProcess.fit(z, y, np.ones(6))
    matern, linear = Matern(process.length, nu=1.5), DotProduct(0)

    def kernel(rows):
        rows, centres = rows / 6**0.5, z / 6**0.5
        return matern(rows, centres) + process.linear * linear(rows, centres) + 1

    noise = best_noise(kernel(z), y - y.mean())[1]
    theirs = KernelRidge(noise, kernel="precomputed").fit(kernel(z), y - y.mean())
    np.testing.assert_allclose(
        process(Z[100:]), theirs.predict(kernel(Z[100:])) + y.mean(), atol=1e-4
    )


def test_few_centres_still_use_all_rows(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_MAX_CENTRES", 30)
    process = GaussianProcess.fit(Z, Z[:, 0] + NOISE, np.ones(6))
    assert len(process.centres) == 30
    assert np.std(process(Z) - Z[:, 0]) < 0.25


def test_subsets_find_the_columns_that_matter():
    model = average_subsets(Z, 2 * Z[:, 1] - Z[:, 4] + 0.1 * NOISE, always=np.zeros(6, bool))
    np.testing.assert_allclose(model.slopes, [0, 2, 0, 0, -1, 0], atol=0.03)


@pytest.mark.parametrize("shift", [0, -150])
@pytest.mark.parametrize("columns", [2, 6])
def test_the_ensemble_learns_an_allometric_law_without_bias(shift, columns):
    truth = 3 * X[:, 0] ** 1.5 * X[:, 1] + shift
    model = Ensemble.fit(X[:200, :columns], (truth + 2 * np.sqrt(X[:, 0]) * np.abs(NOISE))[:200])
    errors = model(X[200:, :columns]) - truth[200:]
    assert errors.std() < 0.15 * truth.std()
    assert abs(errors.mean()) < 0.05 * truth.std()
