"""Several processes that work as one, on Lightning's DDP."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Trainer

from lightning_bio.errors import BioError
from lightning_bio.training.launch import external_launch

T = TypeVar("T")


def placement(options: dict[str, Any], alone: bool) -> dict[str, Any]:
    """The Trainer's arguments that follow from how this process was started."""
    launch, plugins = external_launch(), options.get("plugins") or []
    plugins = plugins if isinstance(plugins, list) else [plugins]
    if alone:
        return {"devices": 1, "num_nodes": 1, "strategy": "auto", "plugins": LightningEnvironment()}
    if any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return {}
    if launch is None:
        # Slurm's variables alone would make Lightning wait for tasks that nobody started.
        return (
            {"plugins": [*plugins, LightningEnvironment()]} if "SLURM_NTASKS" in os.environ else {}
        )
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(launch.per_node))  # Lightning insists on it
    chosen = options["devices"] if isinstance(options["devices"], list) else None
    return {"devices": chosen or launch.per_node, "num_nodes": launch.nodes}


def join(trainer: Trainer) -> None:
    """Start and connect the other processes now, so that all can agree before any trains."""
    launcher = trainer.strategy.launcher
    if launcher is None:
        return
    if launcher.is_interactive_compatible or "spawn" in getattr(launcher, "_start_method", ""):
        raise BioError("several devices need a script or `bio`, with --trainer.strategy ddp.")
    try:
        launcher.launch(trainer.strategy.setup_environment)
    except ValueError as error:  # the launcher's tasks do not match the devices
        raise BioError(str(error)) from error


def on_main(trainer: Trainer, work: Callable[[], T]) -> T:
    """The main process does the work. Every process gets its result, or its error."""
    outcome: Any = None
    if trainer.is_global_zero:
        try:
            outcome = work()
        except (BioError, OSError) as error:
            outcome = error
    outcome = trainer.strategy.broadcast(outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome  # type: ignore[no-any-return]


def from_all(trainer: Trainer, mine: T) -> list[T]:
    """Each process's value, in the order of their ranks."""
    values = [mine] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(values, mine)
    return values


def largest(trainer: Trainer, *mine: int) -> list[int]:
    """The largest of each of these numbers among the processes."""
    if trainer.world_size == 1:
        return list(mine)
    numbers = torch.tensor(mine, device=trainer.strategy.root_device)
    torch.distributed.all_reduce(numbers, torch.distributed.ReduceOp.MAX)
    return numbers.tolist()
