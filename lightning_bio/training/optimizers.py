"""`--optimizer` and `--lr_scheduler`, which replace a model's own as in any Lightning CLI."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from lightning_bio.blueprints import Trusted, build
from lightning_bio.errors import BioError
from lightning_bio.tasks.base import Task
from lightning_bio.training.settings import Settings


def check_optimizable(model: Task, settings: Settings) -> None:
    if (settings.optimizer or settings.lr_scheduler) and not model.has_weights:
        raise BioError(
            "--optimizer and --lr_scheduler need a neural network, but this model has none."
        )


@contextmanager
def optimizing_with(model: Task, settings: Settings) -> Iterator[None]:
    """An optimiser alone keeps its rate constant. A scheduler alone drives the model's own."""
    if not (settings.optimizer or settings.lr_scheduler):
        yield
        return

    def configure_optimizers(model: Task) -> Any:
        if settings.optimizer:
            optimizer = build(Trusted(settings.optimizer), model.parameters())
        else:
            optimizer = _own_optimizer(model)
        if not settings.lr_scheduler:
            return optimizer
        scheduler = build(Trusted(settings.lr_scheduler), optimizer)
        stepping: dict[str, Any] = {"scheduler": scheduler}
        if isinstance(scheduler, CyclicLR | OneCycleLR):  # made for steps; others go by epochs
            stepping["interval"] = "step"
        if isinstance(scheduler, ReduceLROnPlateau):  # it looks once at each validation
            stepping["monitor"] = getattr(scheduler, "monitor", "val/rmse")
            epochs = model.trainer.check_val_every_n_epoch
            steps = {"interval": "step", "frequency": model.trainer.val_check_interval}
            stepping |= {"frequency": epochs} if epochs else steps | {"strict": False}
        return {"optimizer": optimizer, "lr_scheduler": stepping}

    model.configure_optimizers = MethodType(configure_optimizers, model)  # type: ignore[method-assign]
    try:
        yield
    finally:
        del model.configure_optimizers


def _own_optimizer(model: Task) -> Optimizer:
    configured: Any = type(model).configure_optimizers(model)
    optimizer: Optimizer = configured["optimizer"]
    for group in optimizer.param_groups:  # its own schedule had begun to warm up
        group["lr"] = group.pop("initial_lr")
    return optimizer
