import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

import lightning_bio as lb
from lightning_bio.runs.directory import Run

QUIET = ["--wandb.mode", "disabled"]


@pytest.fixture
def manifest(trial):
    table = pd.read_csv(trial / "plots.csv")
    return table.assign(path=f"{trial}/" + table["path"])


@pytest.fixture
def mixed(inventory):
    """Oak carries 80 more than pine of the same height and cover, and each year adds 2."""
    rng = np.random.default_rng(1)
    frame = inventory.assign(species=rng.choice(["oak", "pine"], 60), age=rng.integers(20, 60, 60))
    return frame.assign(Wabg=frame["Wabg"] + 80 * (frame["species"] == "oak") + 2 * frame["age"])


@pytest.mark.parametrize("config", ["mlr.yaml", "table.yaml"])
def test_each_of_several_targets_is_fitted_as_on_its_own_rows(config, inventory):
    frame = inventory.assign(Wst=(inventory["Elev P95"] ** 1.5).mask(inventory.index % 4 == 0))
    both = lb.fit(config, lb.read_plots(frame, target=["Wabg", "Wst"])).predict(frame)
    assert both["variable"].tolist() == ["Wabg", "Wst"] * 60
    for target in ("Wabg", "Wst"):
        alone = lb.fit(config, lb.read_plots(frame, target=target)).predict(frame)
        together = both[both["variable"] == target]
        np.testing.assert_allclose(
            together[["prediction", "upper"]], alone[["prediction", "upper"]]
        )


def test_a_network_learns_several_targets_with_gaps_and_counts_them(bio, tiny, manifest, capsys):
    manifest["deficit"] = (900 - manifest["biomass"]).mask(manifest.index % 5 == 1)
    manifest.loc[[0, 20], ["biomass", "deficit"]] = np.nan
    manifest.to_csv("m.csv", index=False)
    options = ["--data.path", "m.csv", "--data.target", "[biomass, deficit]"]
    steps = ["--trainer.max_steps", 150, "--trainer.val_check_interval", 50]
    bio("fit", *tiny, *options, *steps, "--run_dir", "run")
    scores, table = (
        Run(Path("run")).scores,
        pd.read_csv("run/predictions.csv").dropna(subset="target"),
    )
    for target, rows in table.groupby("variable"):
        errors = rows["prediction"] - rows["target"]
        assert scores["variables"][target]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert scores["variables"][target]["r2"] > 0.5
        assert f"<h2>{target}</h2>" in Path("run/report.html").read_text()
    said = capsys.readouterr().err
    assert "Left out 2 of 45 rows" in said
    assert "deficit is missing in 9 rows" in said
    assert re.search(r"\d+ scans of 10 plots to train on", said)
    bio("test", "--ckpt_path", "run", "--run_dir", "test")
    assert (
        Run(Path("test")).scores["variables"]["deficit"]["n"] == scores["variables"]["deficit"]["n"]
    )


def test_runs_are_compared_on_each_target_that_they_share(bio, tiny, manifest):
    manifest.eval("half = biomass / 2").to_csv("m.csv", index=False)
    options = ["--data.path", "m.csv", "--n_folds", 2, "--repeats", 1, *QUIET]
    bio("crossval", *tiny, *options, "--data.target", "[biomass, half]", "--run_dir", "network")
    table = ["--config", "table.yaml", "--data.min_height", 0.1, "--data.target", "half"]
    bio("crossval", *table, *options, "--run_dir", "table")
    (section,) = lb.compare(["network", "table"]).sections
    network, alone = Run(Path("network")).scores["variables"]["half"], Run(Path("table")).scores
    assert section.table["RMSE"].tolist() == [network["rmse"], alone["rmse"]]
    assert section.table["MAE gain"][1] == f"{1 - alone['mae'] / network['mae']:+.1%}"
    assert network["baseline"]["rmse"] == pytest.approx(alone["baseline"]["rmse"])


def test_a_map_has_bands_and_stand_rows_for_each_target(forest, forest_plots):
    frame = pd.read_csv(forest_plots / "plots.csv").eval("carbon = 0.47 * biomass")
    frame["path"] = f"{forest_plots}/" + frame["path"]
    model = lb.fit("table.yaml", lb.read_plots(frame, target=["biomass", "carbon"]))
    lb.map_survey(forest / "tiles", model, "map.tif", stands=forest / "stands.geojson")
    with rasterio.open("map.tif") as raster:
        bands = dict(zip(raster.descriptions, raster.read(), strict=True))
    np.testing.assert_allclose(bands["carbon upper"], 0.47 * bands["biomass upper"], rtol=1e-3)
    means = pd.read_csv("map_stands.csv").pivot(index="id", columns="variable", values="mean")
    np.testing.assert_allclose(means["carbon"], 0.47 * means["biomass"], rtol=1e-3)


@pytest.mark.parametrize("config", ["mlr.yaml", "galicia.yaml", "table.yaml"])
def test_covariates_give_their_true_effects_and_a_new_category_is_flagged(config, mixed):
    model = lb.fit(config, lb.read_plots(mixed, target="Wabg", covariates=["species", "age"]))
    model = lb.load(model.save("model"))
    oak, pine, older, larch = (
        model.predict(mixed.assign(**change))
        for change in (
            {"species": "Oak"},
            {"species": "pine"},
            {"species": "pine", "age": mixed["age"] + 5},
            {"species": "larch"},
        )
    )
    assert (oak["prediction"] - pine["prediction"]).mean() == pytest.approx(80, abs=15)
    assert (older["prediction"] - pine["prediction"]).mean() == pytest.approx(10, abs=4)
    assert larch["outside_training"].all()
    assert pine["outside_training"].mean() < 0.1
    assert pine["prediction"].mean() < larch["prediction"].mean() < oak["prediction"].mean()
    with pytest.raises(lb.BioError, match="no column 'age'"):
        model.predict(mixed.drop(columns="age"))


def test_a_network_learns_from_a_covariate(bio, refused, tiny, manifest, forest):
    manifest["variety"] = manifest["plot"].str[1:].astype(int) % 2
    manifest["biomass"] += 1500 * manifest["variety"]
    manifest.to_csv("m.csv", index=False)
    options = [
        "--data.path",
        "m.csv",
        "--data.covariates",
        "[variety]",
        "--data.categorical",
        "variety",
    ]
    steps = ["--trainer.max_steps", 120, "--trainer.val_check_interval", 40]
    bio("fit", *tiny, *options, *steps, "--run_dir", "run")
    model = lb.load("run")
    one, other = (model.predict(manifest.assign(variety=code))["prediction"] for code in (0, 1))
    assert (other - one).mean() == pytest.approx(1500, rel=0.25)
    assert model.predict(manifest.assign(variety=2))["outside_training"].all()
    assert "variety" in refused("map", forest / "tiles", "--ckpt_path", "run", "--out", "m.tif")


def test_the_equation_has_the_covariates_in_their_own_units(bio, mixed):
    mixed.to_csv("plots.csv", index=False)
    options = ["--data.path", "plots.csv", "--data.covariates", "[species, age]", *QUIET]
    bio("fit", "--config", "mlr.yaml", *options, "--run_dir", "run")
    slope = re.search(r"\+ (\S+) \* age", Path("run/report.html").read_text())[1]
    assert float(slope) == pytest.approx(2, abs=0.5)


def test_a_slip_in_a_numeric_covariate_does_not_make_it_a_category(mixed):
    frame = mixed.astype({"age": object})
    frame.loc[3, "age"] = "4o"
    with pytest.raises(lb.BioError, match=r"row 3: age '4o'.*`categorical`"):
        lb.read_plots(frame, target="Wabg", covariates="age")
    with pytest.raises(lb.BioError, match="at most once"):
        lb.read_plots(mixed, target="Wabg", covariates="wabg")


def test_a_category_is_one_however_it_is_spelt(inventory):
    spellings = ["Picea abies", "picea\xa0 abies", "3", "03", "3.0"] * 12
    plots = lb.read_plots(
        inventory.assign(kind=spellings), "Wabg", covariates="kind", categorical="kind"
    )
    assert set(plots.covariates["kind"]) == {"picea abies", "3"}


def test_an_empty_covariate_is_refused(inventory):
    plots = lb.read_plots(inventory.assign(age=np.nan), "Wabg", covariates="age")
    with pytest.raises(lb.BioError, match="age is missing in every"):
        lb.fit("mlr.yaml", plots)
