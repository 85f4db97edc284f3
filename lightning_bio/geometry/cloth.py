"""Finding the ground in an unclassified cloud, with the cloth simulation filter (Zhang, 2016)."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import GROUND, Cloud

_UNCLASSIFIED = 1
_one_at_a_time = Lock()


def classify_ground(cloud: Cloud, spacing: float, unknown: NDArray[np.bool_]) -> Cloud:
    """Put the ground among the unknown points in class 2. `spacing` is that between points."""
    try:
        import CSF
    except ImportError as error:
        raise BioError(
            "its ground is not in class 2. Give a terrain raster with --ground, or install "
            "the ground filter: pip install cloth-simulation-filter"
        ) from error
    # The lowest point of each mesh of the cloth: the others cannot be ground, and would hold it up.
    mesh = max(0.25, spacing)
    column, row = (np.floor(cloud.xyz[:, axis] / mesh).astype(np.int64) for axis in (0, 1))
    cell = (row - row.min()) * (np.ptp(column) + 1) + column - column.min()
    order = np.lexsort((*cloud.xyz.T, cell))
    lowest = order[np.diff(cell[order], prepend=-1) > 0]
    cloth, ground = CSF.CSF(), CSF.VecInt()
    cloth.params.cloth_resolution, cloth.params.class_threshold = mesh, min(0.5, mesh)
    cloth.params.rigidness = 1  # the softest, which follows hills
    cloth.setPointCloud(cloud.xyz[lowest] - cloud.xyz[lowest].min(axis=0))
    # Its threads race, which would make each run's ground differ.
    with _one_at_a_time, _silenced(), threadpool_limits(1, "openmp"):
        cloth.do_filtering(ground, CSF.VecInt(), False)
    found = np.full(len(cloud), _UNCLASSIFIED, np.uint8)
    found[lowest[list(ground)]] = GROUND
    classes = np.where(unknown, found, cloud.attributes.get("classification", found))
    return replace(cloud, attributes={**cloud.attributes, "classification": classes})


@contextmanager
def _silenced() -> Iterator[None]:
    """The filter prints its progress from C++."""
    sys.stdout.flush()
    saved, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(null)
