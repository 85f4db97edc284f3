"""Training throughput of mmcbe.yaml on 1 and 2 ranks, each with one thread or one GPU.

It also prints the gradient's size, from which docs/benchmarks.md estimates larger clusters.
The cotton plots are simulated.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from commands import run


def train(scratch, steps):
    """One rank of a torchrun."""
    from train_step import CONFIG, cotton, step_seconds

    from lightning_bio.tasks import BioNetTask

    seconds = statistics.median(step_seconds(cotton(scratch), "auto", steps))
    weights = sum(w.numel() for w in BioNetTask(**CONFIG["model"]["init_args"]).parameters())
    plots = int(os.environ["WORLD_SIZE"]) * CONFIG["data"]["init_args"]["batch_size"]
    if os.environ["RANK"] == "0":
        result = {
            "step": seconds,
            "plots_per_second": plots / seconds,
            "gradient_mb": 4e-6 * weights,
        }
        (scratch / "result.json").write_text(json.dumps(result))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return train(args.worker, args.steps)
    with tempfile.TemporaryDirectory() as scratch:
        for ranks in args.ranks:
            torchrun = [
                "-m",
                "torch.distributed.run",
                "--master-addr",
                "127.0.0.1",
                "--nproc-per-node",
                ranks,
            ]
            run(
                sys.executable,
                *torchrun,
                __file__,
                "--worker",
                scratch,
                "--steps",
                args.steps,
                threads=1,
            )
            result = json.loads(Path(scratch, "result.json").read_text())
            print(json.dumps({"ranks": ranks} | {k: round(v, 3) for k, v in result.items()}))
    return None


if __name__ == "__main__":
    main()
