import errno
import os
import signal
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

from lightning_bio.runs.directory import Run
from lightning_bio.tasks import BioNetTask, Checkpoint


@pytest.fixture(scope="module")
def whole(bio, tiny, tmp_path_factory):
    """An unbroken run of two epochs of six steps."""
    run = tmp_path_factory.mktemp("runs") / "whole"
    bio("fit", *tiny, "--run_dir", run)
    return run


@pytest.fixture
def steps_with(monkeypatch):
    """Does something once, during a given step. Gives the list of the steps taken."""

    def patch(step, action):
        original, taken = BioNetTask.training_step, []

        def training_step(self, batch):
            taken.append(self.global_step + 1)
            loss = original(self, batch)
            return (action(loss) if len(taken) == step else None) or loss

        monkeypatch.setattr(BioNetTask, "training_step", training_step)
        return taken

    return patch


def assert_same_run(run, whole):
    for name in ("predictions.csv", "history.csv"):
        assert Path(run, name).read_text() == (whole / name).read_text()


@pytest.mark.parametrize(
    ("name", "step"), [("SIGTERM", 3), ("SIGINT", 6), ("SIGUSR1", 8), ("SIGTERM", 12)]
)
def test_a_signal_saves_and_the_run_continues_as_if_unbroken(
    name, step, bio, tiny, whole, steps_with
):
    number = getattr(signal, name)
    taken = steps_with(step, lambda _: signal.raise_signal(number))
    with pytest.raises(SystemExit) as stopped:
        bio("fit", *tiny, "--run_dir", "run")
    assert stopped.value.code == 128 + number
    assert Checkpoint.read("run/checkpoints/last.ckpt").contents["global_step"] == step
    identity = Run(Path("run")).identity
    bio("fit", *tiny, "--run_dir", "run")
    assert taken == list(range(1, 13))
    assert Run(Path("run")).identity == identity
    assert_same_run("run", whole)


def test_a_crash_goes_back_to_the_last_checkpoint(bio, tiny, whole, steps_with):
    taken = steps_with(10, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bio("fit", *tiny, "--run_dir", "run")
    bio("fit", *tiny, "--run_dir", "run")
    assert taken == [*range(1, 11), *range(7, 13)]
    assert_same_run("run", whole)


def test_slurms_signal_requeues_the_arrays_task(bio, tiny, steps_with, monkeypatch):
    commands = []
    monkeypatch.setattr("lightning_bio.training.launch.subprocess.run", commands.append)
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "40")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    taken = steps_with(2, lambda _: signal.raise_signal(signal.SIGUSR1))
    with pytest.raises(SystemExit):
        bio("fit", *tiny)
    assert commands[-1] == ["scontrol", "requeue", "40_2"]
    bio("fit", *tiny)
    assert taken == list(range(1, 13))


@pytest.mark.parametrize("step", [8, 12])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(
    step, tiny, refused, steps_with
):
    steps_with(step, lambda loss: loss * torch.nan)
    assert f"not finite at step {step}" in refused("fit", *tiny, "--run_dir", "run")
    kept = Checkpoint.read("run/checkpoints/last.ckpt")
    assert kept.contents["global_step"] == 6
    assert all(weights.isfinite().all() for weights in kept.model().parameters())


def test_a_full_disk_keeps_the_last_good_checkpoint(bio, tiny, whole, refused, steps_with):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        steps_with(8, lambda _: patch.setattr(os, "fsync", full))
        assert "No space left" in refused("fit", *tiny, "--run_dir", "run")
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == [
        "best.ckpt",
        "last.ckpt",
    ]
    bio("fit", *tiny, "--run_dir", "run")
    assert_same_run("run", whole)


def test_sigterm_to_every_process_saves_two_ranks_and_their_workers(launch, succeed, tiny):
    options = ["--trainer.devices", 2, "--data.num_workers", 1, "--trainer.max_steps", 60]
    command = ["-m", "lightning_bio", "fit", *tiny, *options, "--trainer.val_check_interval", 60]
    process = launch(*command, "--run_dir", "run")
    while process.poll() is None and not Path("run/history.csv").exists():
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGTERM)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 143, output
    step = Checkpoint.read("run/checkpoints/last.ckpt").contents["global_step"]
    assert f"Stopped after step {step}" in output
    succeed(launch(*command, "--run_dir", "run"))
    assert pd.read_csv("run/history.csv")["step"].tolist() == list(range(3, 61, 3))


KILLER = """
import os, random, signal, sys, time
from pathlib import Path
import torch, torch._dynamo
import lightning_bio.cli.models, lightning_bio.nn.sparse.compiled
from lightning_bio.cli.main import main

random.seed(0)
last, kills = Path("run/checkpoints/last.ckpt"), 0
stamp = lambda: last.stat().st_mtime_ns if last.exists() else 0
while True:
    before = stamp()
    if not (child := os.fork()):  # spares each attempt the imports
        main(sys.argv[1:])
        os._exit(0)
    if kills == 20:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    deadline = time.time() + 60
    while kills % 4 and stamp() == before and time.time() < deadline:
        time.sleep(0.001)  # three in four get as far as saving
    time.sleep(random.uniform(0, 0.06 if kills % 4 else 0.6))
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    kills += 1
    for path in last.parent.glob("[a-z]*.ckpt"):
        torch.load(path, weights_only=True)
"""


def test_after_twenty_kills_the_run_ends_as_if_unbroken(launch, succeed, tiny):
    often = ["fit", *tiny, "--trainer.max_steps", 120, "--trainer.val_check_interval", 2]
    unbroken = launch("-m", "lightning_bio", *often, "--run_dir", "whole")
    succeed(launch("-c", KILLER, *often, "--run_dir", "run"), unbroken)
    assert_same_run("run", Path("whole"))
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == [
        "best.ckpt",
        "last.ckpt",
    ]
