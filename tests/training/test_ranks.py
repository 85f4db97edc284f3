"""Real processes, on gloo over loopback."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_only

from lightning_bio.io.files import made_once
from lightning_bio.runs.directory import Run
from lightning_bio.tasks import Checkpoint
from lightning_bio.training.callbacks import SeedEachStep
from lightning_bio.training.launch import Launch, external_launch, is_main
from lightning_bio.training.ranks import placement

BIO = ("-m", "lightning_bio")


@pytest.fixture(autouse=True)
def _rank_is_forgotten(monkeypatch):
    """Lightning keeps a Trainer's rank for the whole process, which would silence later tests."""
    monkeypatch.setattr(rank_zero_only, "rank", 0)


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
    # `salloc` gives its job this name, which makes Lightning ignore Slurm.
    tasks = (slurm(rank, free_port) | {"SLURM_JOB_NAME": "interactive"} for rank in (0, 1))
    output = succeed(*(launch(*BIO, *command, "two.csv", **task) for task in tasks))
    assert "two.csv" in output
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


SHELL = {"SLURM_PTY_PORT": "4000", "SLURM_STEP_ID": "0", "SLURM_JOB_NAME": "zsh"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"ENVIRONMENT": "BATCH"}, None),
        ({"ENVIRONMENT": "BATCH", "SLURM_STEP_ID": "0"}, Launch(0, 1, 2)),
        ({"SLURM_JOB_NAME": "interactive", "SLURM_PROCID": "1"}, Launch(1, 1, 2)),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "1"}, None),
        (SHELL, None),
        (SHELL | {"SLURM_PROCID": "1"}, Launch(1, 1, 2)),
    ],
    ids=["script", "its srun", "salloc's srun", "part of a job", "srun --pty", "srun typed there"],
)
def test_a_process_has_peers_only_where_srun_started_them(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", slurm(0, "0") | variables)
    assert external_launch() == expected
    assert is_main() == (expected is None or expected.rank == 0)


def test_the_first_task_of_an_srun_typed_into_an_interactive_shell_has_peers(monkeypatch):
    monkeypatch.setattr(os, "environ", slurm(0, "0") | SHELL | {"SLURM_TASK_PID": str(os.getpid())})
    assert external_launch() == Launch(0, 1, 2)


def test_one_task_a_node_takes_all_the_nodes_devices(monkeypatch):
    """As `sbatch --nodes 2 --gpus-per-node 4 cluster/fit.sbatch` starts them."""
    second_node = {"SLURM_NNODES": "2", "SLURM_NODEID": "1", "SLURM_LOCALID": "0"}
    variables = slurm(1, "0") | second_node | {"SLURM_STEP_NODELIST": "gpu[07-08]"}
    del variables["MASTER_ADDR"]
    monkeypatch.setattr(os, "environ", variables)
    options = {"accelerator": "cpu", "devices": 4, "logger": False}
    trainer = Trainer(**options | placement(options, alone=False))
    assert (trainer.world_size, trainer.global_rank) == (8, 4)
    assert not trainer.strategy.cluster_environment.creates_processes_externally
    assert trainer.strategy.cluster_environment.main_address == "gpu07"
    os.environ |= {"SLURM_PROCID": "0", "LOCAL_RANK": "1"}  # one that the first task starts
    assert not is_main()
