"""What `torchrun`, `srun` or Lightning's own launcher has told this process."""

import os
import subprocess
from dataclasses import dataclass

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
    if "TORCHELASTIC_RUN_ID" in env:
        per_node = int(env["LOCAL_WORLD_SIZE"])
        return Launch(int(env["RANK"]), int(env["WORLD_SIZE"]) // per_node, per_node)
    tasks, nodes = int(env.get("SLURM_NTASKS", 1)), int(env.get("SLURM_NNODES", 1))
    # A batch script or a shell has the job's variables too, but no other task runs beside it.
    alone = env.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in env
    alone |= env.get("SLURM_JOB_NAME") in ("bash", "interactive") or "SLURM_PROCID" not in env
    if alone or tasks == 1:
        return None
    if tasks % nodes:
        raise BioError(f"{tasks} tasks do not divide among {nodes} nodes: use --ntasks-per-node.")
    return Launch(int(env["SLURM_PROCID"]), nodes, tasks // nodes)


def is_main() -> bool:
    """Whether this is the process that writes and speaks for all."""
    if launch := external_launch():
        return launch.rank == 0
    return os.environ.get("LOCAL_RANK", "0") == os.environ.get("NODE_RANK", "0") == "0"


def slurm_job() -> str | None:
    """An id that a job keeps when it is requeued, and that the tasks of an array share."""
    return os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID")


def requeue() -> None:
    """Ask Slurm to run this job, or this task of an array, again."""
    task = os.environ.get("SLURM_ARRAY_TASK_ID")
    subprocess.run(["scontrol", "requeue", f"{slurm_job()}" + (f"_{task}" if task else "")])
