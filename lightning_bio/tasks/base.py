"""What every LightningModule here shares: its settings, and a checkpoint that stands alone."""

from abc import ABC, abstractmethod
from math import cos, isfinite, pi
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from numpy import ndarray

from lightning_bio.blueprints import blueprint_of, class_path
from lightning_bio.models.migration import migrate
from lightning_bio.models.packing import map_leaves, pack
from lightning_bio.models.storage import KEY, check_format, stamped
from lightning_bio.tasks.preparation import Preparation


class Task(LightningModule, ABC):
    # Arguments that the weights do not depend on, which may differ from a checkpoint's.
    adjustable: ClassVar[tuple[str, ...]] = ()
    # Those that may differ too when another run's weights are trained further.
    fine_tunable: ClassVar[tuple[str, ...]] = ()
    # Those that belong to a machine, and stay out of checkpoints.
    local: ClassVar[tuple[str, ...]] = ()
    # Those that are objects. A config gives them as blueprints, which the task builds.
    components: ClassVar[tuple[str, ...]] = ()

    data_section: dict[str, Any]  # how its training data were read

    @property
    @abstractmethod
    def input_spec(self) -> Any:
        """What the model asks of a DataModule."""

    @property
    @abstractmethod
    def is_trained(self) -> bool:
        """Whether it has been through `prepare`."""

    @abstractmethod
    def prepare(self, *data: Any, **_: Any) -> None:
        """Learn from the training data all that precedes the first step. Every fit calls it."""

    @abstractmethod
    def summary(self, device: torch.device) -> str:
        """One line for the terminal and the report."""

    def conclude(self, averaged: bool) -> None:
        """Called when a fit's weights are final, which a callback may have `averaged`."""

    @property
    def has_weights(self) -> bool:
        """Without any, `prepare` is the whole fit, which needs no device and no steps."""
        return next(self.parameters(), None) is not None

    def describe(self) -> dict[str, Any]:
        """The model as a config section."""
        return {"class_path": class_path(self), "init_args": pack(dict(self.hparams))}

    def stored_section(self) -> dict[str, Any]:
        """The same for another machine."""
        section = self.describe()
        kept = {n: value for n, value in section["init_args"].items() if n not in self.local}
        return section | {"init_args": kept}

    def fresh(self) -> Self:
        """An untrained model with the same settings."""
        return type(self)(**self.hparams)

    def record_components(self, **components: Any) -> None:
        """Keep objects among the hyperparameters as blueprints, since no file may hold one."""
        self.hparams.update({name: blueprint_of(given) for name, given in components.items()})

    def configure_callbacks(self) -> list[Callback]:
        return [Preparation()]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.log("train/learning_rate", float(optimizer.param_groups[0]["lr"]), batch_size=1)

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
        section = self.stored_section()
        checkpoint["hyper_parameters"] = section["init_args"]
        checkpoint[KEY] = stamped({"model": section, "data": self.data_section})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        check_format(checkpoint[KEY]["format"])
        migrate(checkpoint)
        self.data_section = checkpoint[KEY]["data"]


def with_tensors(packed: Any) -> Any:
    """torch opens a checkpoint safely only if it holds no arrays."""
    return map_leaves(
        lambda leaf: torch.tensor(leaf) if isinstance(leaf, ndarray) else leaf, packed
    )
