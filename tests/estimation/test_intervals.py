import runpy
from pathlib import Path

import numpy as np
import pytest

from lightning_bio.estimation.design import Design
from lightning_bio.estimation.inventory import Sample, estimate_areas
from lightning_bio.estimation.nested import Parts

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/totals.py")


@pytest.mark.parametrize("design", ["random", "four a stand"])
def test_intervals_hold_the_truth_of_simulated_inventories(design):
    options = {"shared": 0.3, "plots": 100, "learn": BENCHMARK["ridge_regression"]}
    held = BENCHMARK["coverage"](25, design=design, **options)
    assert held[["stands with plots", "stands without"]].between(0.92, 0.98).all()
    assert held["whole area"] > 0.8  # of only 25 intervals


def test_a_stratified_cluster_sample_has_the_mean_and_variance_of_its_repeats():
    rng = np.random.default_rng(0)
    sizes, drawn = np.array([4000, 1000]), [10, 20]
    strata = [
        mean + rng.normal(0, 5, (n, 1)) + rng.normal(0, 3, (n, 3))
        for mean, n in zip([20, 60], sizes, strict=True)
    ]
    stratum = np.repeat([0, 1], np.multiply(drawn, 3))
    clusters = np.hstack([np.repeat(np.arange(count), 3) for count in drawn])
    design, found = Design.of(90, (sizes / drawn)[stratum], clusters, stratum), []
    for _ in range(1000):
        values = np.vstack([rng.choice(s, n) for s, n in zip(strata, drawn, strict=True)]).ravel()
        found.append(design.mean(values, np.arange(90)))
    means, variances, margins = np.transpose(found)
    truth = np.vstack(strata).mean()
    assert means.mean() == pytest.approx(truth, abs=0.15)
    assert variances.mean() == pytest.approx(means.var(), rel=0.1)
    assert 0.92 < np.mean(np.abs(means - truth) < margins) < 0.98


def test_plots_in_mature_stands_put_no_biomass_on_a_clear_cut():
    rng, stands = np.random.default_rng(0), np.repeat(np.arange(8), 4)
    predicted = rng.uniform(150, 300, 32)
    measured = 110 + predicted / 2 + rng.normal(0, 10, 32)
    means = np.array([*predicted.reshape(8, 4).mean(axis=1), 15, 0])  # then a thicket, a clear-cut
    parts = Parts(np.arange(10), np.arange(10), np.ones(10), np.full(10, 50.0), means[:, None], 10)
    inside = [np.flatnonzero(stands == stand) for stand in range(10)]
    table = estimate_areas(parts, Sample(measured, predicted[:, None], stands, inside))
    assert table["mean"][:8].tolist() == pytest.approx(110 + means[:8] / 2, abs=10)
    assert 15 <= table["mean"][8] < 30
    assert table.loc[9, ["mean", "upper"]].tolist() == [0, 0]
