"""The demo's time alone, and beside as many busy processes as there are cores.

python benchmarks/busy.py [OPTIONS OF bio fit]
"""

import os
import subprocess
import sys
import tempfile
import time


def fit(variables: dict[str, str], neighbours: int) -> tuple[float, float]:
    """Seconds on the clock and on the CPU."""
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(neighbours)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "lightning_bio", "fit", "--config", "demo.yaml"]
            command += [*sys.argv[1:], "--wandb.mode", "disabled", "--run_dir", folder]
            started, before = time.perf_counter(), os.times()
            subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
            after = os.times()
    finally:
        for process in busy:
            process.kill()
            process.wait()
    cpu = after.children_user - before.children_user
    cpu += after.children_system - before.children_system
    return time.perf_counter() - started, cpu


def report(label: str, variables: dict[str, str], neighbours: int) -> None:
    clock, cpu = fit(variables, neighbours)
    print(f"{label}, {neighbours} busy neighbours: {clock:.1f} s, {cpu:.1f} CPU s", flush=True)


if __name__ == "__main__":
    fit({}, 0)  # fills the caches
    report("OpenMP's long spinning", {"GOMP_SPINCOUNT": "300000"}, 0)
    report("Our default", {}, 0)
    report("Our default", {}, os.cpu_count() or 1)
