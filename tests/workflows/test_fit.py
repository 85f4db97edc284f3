import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from lightning_bio.runs.directory import Run
from lightning_bio.tasks import Checkpoint


def predictions(run):
    return pd.read_csv(Path(run, "predictions.csv"), dtype={"id": str})


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_network_learns_and_its_scores_match_its_predictions(trained):
    table, scores = predictions(trained), json.loads((trained / "scores.json").read_text())
    errors = table["prediction"] - table["target"]
    assert scores["n"] == len(table) == 9
    assert scores["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert scores["r2"] > 0.6
    assert (table["lower"] < table["prediction"]).all()
    assert (table["prediction"] < table["upper"]).all()
    for date, rows in errors.groupby(table["date"]):
        assert scores["strata"][date]["mae"] == pytest.approx(rows.abs().mean())


def test_every_output_says_that_the_data_are_simulated(trained):
    assert Run(trained).scores["simulated"] is True
    assert (predictions(trained)["simulated"] == "yes").all()
    assert "simulated data" in (trained / "report.html").read_text()


def test_the_best_checkpoint_is_the_one_that_validated_best(bio, trained):
    history = pd.read_csv(trained / "history.csv").dropna(subset="val/rmse")
    assert history["step"].tolist() == [40, 80, 120, 150]
    bio("validate", "--ckpt_path", trained / "checkpoints/best.ckpt", "--run_dir", "val")
    assert Run(Path("val")).scores["rmse"] == pytest.approx(history["val/rmse"].min(), rel=1e-5)


def test_test_repeats_fits_scores_even_if_the_manifest_is_rewritten(bio, trained, trial):
    copy = shutil.copytree(trial, "copy")
    manifest = pd.read_csv(trial / "plots.csv").iloc[::-1]
    manifest.assign(id=range(45), plot=manifest["plot"].str[::-1]).to_csv(
        "copy/plots.csv", index=False
    )
    bio("test", "--ckpt_path", trained, "--data.path", copy, "--run_dir", "test")
    for name in ("n", "rmse", "r2"):
        assert Run(Path("test")).scores[name] == pytest.approx(Run(trained).scores[name], rel=1e-5)


def test_a_checkpoint_continues_in_a_new_run(bio, tiny):
    bio("fit", *tiny, "--run_dir", "first")
    last = "first/checkpoints/last.ckpt"
    bio("fit", *tiny, "--ckpt_path", last, "--trainer.max_steps", 18, "--run_dir", "longer")
    assert pd.read_csv("longer/history.csv")["step"].tolist() == [15, 18]


def test_no_run_is_overwritten_or_shared(bio, tiny, refused):
    bio("fit", *tiny, "--run_dir", "run")
    before = files("run")
    bio("fit", "--config", "run/config.yaml", "--run_dir", "run")
    assert "model.learning_rate" in refused(
        "fit", *tiny, "--model.learning_rate", 1, "--run_dir", "run"
    )
    assert "another run" in refused("test", "--ckpt_path", "run", "--run_dir", "run")
    assert "is not a run" in refused("fit", *tiny, "--run_dir", "run/checkpoints")
    with FileLock("run/.lock"):
        assert "in use" in refused("fit", *tiny, "--run_dir", "run")
    assert files("run") == before


def test_training_in_bf16_learns_and_predicts_in_full_precision(bio, tiny):
    options = ["--trainer.max_steps", 150, "--trainer.val_check_interval", 40]
    options += ["--trainer.precision", "bf16-mixed", "--trainer.gradient_clip_val", 1]
    bio("fit", *tiny, *options, "--run_dir", "run")
    bio("test", "--ckpt_path", "run", "--trainer.precision", 32, "--run_dir", "test")
    assert Run(Path("run")).scores["r2"] > 0.6
    pd.testing.assert_frame_equal(predictions("run"), predictions("test"))


@pytest.mark.parametrize("limit", ["--trainer.max_steps", "--trainer.max_epochs"])
def test_a_run_that_ends_before_its_first_validation_still_has_one(limit, bio, forest_plots):
    bio(
        "fit",
        "--config",
        "forest_bionet.yaml",
        "--data.path",
        forest_plots,
        limit,
        1,
        "--run_dir",
        "run",
    )
    assert predictions("run")["upper"].notna().all()


def test_without_validation_the_last_weights_are_kept_and_there_is_no_interval(bio, tiny):
    bio("fit", *tiny, "--data.val_fraction", 0, "--run_dir", "run")
    assert Checkpoint.read("run").contents["global_step"] == 12
    assert predictions("run")["upper"].isna().all()


def test_users_text_stays_text_in_the_report(bio, tiny, trial):
    manifest = pd.read_csv(trial / "plots.csv").rename(columns={"biomass": r"<i>$\x$"})
    manifest.assign(path=f"{trial}/" + manifest["path"], date="<b>").to_csv("m.csv", index=False)
    bio("fit", *tiny, "--data.path", "m.csv", "--data.target", r"<i>$\x$", "--run_dir", "run")
    page = Path("run/report.html").read_text()
    assert "&lt;b&gt;" in page
    assert not any(text in page for text in ("<b>", "<i>", "http://", "https://"))
