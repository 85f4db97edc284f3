"""Lightning's Trainer with this package's defaults, and training with it."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint as CheckpointCallback
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger

from lightning_bio.blueprints import built
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.models.storage import KEY
from lightning_bio.nn.devices import prefers_bf16
from lightning_bio.runs.directory import Run
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.training.callbacks import RunCheckpoints, SeedEachStep, ValidateEverySteps
from lightning_bio.training.history import History
from lightning_bio.training.optimizers import optimizing_with
from lightning_bio.training.progress import StepProgress
from lightning_bio.training.ranks import on_main, placement
from lightning_bio.training.settings import Settings

log = logging.getLogger(__name__)

DEFAULTS = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
_WITHOUT_WEIGHTS = {
    "accelerator": "cpu",
    "precision": 32,
    "max_epochs": 1,
    "enable_progress_bar": False,
}

# Advice that does not apply here: plots are cached, few to an epoch, and may all be for training.
_NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*Total length of .* across ranks is zero",
    ".*resuming from a checkpoint that ended before the epoch ended",
    ".*this fit will run with no optimizer",
    ".*The `srun` command is available on your system but is not used",
    ".*LeafSpec.* is deprecated",
    ".*does not have a deterministic implementation",
    r".*module\(s\) in eval mode at the start of training",  # a frozen encoder's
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
    options = DEFAULTS | built(dict(settings.trainer))
    options |= {} if model.has_weights else _WITHOUT_WEIGHTS
    options |= placement(options, alone=not model.has_weights)
    callbacks = options.get("callbacks") or []
    callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
    if options.get("enable_progress_bar") is not False and not _has(callbacks, ProgressBar):
        callbacks.append(StepProgress(label))
    if (interval := options.get("val_check_interval")) == 0:
        raise BioError("--trainer.val_check_interval must be positive.")
    if isinstance(interval, int):  # steps, counted across epochs, as few plots make those short
        options["check_val_every_n_epoch"] = None
        if options.get("accumulate_grad_batches", 1) > 1:
            callbacks.append(ValidateEverySteps(interval))
            options["val_check_interval"] = sys.maxsize
    device = _device_kind(options.get("accelerator"))
    if device.type == "cuda" and options.get("deterministic") is None:  # a CPU repeats anyway
        options["deterministic"] = "warn"
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    options |= {
        "callbacks": [*callbacks, SeedEachStep(settings.seed)],
        # The run directory has its own history and checkpoints; the user's come on top.
        "logger": options.get("logger") if options.get("logger") not in (None, True) else False,
        "enable_checkpointing": _has(callbacks, CheckpointCallback),
        "precision": options.get("precision") or ("bf16-mixed" if prefers_bf16(device) else 32),
        "default_root_dir": root,
    }
    try:
        trainer = Trainer(**options)
    except ValueError as error:
        raise BioError(f"--trainer: {error}") from error
    profiler: Any = trainer.profiler  # type: ignore[attr-defined]
    if options.get("profiler") and not profiler.filename:  # else it goes to a log that is quiet
        profiler.dirpath, profiler.filename = profiler.dirpath or root, "profile"
    if trainer.precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise BioError("--trainer.precision must be 32, bf16-mixed or 16-mixed.")
    return trainer


def train(
    trainer: Trainer,
    model: Task,
    data: SourceDataModule,
    run: Run,
    settings: Settings,
    loggers: Sequence[Logger] = (),
    start: Path | None = None,
) -> None:
    """Train, or continue the run's training, and leave the model with its best weights."""
    trainer.loggers = [*trainer.loggers, History(run.history), *loggers]
    seed_everything(settings.seed, workers=True, verbose=False)
    with ExitStack() as stack:
        stack.enter_context(optimizing_with(model, settings))
        if not settings.keeps_checkpoints:  # the best weights still need somewhere to wait
            run = Run(Path(stack.enter_context(TemporaryDirectory())))
        if run.last.is_file():
            start = run.last
            log.info("Resuming the unfinished run from %s.", start)
        trainer.callbacks.append(RunCheckpoints(run))  # type: ignore[attr-defined]
        trainer.fit(model, datamodule=data, ckpt_path=start, weights_only=True)

        def best() -> dict[str, Any]:
            if not run.best.is_file():
                raise BioError("there were no steps left to train: raise --trainer.max_steps.")
            contents = Checkpoint.read(run.best).contents
            return {name: contents[name] for name in (KEY, "state_dict")}

        Checkpoint(run.best, on_main(trainer, best)).restore(model, free=tuple(model.hparams))


def _device_kind(accelerator: object) -> torch.device:
    on_cuda = accelerator != "cpu" and torch.cuda.is_available()
    on_mps = accelerator != "cpu" and torch.backends.mps.is_available()
    return torch.device("cuda" if on_cuda else "mps" if on_mps else "cpu")


def _has(callbacks: list[Any], kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)
