"""Real processes, on gloo over loopback."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from lightning_bio.io.files import made_once
from lightning_bio.tasks import Checkpoint
from lightning_bio.training.callbacks import SeedEachStep
from lightning_bio.training.launch import Launch, external_launch
from lightning_bio.training.run import Run

BIO = ("-m", "lightning_bio")


def assert_same_predictions(first, second):
    pd.testing.assert_frame_equal(pd.read_csv(first), pd.read_csv(second), rtol=1e-4)


def slurm(rank, port):
    """What srun tells each of two tasks on one node."""
    variables = {"SLURM_NTASKS": "2", "SLURM_NNODES": "1", "SLURM_NODEID": "0", "SLURM_JOB_ID": "7"}
    variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return variables | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}


def test_two_ranks_score_nine_plots_as_one_does(launch, succeed, trained):
    options = ["--config", "cluster.yaml", "--trainer.devices", 2, "--trainer.accelerator", "cpu"]
    output = succeed(launch(*BIO, "test", "--ckpt_path", trained, *options))
    (run,) = Path("runs").iterdir()
    assert "2 x cpu" in output
    assert output.count("Report:") == 1
    assert Run(run).scores["n"] == 9
    for name in ("mae", "mare", "rmse", "r", "r2", "bias"):
        assert Run(run).scores[name] == pytest.approx(Run(trained).scores[name], rel=1e-4)
    assert_same_predictions(run / "predictions.csv", trained / "predictions.csv")
    assert len(list(run.glob("wandb/offline-run-*"))) == 1


def test_two_slurm_tasks_predict_as_one_does(bio, launch, succeed, trained, free_port):
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    command = ["predict", "--ckpt_path", trained, "--trainer.accelerator", "cpu", "--out"]
    bio(*command, "one.csv")
    succeed(*(launch(*BIO, *command, "two.csv", **slurm(rank, free_port)) for rank in (0, 1)))
    assert len(pd.read_csv("two.csv")) == 45
    assert_same_predictions("one.csv", "two.csv")


def test_a_step_on_two_nodes_is_a_step_on_the_joined_batch(
    bio, tiny, launch, succeed, free_port, tmp_path
):
    same = ["--model.augment", "false", "--model.dropout", 0, "--trainer.max_steps", 1]
    bio("fit", *tiny, *same, "--data.batch_size", 6, "--run_dir", "one")
    torchrun = ["-m", "torch.distributed.run", "--nnodes", 2, "--master-addr", "127.0.0.1"]
    command = [*BIO, "fit", *tiny, *same, "--data.batch_size", 3, "--config", "cluster.yaml"]
    succeed(
        *(
            launch(
                *(*torchrun, "--master-port", free_port, "--node-rank", node),
                *(*command, "--wandb.mode", "offline"),
                BIO_CACHE_DIR=str(tmp_path / "cold"),
            )
            for node in (0, 1)
        )
    )
    (two,) = Path("runs").iterdir()
    assert Run(two).config["trainer"]["num_nodes"] == 2
    assert len(list(two.glob("wandb/offline-run-*"))) == 1
    # After one step, Adam's first moment is a tenth of the gradient.
    states = [Checkpoint.read(run).contents["optimizer_states"][0]["state"] for run in ("one", two)]
    gradients = [torch.cat([s["exp_avg"].flatten() for s in state.values()]) for state in states]
    assert gradients[0].abs().max() > 1e-3
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)
    assert_same_predictions("one/predictions.csv", two / "predictions.csv")


def test_a_table_model_gives_the_same_under_a_launcher(bio, inventory, launch, succeed, free_port):
    inventory.to_csv("table.csv", index=False)
    command = [
        "fit",
        "--config",
        "galicia.yaml",
        "--data.path",
        "table.csv",
        "--wandb.mode",
        "disabled",
    ]
    bio(*command, "--run_dir", "alone")
    command += ["--config", "cluster.yaml"]
    succeed(*(launch(*BIO, *command, **slurm(rank, free_port)) for rank in (0, 1)))
    (run,) = Path("runs").glob("slurm7-fit-*")
    assert_same_predictions("alone/predictions.csv", run / "predictions.csv")


def test_each_rank_has_augmentations_of_its_own():
    def draw(rank):
        trainer = SimpleNamespace(current_epoch=0, global_rank=rank)
        SeedEachStep(0).on_train_batch_start(trainer, None, None, 0)
        return torch.rand(4).tolist()

    assert draw(0) == draw(0) != draw(1)


def test_a_cache_entry_is_built_once_however_many_want_it(tmp_path):
    built = []

    def slowly(path):
        built.append(path.write_text("entry"))
        time.sleep(0.1)

    with ThreadPoolExecutor(4) as pool:
        entries = pool.map(lambda _: made_once(tmp_path / "entry", slowly).read_text(), range(4))
    assert (list(entries), len(built)) == (["entry"] * 4, 1)


def test_a_batch_script_without_srun_is_one_process(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | slurm(0, "0") | {"ENVIRONMENT": "BATCH"})
    assert external_launch() is None
    os.environ["SLURM_STEP_ID"] = "0"
    assert external_launch() == Launch(rank=0, nodes=1, per_node=2)
