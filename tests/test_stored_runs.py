"""What release 0.1.0 stored must open in every later release, and give what it gave then."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lightning_bio as lb
from lightning_bio.io.clouds import read_cloud
from lightning_bio.tasks import BioNetTask

STORED = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", ["table", "mlr", "galicia", "bionet", "forest"])
def test_a_stored_run_gives_its_stored_predictions(bio, name):
    (plots,) = (STORED / name).glob("input*")
    bio("predict", "--ckpt_path", STORED / name / "run", "--data.path", plots, "--out", "now.csv")
    then = pd.read_csv(STORED / name / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), then, rtol=1e-4)


def test_a_stored_field_gives_its_stored_surface(bio):
    bio("extract", "--ckpt_path", STORED / "neff/run", "--resolution", 48, "--out", "now.ply")
    now, then = read_cloud(Path("now.ply")), read_cloud(STORED / "neff/surface.ply")
    np.testing.assert_allclose(now.xyz, then.xyz, atol=1e-4)
    np.testing.assert_allclose(now.attributes["feature_3"], then.attributes["feature_3"], atol=1e-3)
    assert now.feature_space == then.feature_space


def test_stored_runs_can_be_compared(bio, capsys):
    bio("compare", STORED / "table/run", STORED / "mlr/run", STORED / "galicia/run")
    assert "144.6" in capsys.readouterr().out  # the RMSE that the first one stored


def test_a_stored_checkpoint_loads_in_lightning_and_is_saved_anew():
    task = BioNetTask.load_from_checkpoint(
        STORED / "forest/run/checkpoints/best.ckpt", weights_only=True
    )
    model = lb.load(task.fitted_model.save("forest.safetensors"))
    then = pd.read_csv(STORED / "forest/predictions.csv")
    np.testing.assert_allclose(model.predict(STORED / "forest/input")["upper"], then["upper"], 1e-4)


def test_a_stored_model_is_scored_beside_its_baseline_on_plots_that_it_never_saw(bio):
    plots = pd.read_csv(STORED / "table/input.csv")
    later = plots.assign(FileTitle=list("abcd"), id=list("abcd"), group=list("abcd"))
    later.assign(**{"Elev mode": later["Elev mode"] + 0.01}).to_csv("later.csv", index=False)
    bio(
        "test", "--ckpt_path", STORED / "table/run", "--data.path", "later.csv", "--run_dir", "test"
    )
    stored = torch.load(STORED / "table/run/checkpoints/best.ckpt", weights_only=True)
    line = stored["state_dict"]["_extra_state"]["training"]["baseline"]
    volume = later["Elev mean"] * later["Percentage first returns above 2.00"]
    expected = np.c_[later["Elev P95"], volume] @ line["slopes"].numpy() + line["intercept"]
    np.testing.assert_allclose(pd.read_csv("test/predictions.csv")["baseline"], expected)
