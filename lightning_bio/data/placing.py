"""A cloud as a model takes it: on its grid, with its channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.geometry.grid import Grid

_SENSOR_COUNTS = ("intensity", "red", "green", "blue", "nir")
_ANOTHER_BIT_DEPTH = 10  # 12 bits against 8 is a factor of 16


@dataclass(frozen=True)
class CloudNeeds:
    """What a model asks of its clouds."""

    grid: Grid
    channels: tuple[str, ...] = ()

    @property
    def reads_features(self) -> bool:
        return any(name.startswith("feature_") for name in self.channels)


@dataclass(frozen=True)
class PlacedPlot:
    """What is known of a cloud on a model's grid, besides its points."""

    points: int
    outside: int  # points beyond the grid
    area: float
    elongation: float  # its length over its width
    canopy: list[float]  # a `Canopy`
    means: list[float]  # of each channel
    deviations: list[float]
    peaks: list[float]  # each channel's 99th percentile, which shows its bit depth
    feature_space: str | None

    @property
    def descriptors(self) -> list[float]:
        return [*self.canopy, *self.means]

    def channel_problems(self, needs: CloudNeeds, usual: Floats, space: str | None) -> list[str]:
        """Where its channels mean something else than the training plots' do."""
        problems = [
            f"its {name} reaches {peak:g} where the training plots' reaches {typical:g}. Rescale "
            "it to the same bit depth, or train without it (--model.channels)."
            for name, peak, typical in zip(needs.channels, self.peaks, usual, strict=True)
            if name in _SENSOR_COUNTS
            and max(peak, typical) > _ANOTHER_BIT_DEPTH * min(peak, typical)
        ]
        if self.feature_space != space:
            problems.append(
                f"its features come from another teacher or projection ({self.feature_space}) "
                f"than the training plots' ({space}). Refit its scene."
            )
        return problems


def place_plot(cloud: Cloud, needs: CloudNeeds) -> tuple[PlacedPlot, NDArray[np.float32]]:
    """From a cloud of heights without noise. The array is (3 + C, points): x, y, z, channels."""
    _check_digits(cloud, needs.grid)
    placed, outside = needs.grid.place(cloud)
    values = np.empty((3 + len(needs.channels), len(placed)), np.float32)
    values[:] = [*placed.xyz.T, *(_channel(placed, name) for name in needs.channels)]
    length, width = values[:2].std(axis=1).tolist()
    plot = PlacedPlot(
        points=len(cloud),
        outside=outside,
        area=placed.area(),
        elongation=length / max(width, 1e-6) if needs.grid.rows else 1.0,
        canopy=list(measure_canopy(placed, needs.grid)),
        means=values[3:].mean(axis=1, dtype=float).tolist(),
        deviations=values[3:].std(axis=1, dtype=float).tolist(),
        peaks=[float(np.quantile(np.abs(channel), 0.99)) for channel in values[3:]],
        feature_space=cloud.feature_space if needs.reads_features else None,
    )
    return plot, values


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
