"""Whole training steps of mmcbe.yaml, loading included, beside the same network on spconv.

Both go through Lightning's Trainer as `bio fit` builds it, with the same plots, threads and
precision setting, in turns. The cotton plots are simulated.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import torch
import yaml
from commands import ROOT
from lightning.pytorch import Callback

from lightning_bio.data import MMCBEDataModule
from lightning_bio.runs.directory import Run
from lightning_bio.simulation.trials import simulate
from lightning_bio.tasks import BioNetTask
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import build_trainer, quiet_lightning, train

CONFIG = yaml.safe_load((ROOT / "configs/mmcbe.yaml").read_text())
WARM_UP = 2


class Clock(Callback):
    def __init__(self):
        self.times = []

    def on_train_batch_end(self, _, model, *__):
        if model.device.type == "cuda":
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())


def cotton(scratch):
    os.environ["BIO_CACHE_DIR"] = str(scratch)
    if not (path := scratch / "cotton").exists():
        simulate("cotton", path, plots=4, dates=4)
    return MMCBEDataModule(
        path=path, val_fraction=0, test_fraction=0, **CONFIG["data"]["init_args"]
    )


def step_seconds(data, backend, steps, **trainer):
    """The time from the end of each step to the end of the next."""
    model, clock = BioNetTask(**CONFIG["model"]["init_args"], backend=backend), Clock()
    options = {"max_steps": WARM_UP + steps, "callbacks": [clock], "enable_progress_bar": False}
    settings = Settings(CONFIG["trainer"] | options | trainer)
    with tempfile.TemporaryDirectory() as folder, quiet_lightning():
        built = build_trainer(model, settings, Path(folder))
        train(built, model, data, Run(Path(folder)), settings)
    return [after - before for before, after in pairwise(clock.times[WARM_UP - 1 :])]


def let_spconv_train_on_the_cpu():
    """Its backward asks for a CUDA stream even there, which is why `bio fit` refuses it."""
    patch("spconv.pytorch.ops.get_current_stream", lambda: 0).start()
    patch("lightning_bio.tasks.bionet.choose_backend").start()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="end with the speed-up as JSON")
    parser.add_argument("--steps", type=int, default=8, help="in each of the turns")
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    let_spconv_train_on_the_cpu()
    seconds = {"spconv": [], "auto": []}
    with tempfile.TemporaryDirectory() as scratch:
        data = cotton(Path(scratch))
        for backend in [*seconds] * args.turns:
            steps = step_seconds(data, backend, args.steps, accelerator="cpu")
            seconds[backend].append(statistics.mean(steps))
    theirs, ours = (statistics.median(turns) for turns in seconds.values())
    print(f"{torch.get_num_threads()} threads: spconv {theirs:.3f} s a step, ours {ours:.3f} s")
    if args.json:
        print(json.dumps({"speedup": round(theirs / ours, 2)}))


if __name__ == "__main__":
    main()
