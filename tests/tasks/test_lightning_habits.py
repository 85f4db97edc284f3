"""What users of Lightning expect of any LightningModule, each checked by its effect."""

import copy
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EMAWeightAveraging, StochasticWeightAveraging
from lightning.pytorch.tuner import Tuner

import lightning_bio as lb
from lightning_bio.data import CloudDataModule, TableDataModule, plot_loader
from lightning_bio.errors import BioError
from lightning_bio.io.clouds import read_cloud
from lightning_bio.runs.directory import Run
from lightning_bio.simulation.trials import simulate
from lightning_bio.tasks import AutoencoderMLRTask, BioNetTask, Checkpoint
from lightning_bio.training.settings import Settings, WandbOptions
from lightning_bio.workflows.crossval import crossval
from lightning_bio.workflows.fit import fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*LeafSpec")


@pytest.fixture
def model(trained):
    torch.manual_seed(0)
    return Checkpoint.read(trained).model().fresh()


@pytest.fixture
def data(trial):
    return CloudDataModule(path=trial, batch_size=10)


def plain_trainer(**options):
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    return Trainer(accelerator="cpu", **{"max_epochs": 1} | quiet | options)


def settings(**trainer):
    options = {"accelerator": "cpu", "precision": 32} | trainer
    return Settings(options, wandb=WandbOptions("disabled"))


def history(run="run"):
    return pd.read_csv(Path(run, "history.csv"))


def test_a_second_fit_of_a_table_model_learns_the_new_plots(inventory):
    model, trainer = AutoencoderMLRTask(autoencoder=False), plain_trainer()
    trainer.fit(model, TableDataModule(path=inventory, target="Wabg"))
    first = model.fitted_model.predict(inventory)["prediction"]
    trainer.fit(model, TableDataModule(path=inventory.eval("Wabg = 3 * Wabg"), target="Wabg"))
    np.testing.assert_allclose(model.fitted_model.predict(inventory)["prediction"], 3 * first)


def test_plots_learnt_after_loading_a_checkpoint_are_never_scored(bio, trained, trial):
    site = simulate("demo", Path("site"), plots=10, dates=1, seed=5)
    model = BioNetTask.load_from_checkpoint(trained / "checkpoints/best.ckpt", weights_only=True)
    (trainer := plain_trainer()).fit(model, data := CloudDataModule(path=site))
    trainer.save_checkpoint("further.ckpt")
    earlier = pd.read_csv(trained / "predictions.csv")["id"]
    for plots, unseen in ((site, data.plots.ids[data.split.test]), (trial, earlier)):
        bio(
            "test",
            "--ckpt_path",
            "further.ckpt",
            "--data.path",
            plots,
            "--run_dir",
            plots.name + "1",
        )
        assert set(pd.read_csv(f"{plots.name}1/predictions.csv")["id"]) == set(unseen)


def test_fit_starts_from_the_callers_weights_and_leaves_frozen_ones(model, data):
    stem, head = model.networks[0].encoder.backbone.stem, model.networks[0].head[0].weight
    stem.requires_grad_(False).fill_(0.25)
    before = head.detach().clone()
    fit(model, data, settings(max_steps=1), "run")
    assert (Checkpoint.read("run").model().networks[0].encoder.backbone.stem == 0.25).all()
    assert 0 < (head - before).abs().max() < 0.006  # Adam's first step is its learning rate


class Snapshots(Callback):
    def __init__(self):
        self.at_epoch_start, self.after_step = [], []

    def on_train_epoch_start(self, trainer, model):
        self.at_epoch_start.append(model.networks[0].head[0].weight.detach().clone())

    def on_train_batch_end(self, trainer, model, *_):
        self.after_step.append(model.networks[0].head[0].weight.detach().clone())


def expected_width(model, data):
    """Of the intervals, from the saved weights' own errors on the validation plots."""
    plots = data.training_data()[1]
    table, offset = model.predict(plots), 0.1 * plots.targets.mean()
    errors = (table["prediction"] - plots.targets[:, 0]) / np.sqrt(table["prediction"] + offset)
    widths = (table["upper"] - table["prediction"]) / np.sqrt(table["prediction"] + offset)
    return widths.mean() / np.sqrt(np.mean(errors**2))


def test_swas_average_is_what_is_saved_and_calibrated(model, data):
    snapshots, swa = Snapshots(), StochasticWeightAveraging(0.01, 2, annealing_epochs=1)
    plain = copy.deepcopy(model)
    fit(model, data, settings(max_epochs=4, callbacks=[snapshots, swa]), "run")
    saved = Checkpoint.read("run").model()
    average = torch.stack(snapshots.at_epoch_start[1:]).mean(0)
    torch.testing.assert_close(saved.networks[0].head[0].weight, average)
    fit(plain, data, settings(max_epochs=1), "plain")
    ratios = [expected_width(task.fitted_model, data) for task in (saved, plain)]
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-4)


def test_emas_average_is_saved_with_intervals_also_for_several_targets(model, trial):
    frame = pd.read_csv(trial / "plots.csv").eval("half = biomass / 2")
    frame["path"] = f"{trial}/" + frame["path"]
    data = CloudDataModule(path=frame, target=["biomass", "half"], batch_size=10)
    snapshots = Snapshots()
    fit(
        model,
        data,
        settings(max_epochs=1, callbacks=[snapshots, EMAWeightAveraging(decay=0.5)]),
        "run",
    )
    first, second, third = snapshots.after_step
    saved = Checkpoint.read("run").model().networks[0].head[0].weight
    torch.testing.assert_close(saved, first / 4 + second / 4 + third / 2)
    assert lb.load("run").predict(frame)["upper"].notna().all()


def test_the_learning_rate_finder_sets_the_rate_and_restores_the_weights(model, data):
    before, trainer = copy.deepcopy(model.state_dict()), plain_trainer(max_epochs=20)
    found = Tuner(trainer).lr_find(
        model, datamodule=data, num_training=25, early_stop_threshold=None
    )
    assert model.learning_rate == found.suggestion() != 0.005
    torch.testing.assert_close(model.state_dict(), before)
    trainer.fit_loop.max_epochs = 1
    trainer.fit(model, data)
    assert trainer.optimizers[0].defaults["lr"] == found.suggestion()


def test_fit_test_and_predict_with_dataloaders(model, trial):
    plots = model.input_spec.read(lb.read_plots(trial))
    train, val, test = (plots.subset(np.arange(45) % 15 // 5 == part) for part in range(3))
    trainer = plain_trainer(max_epochs=2)
    trainer.fit(model, plot_loader(train, shuffle=True), plot_loader(val))
    (scores,) = trainer.test(model, plot_loader(test), verbose=False)
    table = pd.concat(trainer.predict(model, plot_loader(test)))
    assert table["id"].tolist() == test.ids.tolist()
    assert (table["lower"] < table["upper"]).all()
    errors = table["prediction"] - test.targets[:, 0]
    assert scores["test/rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert model.fitted_model.seen.includes(plots).sum() == 30


def test_trainer_predict_with_a_datamodule_gives_ids_and_intervals(trained, data, trial):
    model = Checkpoint.read(trained).model()
    table = pd.concat(plain_trainer().predict(model, data), ignore_index=True)
    pd.testing.assert_frame_equal(table, lb.load(trained).predict(trial), rtol=1e-4)


def test_the_callers_callback_sees_every_step_of_every_fold(model, data):
    snapshots = Snapshots()
    crossval(model, data, settings(max_steps=2, callbacks=[snapshots]), "run", n_folds=2)
    assert len(snapshots.after_step) == 4
    assert not model.is_trained


def test_the_root_folder_checkpointing_and_the_profiler_are_honoured(bio, tiny):
    options = ["--trainer.enable_checkpointing", "false", "--trainer.profiler", "simple"]
    bio("fit", *tiny, "--trainer.default_root_dir", "elsewhere", *options)
    (run,) = Path("elsewhere").iterdir()
    assert Run(run).scores["n"] == 9
    assert not list(Path().rglob("*.ckpt"))
    assert "run_training_batch" in (run / "fit-profile.txt").read_text()


def test_accumulation_logs_and_validates_only_steps_that_ran(bio, tiny):
    options = ["--trainer.accumulate_grad_batches", 4, "--trainer.log_every_n_steps", 1]
    steps = ["--trainer.max_steps", 7, "--trainer.val_check_interval", 3]
    bio("fit", *tiny, *options, *steps, "--run_dir", "run")
    assert history()["step"].tolist() == list(range(1, 8))
    assert history().dropna(subset="val/rmse")["step"].tolist() == [3, 6, 7]


def test_an_optimizer_and_a_scheduler_from_the_options(bio, refused, tiny):
    chosen = ["--optimizer", "torch.optim.SGD", "--optimizer.lr", 0.02, "--optimizer.momentum", 0.9]
    halving = ["--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5]
    bio("fit", *tiny, *chosen, *halving, "--run_dir", "run")
    state = Checkpoint.read("run/checkpoints/last.ckpt").contents["optimizer_states"][0]
    assert "momentum_buffer" in state["state"][0]
    assert history()["train/learning_rate"].tolist() == pytest.approx([0.02, 0.02, 0.01, 0.01])
    bio("fit", "--config", "run/config.yaml", "--run_dir", "run")  # the same run, so it is accepted
    bio("fit", *tiny, *halving, "--run_dir", "own")
    assert history("own")["train/learning_rate"][2] == pytest.approx(0.005 / 2)
    assert "neural network" in refused("fit", "--config", "table.yaml", *tiny[-2:], *chosen)


def test_another_loss(bio, tiny):
    first_step = ["--trainer.max_steps", 1, "--trainer.log_every_n_steps", 1]
    for name, reduction in (("MSELoss", "mean"), ("MSELoss", "sum"), ("L1Loss", "mean")):
        loss = ["--model.loss", f"torch.nn.{name}", "--model.loss.reduction", reduction]
        bio("fit", *tiny, *first_step, *loss, "--run_dir", name + reduction)
    squared, summed, absolute = (
        history(run)["train/loss"][0] for run in ("MSELossmean", "MSELosssum", "L1Lossmean")
    )
    assert summed == pytest.approx(5 * squared)
    assert absolute < math.sqrt(squared)


def test_spawned_workers_serve_the_same_batches(model, trial):
    plots = model.input_spec.read(lb.read_plots(trial)).subset(range(6))
    loaders = (plot_loader(plots), plot_loader(plots, 4, 1, multiprocessing_context="spawn"))
    for ours, theirs in zip(*loaders, strict=True):
        assert ours.plots.ids.tolist() == theirs.plots.ids.tolist()
        assert torch.equal(ours.points.xyz, theirs.points.xyz)


def test_test_scores_each_target_by_its_name_and_only_unseen_plots(inventory):
    model, trainer = AutoencoderMLRTask(autoencoder=False), plain_trainer()
    inventory = inventory.eval("stems = 5000 - 10 * Wabg")
    trainer.fit(model, first := TableDataModule(path=inventory, target=["Wabg", "stems"]))
    other = TableDataModule(path=inventory, target=["stems", "Wabg"], test_fraction=0.9)
    (scores,) = trainer.test(model, other, verbose=False)
    unseen = inventory.iloc[np.intersect1d(first.split.test, other.split.test)]
    predicted = model.fitted_model.predict(unseen).query("variable == 'Wabg'")["prediction"]
    assert scores["test/Wabg/mae"] == pytest.approx((predicted - unseen["Wabg"]).abs().mean())
    with pytest.raises(BioError, match="predicts Wabg, stems, not Wst"):
        trainer.test(model, TableDataModule(path=inventory, target="Wst"), verbose=False)


def test_predict_reads_clouds_in_the_models_units(trial):
    table = pd.read_csv(trial / "plots.csv")
    for name, path in zip(table["id"], table["path"], strict=True):
        np.savetxt(f"{name}.xyz", 100 * read_cloud(trial / path).xyz[::20])
    table["path"] = table["id"] + ".xyz"
    model, trainer = AutoencoderMLRTask(autoencoder=False), plain_trainer()
    trainer.fit(model, TableDataModule(path=table, units="cm", min_height=0.1))
    (predicted,) = trainer.predict(model, TableDataModule(path=table))
    assert predicted["prediction"].mean() == pytest.approx(table["biomass"].mean(), rel=0.1)


def test_inherited_weights_follow_the_names_of_targets_and_covariates(model, trial):
    table = pd.read_csv(trial / "plots.csv").eval("rest = 9000 - biomass")
    table = table.assign(path=f"{trial}/" + table["path"], a=table.index % 3, b=table.index % 5)

    def fit_for(target, covariates):
        data = CloudDataModule(path=table, target=target, covariates=covariates)
        plain_trainer(max_steps=1).fit(model, data)
        return model.fitted_model.predict(table).sort_values(["id", "variable"])["prediction"]

    before = fit_for(["biomass", "rest"], ["a", "b"])
    model.learning_rate = 1e-12
    np.testing.assert_allclose(fit_for(["rest", "biomass"], ["b", "a"]), before, rtol=1e-4)


def test_a_loss_with_weights_is_refused(model, data):
    model = BioNetTask(**model.hparams | {"loss": torch.nn.PReLU()})
    with pytest.raises(BioError, match="never be trained"):
        plain_trainer().fit(model, data)
