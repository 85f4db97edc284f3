from pathlib import Path

import pandas as pd
import pytest

from lightning_bio.runs.directory import Run
from lightning_bio.simulation.trials import simulate


def test_fine_tuning_carries_the_weights_to_a_new_site_and_unit(bio, tiny, trained):
    site = simulate("demo", Path("site"), plots=10, dates=3, seed=5)
    table = pd.read_csv(site / "plots.csv")
    table.assign(tonnes=table["biomass"] / 100).to_csv(site / "plots.csv", index=False)
    options = [*tiny, "--data.path", site, "--data.target", "tonnes", "--trainer.max_steps", 3]
    bio("fit", *options, "--model.learning_rate", 1e-4, "--run_dir", "new")
    bio(
        "fit", *options, "--model.learning_rate", 1e-4, "--init_from", trained, "--run_dir", "tuned"
    )
    assert Run(Path("tuned")).scores["rmse"] < 0.6 * Run(Path("new")).scores["rmse"]
    assert Run(Path("tuned")).config["init_from"] == str(trained)


def test_plots_that_an_earlier_run_learnt_from_are_never_scored(bio, tiny, trained, trial, refused):
    assert "held out here" in refused("fit", *tiny, "--init_from", trained, "--data.split_seed", 3)
    assert "held out here" in refused("crossval", *tiny, "--init_from", trained)
    site = simulate("demo", Path("site"), plots=6, dates=1, seed=5)
    bio("fit", *tiny, "--data.path", site, "--init_from", trained, "--run_dir", "tuned")
    bio("test", "--ckpt_path", "tuned", "--data.path", trial, "--run_dir", "test")
    scored = set(pd.read_csv("test/predictions.csv")["id"])
    assert scored == set(pd.read_csv(trained / "predictions.csv")["id"])


@pytest.mark.parametrize("option", [("--model.widths", "[16, 32]"), ("--model.channels", "[]")])
def test_another_architecture_is_refused(option, tiny, trained, refused):
    assert option[0] in refused("fit", *tiny, *option, "--init_from", trained)


def test_validation_leaves_out_what_the_earlier_run_has_seen(bio, tiny, trained, trial):
    site = simulate("demo", Path("site").resolve(), plots=10, dates=3, seed=5)
    old, new = (pd.read_csv(folder / "plots.csv") for folder in (trial, site))
    old = old[~old["id"].isin(pd.read_csv(trained / "predictions.csv")["id"])]
    old = old.assign(path=f"{trial}/" + old["path"], split="val")
    parts = new["plot"].map({"P001": "val", "P002": "val", "P003": "test"}).fillna("train")
    new = new.assign(path=f"{site}/" + new["path"], split=parts)
    new[["id", "plot"]] += "_new"
    for name, table in {"new": new, "both": pd.concat([new, old])}.items():
        table.to_csv(f"{name}.csv", index=False)
        bio("fit", *tiny, "--data.path", f"{name}.csv", "--init_from", trained, "--run_dir", name)
    new, both = (pd.read_csv(f"{name}/predictions.csv") for name in ("new", "both"))
    pd.testing.assert_series_equal(new["upper"], both["upper"])
