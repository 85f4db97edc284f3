"""Checkpointing and repeatable randomness."""

import io
import logging
import signal
import sys
import time
from contextlib import ExitStack
from math import inf
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lightning_bio.errors import BioError
from lightning_bio.io.files import write_durably
from lightning_bio.runs.directory import Run
from lightning_bio.signals import on_stop_signals, stop
from lightning_bio.tasks.preparation import averages_at_the_end
from lightning_bio.training.ranks import largest, on_main

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 300
_REMEDY = (
    "earlier checkpoints are kept. Try a lower --model.learning_rate, or --trainer.precision 32."
)


class RunCheckpoints(Checkpoint):
    """Keeps `last.ckpt`, and as `best.ckpt` the one with the lowest validation RMSE.

    It saves only between steps, where all processes hold the same, whole state. A signal waits for
    that moment; Lightning's own handlers would save, or call on the others, in the middle of one.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.best_rmse = inf
        self.saved_step, self.saved_at = -1, time.monotonic()
        self.signal = 0
        self.loss: torch.Tensor | None = None
        self.handlers = ExitStack()

    def state_dict(self) -> dict[str, Any]:
        return {"best_rmse": self.best_rmse}

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        self.handlers.enter_context(on_stop_signals(self._receive))
        self.best_rmse = on_main(trainer, self._stored_best)
        if self.run.last.is_file():
            self.saved_step = trainer.global_step

    def on_before_backward(self, trainer: Trainer, _: LightningModule, loss: torch.Tensor) -> None:
        self.loss = loss.detach()

    def on_train_batch_start(
        self, trainer: Trainer, model: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        number, due = self._agree(trainer)
        if batch_idx % trainer.accumulate_grad_batches:
            return
        if (number or due) and trainer.global_step not in (0, self.saved_step):
            self._save(trainer, batch_begun=True)
        if number:
            log.warning(
                "Stopped after step %d. To continue, repeat the command with the same --run_dir.",
                trainer.global_step,
            )
            stop(number)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Lightning validates before a requested stop, so the final weights always compete.
        if trainer.global_step >= trainer.estimated_stepping_batches > 0:
            trainer.should_stop = True
        if trainer.should_stop and trainer.check_val_every_n_epoch:
            trainer.check_val_every_n_epoch = 1

    def on_validation_start(self, trainer: Trainer, model: LightningModule) -> None:
        self._agree(trainer)

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            rmse = float(trainer.callback_metrics["val/rmse"])
            improved, self.best_rmse = rmse < self.best_rmse, min(self.best_rmse, rmse)
            self._save(trainer, improved)

    def on_train_end(self, trainer: Trainer, model: LightningModule) -> None:
        number, _ = self._agree(trainer)
        if averages_at_the_end(trainer):  # the user asked for these weights, whatever came before
            self._save(trainer, improved=True)
        elif self.saved_step != trainer.global_step:
            self._save(trainer)
        self.handlers.close()
        if number:
            stop(number)

    def on_exception(self, *_: Any) -> None:
        self.handlers.close()

    def _receive(self, number: int) -> None:
        if number == self.signal == signal.SIGINT:
            stop(number)  # a second Ctrl-C does not wait
        self.signal = self.signal or number

    def _agree(self, trainer: Trainer) -> tuple[int, int]:
        """The signal that any process has received, and whether a save is due."""
        diverged = self.loss is not None and not self.loss.isfinite()
        due = time.monotonic() > self.saved_at + _SECONDS_BETWEEN_SAVES
        any_diverged, number, any_due = largest(trainer, int(diverged), self.signal, int(due))
        if any_diverged:
            raise BioError(f"the loss is not finite at step {trainer.global_step}; {_REMEDY}")
        return number, any_due

    def _stored_best(self) -> float:
        """The file itself says what is to be beaten, wherever the run resumed from."""
        if not self.run.best.is_file():
            return inf
        best = torch.load(self.run.best, map_location="cpu", weights_only=True, mmap=True)
        return float(best["callbacks"][self.state_key]["best_rmse"])

    def _save(self, trainer: Trainer, improved: bool = False, batch_begun: bool = False) -> None:
        if not all(weights.isfinite().all() for weights in trainer.lightning_module.parameters()):
            raise BioError(f"the weights are not finite at step {trainer.global_step}; {_REMEDY}")
        contents = _checkpoint_contents(trainer)
        if batch_begun and trainer.is_global_zero:
            # Lightning has counted a batch that is still to be trained on.
            progress = contents["loops"]["fit_loop"]["epoch_loop.batch_progress"]
            progress["is_last_batch"] = False
            for counts in (progress["total"], progress["current"]):
                counts["ready"] -= 1

        def write() -> None:
            torch.save(contents, content := io.BytesIO())
            if improved or self.best_rmse == inf:  # first, so that no kill loses a passed best
                write_durably(self.run.best, content.getbuffer())
            write_durably(self.run.last, content.getbuffer())

        on_main(trainer, write)
        self.saved_step, self.saved_at = trainer.global_step, time.monotonic()


class _HeldCheckpoint(TorchCheckpointIO):
    """Keeps what Lightning would write, so that one state can go into two files, durably."""

    def __init__(self) -> None:
        super().__init__()
        self.contents: dict[str, Any] = {}

    def save_checkpoint(self, checkpoint: dict[str, Any], *_: Any, **__: Any) -> None:
        self.contents = checkpoint


def _checkpoint_contents(trainer: Trainer) -> dict[str, Any]:
    """Every process must call it. Only the main one gets the contents."""
    strategy, held = trainer.strategy, _HeldCheckpoint()
    usual, strategy.checkpoint_io = strategy.checkpoint_io, held
    try:
        trainer.save_checkpoint("unwritten.ckpt", weights_only=False)
    finally:
        strategy.checkpoint_io = usual
    return held.contents


class ValidateEverySteps(Callback):
    """Lightning counts batches, so with accumulation it would validate in the middle of a step."""

    def __init__(self, steps: int) -> None:
        self.steps, self.before = steps, 0

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.before = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        due = trainer.global_step > self.before and trainer.global_step % self.steps == 0
        trainer.val_check_batch = 1 if due else sys.maxsize


class SeedEachStep(Callback):
    """Augmentation and dropout differ between processes, and repeat when a run resumes."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(
        self, trainer: Trainer, model: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        entropy = [self.seed, trainer.current_epoch, batch_idx, trainer.global_rank]
        torch.manual_seed(np.random.SeedSequence(entropy).generate_state(1)[0])
