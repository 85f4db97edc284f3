"""Whole commands, timed from outside, for the other benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
REFERENCE = Path(os.environ.get("BIO_REFERENCE_DATA", ROOT / "../shared/data")).resolve()
BIO = [sys.executable, "-m", "lightning_bio"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def run(*command, threads=None, **variables):
    """The caller must stay small: a child's peak memory starts at its parent's."""
    names = ("OMP", "NUMBA", "RAYON", "OPENBLAS") if threads else ()
    env = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in names} | variables
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, log.read())
