"""How a run is carried out, apart from its model and its data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lightning_bio.blueprints import class_path
from lightning_bio.data.source import SourceDataModule
from lightning_bio.models.packing import pack
from lightning_bio.tasks.base import Task


@dataclass(frozen=True)
class WandbOptions:
    """Weights & Biases.

    Args:
        mode: `auto` is online when logged in and otherwise offline. WANDB_MODE is respected.
        project: By default WANDB_PROJECT, or else `lightning_bio`.
        entity: The team that owns the project.
        checkpoint: Also upload the best checkpoint.
        columns: Columns of the input to upload with the predictions, such as `[x, y]`. By
            default none is, as inventories keep their plots' coordinates confidential.
    """

    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    checkpoint: bool = False
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    trainer: dict[str, Any] = field(default_factory=dict)  # arguments of Lightning's Trainer
    seed: int = 0
    wandb: WandbOptions = field(default_factory=WandbOptions)
    init_from: str | Path | None = None  # a run or checkpoint whose weights are fine-tuned
    # Blueprints, as Lightning CLI takes them, in place of the model's own.
    optimizer: dict[str, Any] | None = None
    lr_scheduler: dict[str, Any] | None = None

    @property
    def keeps_checkpoints(self) -> bool:
        return self.trainer.get("enable_checkpointing") is not False

    @property
    def runs_folder(self) -> str | Path | None:
        """Where a run goes that has no directory of its own."""
        return self.trainer.get("default_root_dir")

    def config(self, model: Task, data: SourceDataModule) -> dict[str, Any]:
        """A config that repeats this run."""
        optional = {
            "init_from": self.init_from and pack(Path(self.init_from)),
            "optimizer": _recorded(self.optimizer),
            "lr_scheduler": _recorded(self.lr_scheduler),
        }
        return {
            "seed_everything": self.seed,
            "model": model.describe(),
            "data": data.describe(),
            "trainer": _recorded(self.trainer),
            "wandb": pack(self.wandb),
        } | {name: value for name, value in optional.items() if value}


def _recorded(value: Any) -> Any:
    """Of an object passed from Python, such as a callback, only the class can be recorded."""
    if isinstance(value, dict):
        return {key: _recorded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_recorded(item) for item in value]
    plain = value is None or isinstance(value, str | int | float | Path)
    return pack(value) if plain else {"class_path": class_path(value)}
