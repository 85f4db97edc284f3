"""Clouds decoded once, placed on a model's grid, and kept on disk as plain arrays."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_bio import __version__
from lightning_bio.inputs.placing import PlacedPlot
from lightning_bio.io.files import cache_dir, digest, made_once, reading, replacing

_LAYOUT = 2  # raise it when an entry's contents change


def cached_plot(path: Path, settings: object, place: Callable[[Path], PlacedPlot]) -> PlacedPlot:
    """What `place` gives for this file under these settings, with its points left on disk."""
    with reading(path):
        status = path.stat()
    # The change time catches a file that was replaced by one of the same size and age.
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    key = digest(repr((__version__, _LAYOUT, identity, settings)).encode())
    record, points = (cache_dir() / "clouds" / f"{key}{suffix}" for suffix in (".json", ".npy"))

    def write(new_record: Path) -> None:
        plot = place(path)
        with replacing(points) as temporary:
            np.save(temporary, plot.load())
        facts = vars(replace(plot, contents=digest(plot.load().data)))
        new_record.write_text(json.dumps(facts | {"values": None}))

    if record.is_file() and not points.is_file():
        record.unlink(missing_ok=True)  # a cluster may purge old files one by one
    return PlacedPlot(**json.loads(made_once(record, write).read_text()) | {"values": points})
