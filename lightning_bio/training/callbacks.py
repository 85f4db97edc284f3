"""Checkpointing and repeatable randomness."""

import shutil
import time
from math import inf
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from lightning_bio.errors import BioError
from lightning_bio.io.files import replacing
from lightning_bio.training.run import Run

_SECONDS_BETWEEN_SAVES = 300


class RunCheckpoints(Checkpoint):
    """Keeps `last.ckpt`, and as `best.ckpt` the one with the lowest validation RMSE."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.best_rmse = inf
        self.saved_step, self.saved_at = -1, time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"best_rmse": self.best_rmse}

    def on_fit_start(self, trainer: Trainer, model: LightningModule) -> None:
        # The file itself says what is to be beaten, wherever the run resumed from.
        if trainer.is_global_zero and self.run.best.is_file():
            best = torch.load(self.run.best, map_location="cpu", weights_only=True, mmap=True)
            self.best_rmse = best["callbacks"][self.state_key]["best_rmse"]

    def on_before_backward(self, trainer: Trainer, _: LightningModule, loss: torch.Tensor) -> None:
        if not loss.isfinite():
            raise BioError(
                f"the loss is {loss.item()} at step {trainer.global_step + 1}; earlier checkpoints "
                "are kept. Try a lower --model.learning_rate, or --trainer.precision 32."
            )

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Lightning validates before a requested stop, so the final weights always compete.
        if trainer.global_step >= trainer.estimated_stepping_batches > 0:
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            rmse = float(trainer.callback_metrics["val/rmse"])
            improved, self.best_rmse = rmse < self.best_rmse, min(self.best_rmse, rmse)
            self._save(trainer, as_best=improved)

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.strategy.broadcast(time.monotonic() > self.saved_at + _SECONDS_BETWEEN_SAVES):
            self._save(trainer, as_best=self.best_rmse == inf)

    def on_train_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.saved_step != trainer.global_step:
            self._save(trainer, as_best=self.best_rmse == inf)

    def _save(self, trainer: Trainer, as_best: bool) -> None:
        contents = trainer._checkpoint_connector.dump_checkpoint()
        if trainer.is_global_zero:
            with replacing(self.run.last) as last:
                torch.save(contents, last)
                if as_best:  # first, so that no kill can lose a best that `last` has passed
                    with replacing(self.run.best) as best:
                        shutil.copyfile(last, best)
        self.saved_step, self.saved_at = trainer.global_step, time.monotonic()


class SeedEachStep(Callback):
    """Augmentation and dropout differ between processes, and repeat when a run resumes."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(
        self, trainer: Trainer, model: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        entropy = [self.seed, trainer.current_epoch, batch_idx, trainer.global_rank]
        torch.manual_seed(np.random.SeedSequence(entropy).generate_state(1)[0])
