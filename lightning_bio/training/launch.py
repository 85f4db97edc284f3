"""What `torchrun`, `srun` or Lightning's own launcher has told this process."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lightning_bio.errors import BioError


@dataclass(frozen=True)
class Launch:
    """Processes that were started from outside, one for each device."""

    rank: int
    nodes: int
    per_node: int


def external_launch() -> Launch | None:
    """None where this process is alone, or is left to start the others."""
    env = os.environ
    if under_torchrun():
        per_node = int(env["LOCAL_WORLD_SIZE"])
        return Launch(int(env["RANK"]), int(env["WORLD_SIZE"]) // per_node, per_node)
    # A batch script or a shell has the job's variables too, but no other task runs beside it.
    in_batch_script = env.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in env
    if "SLURM_PROCID" not in env or in_batch_script or _in_interactive_shell():
        return None
    # One `srun` may use only a part of its job.
    tasks = int(env.get("SLURM_STEP_NUM_TASKS") or env.get("SLURM_NTASKS", "1"))
    nodes = int(env.get("SLURM_STEP_NUM_NODES") or env.get("SLURM_NNODES", "1"))
    if tasks == 1:
        return None
    if tasks % nodes:
        raise BioError(f"{tasks} tasks do not divide among {nodes} nodes: use --ntasks-per-node.")
    return Launch(int(env["SLURM_PROCID"]), nodes, tasks // nodes)


def is_main() -> bool:
    """Whether this is the process that writes and speaks for all."""
    launch = external_launch()
    started_first = launch.rank == 0 if launch else os.environ.get("NODE_RANK", "0") == "0"
    return started_first and os.environ.get("LOCAL_RANK", "0") == "0"


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def slurm_job() -> str | None:
    """An id that a job keeps when it is requeued, and that the tasks of an array share."""
    return os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID")


def requeue() -> None:
    """Ask Slurm to run this job, or this task of an array, again."""
    task = os.environ.get("SLURM_ARRAY_TASK_ID")
    subprocess.run(["scontrol", "requeue", f"{slurm_job()}" + (f"_{task}" if task else "")])


def _in_interactive_shell() -> bool:
    """Whether this command was typed into the shell of `srun --pty`, which only task 0 gets."""
    env = os.environ
    if "SLURM_PTY_PORT" not in env or env["SLURM_PROCID"] != "0":
        return False
    task = env.get("SLURM_TASK_PID")
    # The tasks of an `srun` typed there inherit the variable, but read a pipe, not the terminal.
    return task != str(os.getpid()) and not Path(f"/proc/{task}/fd/0").is_fifo()
