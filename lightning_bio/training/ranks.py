"""Several processes that work as one, on Lightning's DDP."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.pytorch import Trainer

from lightning_bio.errors import BioError
from lightning_bio.training.launch import Launch, external_launch, under_torchrun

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
    if under_torchrun():
        return _one_process_a_device(options, launch)
    slurm = _slurm_step(launch)
    if launch.per_node > 1:
        return _one_process_a_device(options, launch) | {"plugins": [*plugins, slurm]}
    # The only task on its node starts a process for each further device, as it would alone.
    os.environ.update(
        NODE_RANK=str(launch.rank), MASTER_ADDR=slurm.main_address, MASTER_PORT=str(slurm.main_port)
    )
    return {"num_nodes": launch.nodes, "plugins": [*plugins, LightningEnvironment()]}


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


def _one_process_a_device(options: dict[str, Any], launch: Launch) -> dict[str, Any]:
    chosen = options["devices"] if isinstance(options["devices"], list) else None
    return {"devices": chosen or launch.per_node, "num_nodes": launch.nodes}


def _slurm_step(launch: Launch) -> SLURMEnvironment:
    """Lightning reads the job's variables, and would not look at all in a job made by `salloc`."""
    os.environ.update(
        SLURM_NTASKS=str(launch.nodes * launch.per_node),
        SLURM_NNODES=str(launch.nodes),
        SLURM_NTASKS_PER_NODE=str(launch.per_node),
    )
    if nodes := os.environ.get("SLURM_STEP_NODELIST"):
        os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(nodes))
    return SLURMEnvironment(auto_requeue=False)  # `bio` requeues, once the run is saved
