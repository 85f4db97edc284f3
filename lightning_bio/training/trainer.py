"""Lightning's Trainer with this package's defaults, and the two things done with it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint as CheckpointCallback
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import instantiate_class
from lightning.pytorch.loggers import Logger

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.nn.devices import prefers_bf16
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.callbacks import RunCheckpoints, SeedEachStep
from lightning_bio.training.history import History
from lightning_bio.training.progress import StepProgress
from lightning_bio.training.ranks import from_all, on_main, placement
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings

DEFAULTS = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
_CLOSED_FORM = {
    "accelerator": "cpu",
    "precision": 32,
    "max_epochs": 1,
    "enable_progress_bar": False,
}

# Advice that does not apply here: plots are cached, few to an epoch, and may all be for training.
_NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*Total length of `DataLoader` across ranks is zero",
    ".*resuming from a checkpoint that ended before the epoch ended",
    ".*this fit will run with no optimizer",
    ".*The `srun` command is available on your system but is not used",
    ".*LeafSpec.* is deprecated",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Keep Lightning's tips off the terminal, and turn its refusals into plain errors."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        except MisconfigurationException as error:
            raise BioError(str(error)) from error
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def build_trainer(model: Task, settings: Settings, root: Path, label: str = "Training") -> Trainer:
    options = DEFAULTS | _instantiated(deepcopy(settings.trainer))
    options |= _CLOSED_FORM if model.closed_form else {}
    options |= placement(options, alone=model.closed_form)
    callbacks = options.get("callbacks") or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    if options.get("enable_progress_bar") is not False and not _has(callbacks, ProgressBar):
        callbacks.append(StepProgress(label))
    options |= {
        "callbacks": [*callbacks, SeedEachStep(settings.seed)],
        # The run directory has its own history and checkpoints; the user's come on top.
        "logger": options.get("logger") if options.get("logger") not in (None, True) else False,
        "enable_checkpointing": _has(callbacks, CheckpointCallback),
        "precision": options.get("precision") or _default_precision(options.get("accelerator")),
        "default_root_dir": root,
    }
    if (interval := options.get("val_check_interval")) == 0:
        raise BioError("--trainer.val_check_interval must be positive.")
    if isinstance(interval, int):  # steps, counted across epochs, as few plots make those short
        options["check_val_every_n_epoch"] = None
    try:
        trainer = Trainer(**options)
    except ValueError as error:
        raise BioError(f"--trainer: {error}") from error
    if trainer.precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise BioError("--trainer.precision must be 32, bf16-mixed or 16-mixed.")
    return trainer


def train(
    trainer: Trainer,
    model: Task,
    data: SourceDataModule,
    run: Run,
    seed: int,
    loggers: Sequence[Logger] = (),
    start: Path | None = None,
) -> None:
    """Train, or continue the run's training, and leave the model with its best weights."""
    trainer.loggers = [*trainer.loggers, History(run.history), *loggers]
    trainer.callbacks.append(RunCheckpoints(run))  # type: ignore[attr-defined]
    seed_everything(seed, workers=True, verbose=False)
    start = run.last if run.last.is_file() else start
    trainer.fit(model, datamodule=data, ckpt_path=start, weights_only=True)

    def best() -> Any:
        if not run.best.is_file():
            raise BioError("there were no steps left to train: raise --trainer.max_steps.")
        return Checkpoint.read(run.best).contents["state_dict"]

    model.load_state_dict(on_main(trainer, best))


def predict_plots(
    trainer: Trainer, model: RegressionTask, data: PlotDataModule, plots: Indices
) -> Floats:
    """A prediction for each of these plots, in their order, on any number of devices."""
    predicted = np.full(len(data.plots), np.nan)
    model.check(data)
    if len(plots) and model.closed_form:  # a Trainer's set-up would take longer than this
        predicted[plots] = model.predict_step(data.batch(plots.tolist()))[1].numpy()
    elif len(plots):
        trainer.limit_predict_batches = 1.0  # whatever `fast_dev_run` has set
        batches: list[Any] = trainer.predict(model, data.loader(plots)) or []
        mine = [(index.numpy(), values.cpu().numpy()) for index, values in batches]
        for index, values in chain.from_iterable(from_all(trainer, mine)):
            predicted[index] = values
    if not np.isfinite(predicted[plots]).all():
        raise BioError(
            "the model gives a prediction that is not finite: check the units of the input."
        )
    return predicted[plots]


def _default_precision(accelerator: object) -> str:
    on_cuda = accelerator != "cpu" and torch.cuda.is_available()
    on_mps = accelerator != "cpu" and torch.backends.mps.is_available()
    device = torch.device("cuda" if on_cuda else "mps" if on_mps else "cpu")
    return "bf16-mixed" if prefers_bf16(device) else "32-true"


def _has(callbacks: list[Any], kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)


def _instantiated(value: Any) -> Any:
    """Build what a config names by `class_path`, anew for each trainer."""
    if isinstance(value, list):
        return [_instantiated(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _instantiated(item) for key, item in value.items()}
    if "class_path" not in value:
        return value
    arguments = value.get("init_args", {}) | value.get("dict_kwargs", {})
    return instantiate_class((), {"class_path": value["class_path"], "init_args": arguments})
