"""What every LightningModule here shares: its settings, and a checkpoint that stands alone."""

from abc import ABC, abstractmethod
from math import cos, isfinite, pi
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig

from lightning_bio import __version__
from lightning_bio.tasks.state import class_path, describe_data, pack

FORMAT = 1


class Task(LightningModule, ABC):
    # Arguments that the weights do not depend on, which may differ from a checkpoint's.
    adjustable: ClassVar[tuple[str, ...]] = ()
    # Those that may differ too when another run's weights are trained further.
    fine_tunable: ClassVar[tuple[str, ...]] = ()
    # Whether `prepare` does all the fitting, on the CPU, leaving the Trainer nothing to optimise.
    closed_form: ClassVar[bool] = False

    @property
    @abstractmethod
    def needs(self) -> object:
        """What the model asks of a DataModule."""

    @property
    @abstractmethod
    def is_trained(self) -> bool:
        """Whether it has been through `prepare`."""

    @abstractmethod
    def prepare(self, data: Any) -> None:
        """Learn from the training data what precedes the first step, such as scaling."""

    @abstractmethod
    def summary(self, device: torch.device) -> str:
        """One line for the terminal and the report."""

    def describe(self) -> dict[str, Any]:
        """The model as a config section."""
        return {"class_path": class_path(self), "init_args": pack(dict(self.hparams))}

    def fresh(self) -> Self:
        """An untrained model with the same settings."""
        return type(self)(**self.hparams)

    def reset(self) -> None:
        """Draw the weights anew, so that they follow from the seed alone."""
        with torch.no_grad():
            for weights, new in zip(self.parameters(), self.fresh().parameters(), strict=True):
                weights.copy_(new)

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == "fit" and not self.is_trained:
            self.prepare(self.data)

    @property
    def may_fuse_optimizer(self) -> bool:
        """Under mixed precision, Lightning cannot clip the gradients of a fused optimiser."""
        return not self.trainer.gradient_clip_val

    def scheduled(
        self, optimizer: torch.optim.Optimizer, warm_up: float
    ) -> OptimizerLRSchedulerConfig:
        """A warm-up over this share of the steps, at most 1,000, then a cosine decay to 1%."""
        steps = self.trainer.estimated_stepping_batches
        steps = steps if isfinite(steps) and steps > 0 else 100_000
        rise = min(warm_up * steps, 1000) + 1

        def factor(step: int) -> float:
            return min(1, (step + 1) / rise) * (0.505 + 0.495 * cos(pi * min(1, step / steps)))

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = pack(checkpoint.get("hyper_parameters", {}))
        checkpoint["lightning_bio"] = {
            "format": FORMAT,
            "version": __version__,
            "model": self.describe(),
            "data": describe_data(self.data),
        }
