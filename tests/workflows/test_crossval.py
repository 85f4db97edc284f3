import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_bio.runs.directory import Run


@pytest.fixture
def manifest(trial):
    table = pd.read_csv(trial / "plots.csv")
    return table.assign(
        path=f"{trial}/" + table["path"], fold=table["plot"].str[1:].astype(int) % 2
    )


def test_each_plot_is_predicted_once_a_repeat_with_its_group(bio, tiny, manifest):
    bio("crossval", *tiny, "--n_folds", 2, "--repeats", 2, "--run_dir", "run")
    table = pd.read_csv("run/predictions.csv")
    assert table["id"].tolist() == 2 * manifest["id"].tolist()
    assert table.groupby(["repeat", "plot"])["fold"].nunique().max() == 1
    assert table["fold"][:45].tolist() != table["fold"][45:].tolist()
    squared = ((table["prediction"] - table["target"]) ** 2).groupby(table["repeat"])
    assert Run(Path("run")).scores["n"] == 45
    assert Run(Path("run")).scores["rmse"] == pytest.approx(np.sqrt(squared.mean()).mean())


def test_held_out_labels_have_no_say_in_their_predictions(bio, tiny, manifest):
    manifest[["id", "fold"]].to_csv("folds.csv", index=False)
    held_out, results = manifest["fold"] == 0, []
    for run, factor in (("true", 1), ("changed", 10)):
        labels = manifest["biomass"].where(~held_out, factor * manifest["biomass"])
        manifest.assign(biomass=labels).to_csv("m.csv", index=False)
        options = ["--data.path", "m.csv", "--folds", "folds.csv", "--model.linear_share", 0.5]
        bio("crossval", *tiny, *options, "--run_dir", run)
        results.append(pd.read_csv(f"{run}/predictions.csv")[["prediction", "upper", "baseline"]])
    pd.testing.assert_frame_equal(results[0][held_out], results[1][held_out])
    assert (results[0][~held_out] != results[1][~held_out]).any(axis=None)


def test_only_missing_folds_are_trained_again(bio, tiny):
    command = ["crossval", *tiny, "--n_folds", 2, "--run_dir", "run"]
    bio(*command)
    before, kept = (
        Path("run/predictions.csv").read_text(),
        Run(Path("run/folds/repeat0-fold0")).last,
    )
    written = kept.stat().st_mtime_ns
    Path("run/scores.json").unlink()
    shutil.rmtree("run/folds/repeat0-fold1")
    bio(*command)
    assert Path("run/predictions.csv").read_text() == before
    assert kept.stat().st_mtime_ns == written


def test_folds_that_leak_or_omit_plots_are_refused(refused, tiny, manifest):
    manifest.loc[0, "fold"] = 0
    manifest[["id", "fold"]][:-1].to_csv("folds.csv", index=False)
    message = refused("crossval", *tiny, "--folds", "folds.csv")
    assert "in no fold: P015_2020-03-21" in message
    assert "flatter the scores: p001" in message
    assert not Path("runs").exists()


def test_shards_train_each_fold_once_and_the_last_merges(bio, tiny):
    command = ["crossval", *tiny, "--n_folds", 3, "--run_dir"]
    bio(*command, "whole")
    bio(*command, "run", "--shard", "1/2")
    assert [fold.name for fold in Path("run/folds").iterdir()] == ["repeat0-fold2"]
    assert not Run(Path("run")).finished
    written = Run(Path("run/folds/repeat0-fold2")).last.stat().st_mtime_ns
    bio(*command, "run", "--shard", "1/2")
    bio(*command, "run", "--shard", "2/2")
    assert Run(Path("run/folds/repeat0-fold2")).last.stat().st_mtime_ns == written
    assert Path("run/predictions.csv").read_text() == Path("whole/predictions.csv").read_text()
