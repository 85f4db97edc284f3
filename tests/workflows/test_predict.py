import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.tasks import Checkpoint
from lightning_bio.workflows.predict import predict


@pytest.fixture
def predicted(bio, trained):
    def run(path, *options):
        bio("predict", "--ckpt_path", trained, "--data.path", path, "--out", "out.csv", *options)
        return pd.read_csv("out.csv", dtype={"id": str}).set_index("id")

    return run


@pytest.fixture
def one(trial):
    return trial / "clouds/P001_2020-03-21.laz"


def test_a_manifest_a_folder_and_one_cloud_agree_with_fit(predicted, trained, trial, one):
    everything = predicted(trial / "plots.csv")
    assert everything.index.tolist() == pd.read_csv(trial / "plots.csv")["id"].tolist()
    from_fit = pd.read_csv(trained / "predictions.csv").set_index("id")
    for some in (predicted(trial / "clouds"), predicted(one), from_fit):
        np.testing.assert_allclose(some["prediction"], everything["prediction"][some.index], 1e-5)


def test_moving_mirroring_or_shuffling_a_plot_changes_nothing(predicted, one):
    cloud = read_cloud(one)
    Path("same").mkdir()
    write_las(Path("same/a.laz"), cloud)
    write_las(Path("same/b.laz"), replace(cloud, xyz=cloud.xyz - [749_000.5, 6_000_000.25, 0]))
    write_las(Path("same/c.laz"), replace(cloud, xyz=cloud.xyz * [-1, 1, 1]))
    write_las(Path("same/d.laz"), cloud.select(np.random.default_rng(0).permutation(len(cloud))))
    values = predicted("same")["prediction"]
    np.testing.assert_allclose(values, values.iloc[0], rtol=1e-4)


@pytest.mark.parametrize("backend", ["gather", "spconv"])
def test_a_checkpoint_moves_between_back_ends(backend, predicted, one):
    if backend == "spconv":
        pytest.importorskip("spconv")
    other = predicted(one, "--model.backend", backend)["prediction"]
    np.testing.assert_allclose(other, predicted(one)["prediction"], rtol=1e-4)


def test_a_plot_unlike_the_training_plots_is_flagged(predicted, one):
    cloud = read_cloud(one)
    Path("mixed").mkdir()
    shutil.copy(one, "mixed/a.laz")
    write_las(Path("mixed/b.laz"), cloud.select(np.arange(0, len(cloud), 30)))
    assert predicted("mixed")["outside_training"].tolist() == [False, True]


def test_another_bit_depth_is_refused(refused, trained, one):
    cloud = read_cloud(one)
    deeper = {"intensity": cloud.attributes["intensity"] * 256}
    write_las(Path("deep.laz"), replace(cloud, attributes=deeper))
    options = ["--data.path", "deep.laz", "--out", "out.csv"]
    assert "bit depth" in refused("predict", "--ckpt_path", trained, *options)


def test_an_input_is_never_overwritten(refused, trained, trial):
    copy = shutil.copytree(trial, Path("copy"))
    options = ["--data.path", copy, "--out", copy / "plots.csv"]
    assert "one of the inputs" in refused("predict", "--ckpt_path", trained, *options)
    assert (copy / "plots.csv").read_text() == (trial / "plots.csv").read_text()


def test_from_python(predicted, trained, one):
    checkpoint = Checkpoint.read(trained)
    table = predict(checkpoint.model(), checkpoint.data(path=one))
    np.testing.assert_allclose(table["prediction"], predicted(one)["prediction"])


def test_a_checkpoint_does_not_remember_its_back_end(bio, tiny):
    bio("fit", *tiny, "--model.backend", "gather", "--trainer.max_steps", 1, "--run_dir", "run")
    assert Checkpoint.read("run").model().backend == "auto"


def test_edited_predictions_are_never_overwritten(predicted, refused, trained, one):
    predicted(one).assign(checked_by="me").to_csv("out.csv")
    options = ["--data.path", one, "--out", "out.csv"]
    assert "has been edited" in refused("predict", "--ckpt_path", trained, *options)
    assert "checked_by" in Path("out.csv").read_text()


def test_the_scores_of_an_earlier_checkpoint_do_not_pass_for_a_later(bio, refused, tiny, trained):
    bio("fit", *tiny, "--run_dir", "run")
    bio("test", "--ckpt_path", "run", "--run_dir", "test")
    shutil.copy(trained / "checkpoints/best.ckpt", "run/checkpoints")
    assert "checkpoint" in refused("test", "--ckpt_path", "run", "--run_dir", "test")
