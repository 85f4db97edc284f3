"""M5 and the autoencoder against Weka's own outputs, and against their definitions."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_bio.regressors.autoencoder import Autoencoder, Penalties, objective
from lightning_bio.regressors.m5 import m5_regression
from lightning_bio.regressors.scaling import Scaler

TABLES = [
    *("grisons_67x4", "grisons_edge_67x5", "moscow_165x26"),
    *("quatre_39x48", "quatre_54x48", "quatre_96x48", "quatre_96x65"),
]
RNG = np.random.default_rng(0)
METRICS = RNG.normal(size=(60, 2)) @ RNG.normal(size=(2, 10)) + 0.1 * RNG.normal(size=(60, 10))


def weka(reference, name, kind):
    values = pd.read_csv(reference / f"weka/{name}.csv").to_numpy(float)
    return (
        values[:, :-1],
        values[:, -1],
        json.loads((reference / f"weka/{name}.{kind}.json").read_text()),
    )


def wekas_objective(network, x):
    return (
        np.square(network.reconstruct(x) - x).sum() / 2 + 0.01 * np.square(network.weights).sum()
    ) / len(x)


@pytest.mark.parametrize("name", TABLES)
def test_m5_selects_wekas_columns_in_every_fit_and_fold(name, reference):
    x, y, expected = weka(reference, name, "expected")
    known = ~np.isnan(y)
    model = m5_regression(x[known], y[known])
    assert np.array(expected["features"])[model.slopes != 0].tolist() == expected["selected"]
    np.testing.assert_allclose(model(x), expected["fitted"], atol=1e-6, rtol=0)
    for repeat in expected["cv_5x5"]:
        for fold, selected in enumerate(repeat["selected_index_per_fold"]):
            held = np.array(repeat["fold_of_row"]) == fold
            model = m5_regression(x[known & ~held], y[known & ~held])
            assert np.flatnonzero(model.slopes).tolist() == selected
            wanted = np.array(repeat["predicted"], float)[held & known]
            np.testing.assert_allclose(model(x[held & known]), wanted, atol=1e-6, rtol=0)


def test_m5_recovers_a_sparse_equation_and_leaves_residual_freedom():
    x = np.random.default_rng(1).normal(size=(200, 60))
    y = 5 + 3 * x[:, 0] - 2 * x[:, 1] + 0.01 * x[:, 59]
    model = m5_regression(x[:, :8], y)
    np.testing.assert_allclose([model.intercept, *model.slopes[:3]], [5, 3, -2, 0], atol=0.01)
    assert np.count_nonzero(m5_regression(x[:12], y[:12]).slopes) <= 10


@pytest.mark.parametrize(
    ("name", "optimiser"),
    [("grisons_67x4", "bfgs"), ("quatre_39x48", "bfgs"), ("quatre_39x48", "cgd")],
)
def test_the_autoencoder_gives_wekas_code_and_reaches_its_objective(name, optimiser, reference):
    x, _, expected = weka(reference, name, f"autoencoder_{optimiser}")
    x = Scaler.standardising(x)(x)
    biases = (np.array(expected[f"{layer}_bias"]) for layer in ("hidden", "output"))
    theirs = Autoencoder(np.array(expected["W_hidden_by_input"]).T, *biases)
    np.testing.assert_allclose(theirs.encode(x), expected["hidden_code"], atol=1e-4)
    reached = expected["objective_recomputed_in_numpy"]
    assert wekas_objective(theirs, x) == pytest.approx(reached, rel=1e-3)
    ours = [
        wekas_objective(Autoencoder.fit(x, x.shape[1] + 1, Penalties(), s), x) for s in range(5)
    ]
    # Minima differ by a few percent with the start; the paper's default optimiser found a deep one.
    assert (min(ours) if optimiser == "bfgs" else max(ours)) < 1.02 * reached


def test_the_gradient_matches_autograd():
    targets = METRICS - METRICS.mean(0)
    inputs = targets + 0.1
    parameters = torch.tensor(np.random.default_rng(2).normal(0, 0.3, (11, 7)), requires_grad=True)
    weights, code = (
        parameters[:-1],
        (torch.tensor(inputs) @ parameters[:-1] + parameters[-1]).sigmoid(),
    )
    errors = code @ weights.T - torch.tensor(targets)
    active = [torch.distributions.Bernoulli(p) for p in (torch.tensor(0.1).double(), code.mean(0))]
    loss = (errors - errors.mean(0)).square().sum() / 2 + 0.01 * weights.square().sum()
    loss = loss + 0.5 * 60 * torch.distributions.kl_divergence(*active).sum()
    value, gradient = objective(inputs, targets, 60, Penalties(sparsity=0.5))(
        parameters.detach().numpy()
    )
    assert value == pytest.approx(loss.item())
    np.testing.assert_allclose(gradient, torch.autograd.grad(loss, parameters)[0], atol=1e-4)


def test_inputs_need_not_be_centred():
    network = Autoencoder.fit(METRICS + 100, 11, Penalties(), 0)
    assert np.abs(network.reconstruct(METRICS + 100) - METRICS - 100).mean() < 0.1


def test_the_denoising_variant_denoises_and_the_sparse_one_is_sparse():
    plain, denoising, sparse = (
        Autoencoder.fit(METRICS, 11, penalties, 0)
        for penalties in (Penalties(), Penalties(noise=0.5), Penalties(sparsity=20))
    )
    noisy = METRICS + 0.5 * METRICS.std(0) * np.random.default_rng(3).normal(size=METRICS.shape)
    errors = [
        np.square(network.reconstruct(noisy) - METRICS).mean() for network in (plain, denoising)
    ]
    assert errors[1] < 0.9 * errors[0]
    assert sparse.encode(METRICS).mean() == pytest.approx(0.1, abs=0.02)


def test_a_very_wide_table_keeps_the_columns_that_solving_for_each_would(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 200)) + 0.3 * rng.normal(size=(30, 200))
    y = x[:, 0] + rng.normal(size=30)
    quick = m5_regression(x, y).slopes
    monkeypatch.setattr("lightning_bio.regressors.m5._NARROW", 1000)
    np.testing.assert_allclose(quick, m5_regression(x, y).slopes)
