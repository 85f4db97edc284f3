"""One progress bar for a whole fit. With few plots, Lightning's bar per epoch is a blur."""

import logging
from math import isfinite
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger(__name__)


class StepProgress(ProgressBar):
    """A bar in a terminal, and a line at each validation in a log file."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.label, self.enabled = label, True

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        console, steps = Console(stderr=True), trainer.estimated_stepping_batches
        self.bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[scores]}"),
            console=console,
            disable=not (self.enabled and (console.is_terminal or console.is_jupyter)),
        )
        total = steps if isfinite(steps) and steps > 0 else None
        self.task = self.bar.add_task(
            self.label, total=total, completed=trainer.global_step, scores=""
        )
        self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            scores = f"validation RMSE {trainer.callback_metrics['val/rmse']:.4g}"
            if self.enabled and self.bar.disable:
                log.info("%s, step %d: %s", self.label, trainer.global_step, scores)
            self.bar.update(self.task, scores=scores)

    def on_train_end(self, *_: Any) -> None:
        if hasattr(self, "bar") and not self.bar.disable:
            self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
