"""The worked example of docs/extending.md, and what else a user's own classes can do."""

import re
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
from sklearn.linear_model import Ridge

import lightning_bio as lb
from lightning_bio.runs.directory import Run
from lightning_bio.tasks import BioNetTask, Checkpoint

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()
CODE, CONFIG = (re.search(f"```{kind}\n(.*?)```", PAGE, re.S)[1] for kind in ("python", "yaml"))
TRUST = ["--trust", "slices.Slices"]


@pytest.fixture
def fit(bio, forest_plots):
    Path("slices.py").write_text(CODE)
    Path("slices.yaml").write_text(CONFIG)
    options = ["--config", "slices.yaml", "--data.path", forest_plots, "--wandb.mode", "disabled"]
    yield lambda *more: bio("fit", *options, *more)
    sys.modules.pop("slices", None)


def encoder_weights(run):
    state = Checkpoint.read(run).contents["state_dict"]
    return {name.split("encoder.")[1]: w for name, w in state.items() if ".encoder." in name}


def test_the_example_goes_from_training_to_a_map(fit, bio, refused, forest):
    assert len(CODE.splitlines()) < 30
    fit("--run_dir", "run")
    assert Run(Path("run")).scores["model"].startswith("Slices")
    del sys.modules["slices"]
    command = ["map", forest / "tiles", "--ckpt_path", "run", "--out", "map.tif"]
    assert "slices.Slices" in refused(*command)
    assert "--trust" in refused("predict", "--ckpt_path", "run", "--out", "p.csv")
    with pytest.raises(lb.BioError, match="trust"):
        BioNetTask.load_from_checkpoint("run/checkpoints/best.ckpt", weights_only=True)
    assert "slices" not in sys.modules
    bio(*command, *TRUST, "--stands", forest / "stands.geojson")
    stands = pd.read_csv("map_stands.csv")[:-1]
    assert np.corrcoef(stands["mean"], stands["true_biomass"])[0, 1] > 0.9
    with rasterio.open("map.tif") as raster:
        assert raster.descriptions[0] == "prediction"
    bio("predict", "--ckpt_path", "run", *TRUST, "--out", "trusted.csv")
    bio("predict", "--ckpt_path", "run", "--config", "slices.yaml", "--out", "named.csv")
    assert Path("trusted.csv").read_text() == Path("named.csv").read_text()


def test_it_resumes_as_if_unbroken(fit, monkeypatch):
    fit("--trainer.max_steps", 12, "--run_dir", "whole")

    def interrupt(self, *_):
        if self.global_step == 5:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(BioNetTask, "on_train_batch_end", interrupt)
        with pytest.raises(SystemExit):
            fit("--trainer.max_steps", 12, "--run_dir", "run")
    fit("--trainer.max_steps", 12, "--run_dir", "run")
    assert Path("run/predictions.csv").read_text() == Path("whole/predictions.csv").read_text()


def test_it_loads_weights_is_frozen_and_fine_tunes(fit):
    short = ["--trainer.max_steps", 5]
    fit(*short, "--run_dir", "first")
    torch.save(learnt := encoder_weights("first"), "encoder.pt")
    frozen = [*short, "--model.freeze_encoder", "true"]
    fit(*frozen, "--model.encoder_weights", "encoder.pt", "--run_dir", "loaded")
    fit(*frozen, "--init_from", "first", "--run_dir", "frozen")
    fit(*short, "--init_from", "first", "--run_dir", "tuned")
    torch.testing.assert_close(encoder_weights("loaded"), learnt, rtol=0, atol=0)
    torch.testing.assert_close(encoder_weights("frozen"), learnt, rtol=0, atol=0)
    assert not torch.equal(encoder_weights("tuned")["network.0.weight"], learnt["network.0.weight"])
    Path("encoder.pt").unlink()
    assert lb.load("loaded", trust="slices.Slices").targets == ["biomass"]


class Forgetful(torch.nn.Module):
    def __init__(self, power=1):
        super().__init__()
        self._exponent = int(power)

    def forward(self, points):
        return torch.stack(
            [z.mean() ** self._exponent for z in points.xyz[2].split(points.counts)]
        )[:, None]


class Converting(Forgetful):
    def __init__(self, power=1):
        super().__init__(power / 2)
        self.power = power / 2


@pytest.mark.parametrize("kind", [Forgetful, Converting])
def test_an_object_whose_arguments_are_unknown_is_not_rebuilt_with_others(kind, trial):
    task = BioNetTask(extent=(2.56, 2.56, 1.6), encoder=kind(power=2), hidden=(4,))
    model = lb.fit(task, trial, trainer={"max_steps": 2})
    model.save("model")
    with pytest.raises(lb.BioError, match="arguments are not known"):
        lb.load("model", trust=task.hparams["encoder"]["class_path"])
    loaded = lb.load("model", encoder=kind(power=2))
    pd.testing.assert_frame_equal(loaded.predict(trial), model.predict(trial))


@pytest.mark.parametrize(
    "options",
    [
        ["--config", "pointnet.yaml", "--model.encoder.points", 64],
        ["--config", "dgcnn.yaml", "--model.encoder.points", 64],
        ["--model.layers", 0],
    ],
)
def test_the_baseline_encoders_learn_and_need_no_trust(options, bio, tiny):
    steps = ["--trainer.max_steps", 120, "--trainer.val_check_interval", 40]
    bio("fit", *tiny, *options, *steps, "--run_dir", "run")
    bio("test", "--ckpt_path", "run", "--run_dir", "test")
    assert Run(Path("run")).scores["r2"] > 0.5
    assert Run(Path("test")).scores["rmse"] == pytest.approx(Run(Path("run")).scores["rmse"])


def test_a_scikit_learn_regressor_gets_the_same_folds_and_is_saved_without_a_pickle(inventory):
    plots = lb.read_plots(inventory, target="Wabg")
    ours, theirs = (lb.crossval(config, plots, repeats=1) for config in ("mlr.yaml", Ridge(3.0)))
    assert ours.scores["fingerprint"] == theirs.scores["fingerprint"]
    held = (theirs.predictions["fold"] == 0).to_numpy()
    x = inventory.iloc[:, 3:-1]
    z = (x - x[~held].mean()) / x[~held].std()
    expected = Ridge(3.0).fit(z[~held], inventory["Wabg"][~held]).predict(z[held])
    np.testing.assert_allclose(theirs.predictions["prediction"][held], expected)

    small = {
        "class_path": "sklearn.ensemble.RandomForestRegressor",
        "init_args": {"n_estimators": 9},
    }
    model = lb.fit("random_forest.yaml", plots, model={"estimator": small})
    loaded = lb.load(model.save("forest.safetensors"))
    pd.testing.assert_frame_equal(loaded.predict(inventory), model.predict(inventory))
