"""The answers of the R packages forestinventory and JoSAE, on their own data."""

import numpy as np
import pandas as pd
import pytest

import lightning_bio as lb
from lightning_bio.estimation.assisted import AreaMeans, Difference, Regression
from lightning_bio.estimation.design import Design

METRICS = ["mean", "stddev", "max", "q75"]
KNOWN_MEANS = [11.39, 8.84, 32.68, 18.03]


@pytest.fixture(scope="module")
def data(reference):
    return lambda name: pd.read_csv(reference / f"estimation/{name}.csv")


def agrees(row, mean, variance):
    return [row["mean"], row["se"] ** 2] == pytest.approx([mean, variance], rel=1e-3)


def test_grisons_with_known_means(data):
    means = pd.DataFrame([KNOWN_MEANS], columns=METRICS)
    row = lb.estimate(means, plots=data("grisons"), predictors=METRICS, target="tvol").iloc[0]
    assert agrees(row, 376.7426, 187.2787)
    assert [row["field_mean"], row["field_se"] ** 2] == pytest.approx([399.4321, 567.2001])
    assert row["equivalent_plots"] == round(67 * 567.2001 / 187.2787)


def test_grisons_in_two_phases(bio, reference):
    bio(
        *("estimate", reference / "estimation/grisons.csv", "--out", "out.csv", "--target", "tvol"),
        *("--predictors", METRICS, "--by", "smallarea", "--two_phase", "true"),
        *("--boundary_weights", "boundary_weights"),
    )
    table = pd.read_csv("out.csv", index_col="id")
    assert agrees(table.loc["all"], 383.5354, 271.5057)
    assert agrees(table.loc["A"], 393.9713, 1308.1175)
    assert table["map_mean"]["A"] == pytest.approx(421.8863)


def test_grisons_external_and_synthetic_variances(data):
    points = data("grisons")
    x, y = np.c_[np.ones(len(points)), points[METRICS]], points["tvol"].to_numpy()
    field, in_a = ~np.isnan(y), points["smallarea"].to_numpy() == "A"
    regression = Regression.fit(Design.of(67), x[field], y[field])
    predicted = np.c_[x[:, 0], x @ regression.slopes]
    external = Difference(Design.of(67), y[field], predicted[field, 1])

    def sampled(values, rows):
        means = np.average(values[rows], axis=0, weights=points["boundary_weights"][rows])
        return AreaMeans(means, np.cov(values[rows].T) / rows.sum(), rows.sum())

    found = [
        external.estimate(AreaMeans(np.ones(2), np.zeros((2, 2))), np.arange(67)).variance,
        external.estimate(sampled(predicted, x[:, 0] == 1), np.arange(67)).variance,
        external.estimate(sampled(predicted, in_a), np.flatnonzero(in_a[field])).variance,
        regression.synthetic_variance(sampled(x, in_a)),
    ]
    assert found == pytest.approx([202.5602, 279.9540, 1009.0335, 546.8651], rel=1e-3)


def test_zberg_in_clusters(data):
    terms = ["stade", "couver", "melange"]
    options = {"predictors": terms, "categorical": terms, "target": "basal", "two_phase": True}
    table = lb.estimate(data("zberg"), by="ismallold", **options).set_index("id")
    assert agrees(table.loc["1"], 23.9858, 15.6947)


def test_norwegian_eblups(data):
    domains = data("josae_domains").rename(columns={"mean.canopy.ht.bar": "mean.canopy.ht"})
    table = lb.estimate(
        domains.assign(area_m2=250 * domains["N.i"]),
        plots=data("josae_plots").assign(area_m2=250),
        predictors="mean.canopy.ht",
        target="biomass.ha",
        by="domain.ID",
        method="model-based",
    ).set_index("id")
    published = [[153.76, 12.01], [118.49, 8.34], [117.73, 13.48], [102.46, 8.91]]  # formula 2
    np.testing.assert_allclose(table.loc[["1", "5", "7", "14"], ["mean", "se"]], published, 0.002)
