"""A cloud as a network takes it: on its grid, with its channels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.grid import Grid
from lightning_bio.lidar.location import ELONGATION, locate
from lightning_bio.lidar.metric_names import AREA
from lightning_bio.lidar.profile import top_and_mean_height


@dataclass(frozen=True, eq=False)
class PlacedPlot:
    """A cloud on a model's grid, and what is known of it."""

    values: NDArray[np.float32] | Path  # or the file in the cache that holds them
    descriptors: list[float]  # a `Canopy`, then each channel's mean
    measures: dict[str, float]
    deviations: list[float]  # of each channel
    feature_space: str | None
    points: int
    outside: int  # points beyond the grid
    noise: int = 0  # points that were dropped on reading
    fingerprint: str = ""  # of the file's positions
    contents: str = ""  # a digest of all that the network reads

    def load(self) -> NDArray[np.float32]:
        """(3 + C, points): x, y, z and the channels."""
        if isinstance(self.values, Path):
            return np.asarray(np.load(self.values, mmap_mode="c"))
        return self.values


def peak_name(channel: str) -> str:
    """The measure that holds a channel's 99th percentile, which shows its scale."""
    return f"peak {channel}"


def place_plot(cloud: Cloud, grid: Grid, channels: tuple[str, ...]) -> PlacedPlot:
    """From a cloud of heights without noise."""
    _check_digits(cloud, grid)
    placed, outside = grid.place(cloud)
    values = np.empty((3 + len(channels), len(placed)), np.float32)
    values[:] = [*placed.xyz.T, *(_channel(placed, name) for name in channels)]
    length, width = values[:2].std(axis=1).tolist()
    measures = {AREA: placed.area(), ELONGATION: length / max(width, 1e-6) if grid.rows else 1.0}
    for name, channel in zip(channels, values[3:], strict=True):
        measures[peak_name(name)] = float(np.quantile(np.abs(channel), 0.99))
    reads_features = any(name.startswith("feature_") for name in channels)
    return PlacedPlot(
        values,
        descriptors=[*measure_canopy(placed, grid), *values[3:].mean(axis=1, dtype=float).tolist()],
        measures=measures | top_and_mean_height(cloud) | locate(cloud),
        deviations=values[3:].std(axis=1, dtype=float).tolist(),
        feature_space=cloud.feature_space if reads_features else None,
        points=len(cloud),
        outside=outside,
    )


def _check_digits(cloud: Cloud, grid: Grid) -> None:
    """Single precision rounds map coordinates to as much as half a metre."""
    for name, values, voxel in zip("xy", cloud.xyz[:1000].T, grid.voxel, strict=False):
        single = values.astype(np.float32)
        step = np.spacing(np.abs(single).max(initial=0))
        if step > voxel / 2 and (single == values).all():
            raise BioError(
                f"its {name} is rounded to {step:g} m, as map coordinates are in single precision. "
                "Save it again from the original, as LAS, in double precision or with an offset."
            )


def _channel(cloud: Cloud, name: str) -> NDArray[np.float32]:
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
