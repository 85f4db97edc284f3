"""Clouds decoded once, placed on a model's grid, and kept on disk as plain arrays."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_bio import __version__
from lightning_bio.errors import BioError
from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.grid import Grid
from lightning_bio.geometry.ground import normalise
from lightning_bio.io.clouds import Units, read_cloud
from lightning_bio.io.files import cache_dir, made_once, reading, replacing


@dataclass(frozen=True)
class CloudNeeds:
    """What a model asks of its clouds."""

    grid: Grid
    channels: tuple[str, ...] = ()

    @property
    def reads_features(self) -> bool:
        return any(name.startswith("feature_") for name in self.channels)


@dataclass(frozen=True)
class CachedPlot:
    key: str
    fingerprint: str
    points: int
    noise: int  # points dropped as withheld, noise or not finite
    outside: int  # points beyond the grid
    canopy: list[float]  # a `Canopy`
    means: list[float]  # of each channel
    deviations: list[float]
    peaks: list[float]  # each channel's 99th percentile, which shows its bit depth
    feature_space: str | None

    def load(self) -> Tensor:
        """(3 + C, points) float32: x, y, z and the channels."""
        return torch.from_numpy(np.load(_entry(self.key, ".npy"), mmap_mode="c"))


def cached_plot(path: Path, needs: CloudNeeds, units: Units, level: bool) -> CachedPlot:
    with reading(path):
        status = path.stat()
    # The change time catches a file that was replaced by one of the same size and age.
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    layout = (__version__, *CachedPlot.__annotations__)
    key = _digest(repr((layout, identity, needs, units, level)).encode())

    def write(record: Path) -> None:
        record.write_text(json.dumps(asdict(_decode(path, needs, units, level, key))))

    if _entry(key, ".json").is_file() and not _entry(key, ".npy").is_file():
        _entry(key, ".json").unlink(missing_ok=True)  # a cluster may purge old files one by one
    return CachedPlot(**json.loads(made_once(_entry(key, ".json"), write).read_text()))


def _decode(path: Path, needs: CloudNeeds, units: Units, level: bool, key: str) -> CachedPlot:
    raw = read_cloud(path, units)
    with reading(path):
        cloud = raw.without_noise()
        placed, outside = needs.grid.place(normalise(cloud) if level and len(cloud) else cloud)
        channels = [_channel(placed, name) for name in needs.channels]
    values = np.vstack([placed.xyz.T, *channels], dtype=np.float32)
    plot = CachedPlot(
        key,
        fingerprint=_digest(np.ascontiguousarray(raw.xyz).data),
        points=len(cloud),
        noise=len(raw) - len(cloud),
        outside=outside,
        canopy=list(measure_canopy(placed, needs.grid)),
        means=values[3:].mean(axis=1, dtype=float).tolist(),
        deviations=values[3:].std(axis=1, dtype=float).tolist(),
        peaks=[float(np.quantile(np.abs(channel), 0.99)) for channel in values[3:]],
        feature_space=raw.feature_space if needs.reads_features else None,
    )
    with replacing(_entry(key, ".npy")) as temporary:
        np.save(temporary, np.ascontiguousarray(values))
    return plot


def _channel(cloud: Cloud, name: str) -> np.typing.NDArray[np.float32]:
    values = cloud.attribute(name)
    if values is None:
        raise BioError(
            f"the model reads '{name}', which this cloud lacks (it has: "
            f"{', '.join(sorted(cloud.attributes)) or 'x, y and z only'}). To train without it, "
            "set --model.channels, such as to '[]'."
        )
    if not np.isfinite(values).all():
        raise BioError(f"'{name}' is not a finite number at {(~np.isfinite(values)).sum()} points.")
    return values.astype(np.float32)


def _entry(key: str, suffix: str) -> Path:
    return cache_dir() / "clouds" / f"{key}{suffix}"


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
