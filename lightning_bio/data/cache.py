"""Clouds decoded once, placed on a model's grid, and kept on disk as plain arrays."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_bio import __version__
from lightning_bio.data.placing import CloudNeeds, PlacedPlot, place_plot
from lightning_bio.geometry.canopy import Canopy
from lightning_bio.geometry.ground import normalise
from lightning_bio.io.clouds import Units, read_cloud
from lightning_bio.io.files import cache_dir, digest, made_once, reading, replacing


@dataclass(frozen=True)
class CachedPlot(PlacedPlot):
    key: str
    fingerprint: str
    noise: int  # points dropped as withheld, noise or not finite

    def load(self) -> Tensor:
        """(3 + C, points) float32: x, y, z and the channels."""
        return torch.from_numpy(np.load(_entry(self.key, ".npy"), mmap_mode="c"))


def cached_plot(path: Path, needs: CloudNeeds, units: Units, level: bool) -> CachedPlot:
    with reading(path):
        status = path.stat()
    # The change time catches a file that was replaced by one of the same size and age.
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    layout = (__version__, Canopy._fields, [field.name for field in fields(CachedPlot)])
    key = digest(repr((layout, identity, needs, units, level)).encode())

    def decode(record: Path) -> None:
        raw = read_cloud(path, units)
        with reading(path):
            cloud = raw.without_noise()
            plot, values = place_plot(normalise(cloud) if level and len(cloud) else cloud, needs)
        with replacing(_entry(key, ".npy")) as temporary:
            np.save(temporary, values)
        own = {
            "fingerprint": digest(np.ascontiguousarray(raw.xyz).data),
            "noise": len(raw) - len(cloud),
        }
        record.write_text(json.dumps(asdict(plot) | own))

    if _entry(key, ".json").is_file() and not _entry(key, ".npy").is_file():
        _entry(key, ".json").unlink(missing_ok=True)  # a cluster may purge old files one by one
    return CachedPlot(key=key, **json.loads(made_once(_entry(key, ".json"), decode).read_text()))


def _entry(key: str, suffix: str) -> Path:
    return cache_dir() / "clouds" / f"{key}{suffix}"
