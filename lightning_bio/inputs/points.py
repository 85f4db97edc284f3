"""The recipe of the networks: each plot's points, centred and turned onto a grid."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from lightning_bio.errors import raise_problems
from lightning_bio.geometry.canopy import Canopy
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.geometry.grid import Grid
from lightning_bio.geometry.ground import normalise
from lightning_bio.inputs.cache import cached_plot
from lightning_bio.inputs.placing import PlacedPlot, peak_name, place_plot
from lightning_bio.inputs.recipe import Recipe, cloud_manifest
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.files import digest, reading
from lightning_bio.io.manifest import map_clouds
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet

_SENSOR_COUNTS = ("intensity", "red", "green", "blue", "nir")
_LEAST_COVER = 0.005  # of the points above the lowest voxels; fewer are dust or a fence


@dataclass(frozen=True, kw_only=True)
class PointRecipe(Recipe):
    grid: Grid
    channels: tuple[str, ...] = ()
    feature_space: str | None = None  # the teacher and projection behind `feature_` channels

    @property
    def names(self) -> tuple[str, ...]:
        return (*Canopy._fields, *(f"mean {channel}" for channel in self.channels))

    @property
    def attributes(self) -> set[str]:
        return {"return_number", *self.channels}

    @property
    def sensor_readings(self) -> list[str]:
        return [peak_name(name) for name in self.channels if name in _SENSOR_COUNTS]

    def read_rows(self, plots: PlotSet) -> PlotSet:
        settings = (self.grid, self.channels, self.units, self.normalise)
        clouds, problems = map_clouds(
            lambda path: cached_plot(path, settings, self._place_file),
            cloud_manifest(plots),
            plots.ids.tolist(),
        )
        raise_problems(problems)
        plots = replace(plots, read_inputs=self._inputs(clouds))
        return plots.with_notes(*self._unused_points(plots))

    def read_cloud(self, cloud: Cloud) -> Inputs:
        return self._inputs([place_plot(cloud, self.grid, self.channels)])

    def settled_on(self, inputs: Inputs) -> Self:
        if self.scales is not None:
            return self
        ((usual, _),) = Counter(cloud.feature_space for cloud in inputs.clouds).most_common(1)
        return replace(super().settled_on(inputs), feature_space=usual)

    def strangers(self, inputs: Inputs) -> dict[int, str]:
        return super().strangers(inputs) | {
            row: f"its features come from another teacher or projection ({cloud.feature_space}) "
            f"than the training plots' ({self.feature_space}). Refit its scene."
            for row, cloud in enumerate(inputs.clouds)
            if cloud.feature_space != self.feature_space
        }

    def _place_file(self, path: Path) -> PlacedPlot:
        raw = read_cloud(path, self.units)
        with reading(path):
            cloud = raw.without_noise()
            heights = normalise(cloud) if self.normalise and len(cloud) else cloud
            plot = place_plot(heights, self.grid, self.channels)
        fingerprint = digest(np.ascontiguousarray(raw.xyz).data)
        return replace(plot, noise=len(raw) - len(cloud), fingerprint=fingerprint)

    def _inputs(self, clouds: Sequence[PlacedPlot]) -> Inputs:
        descriptors = np.array([cloud.descriptors for cloud in clouds])
        return Inputs(
            self,
            descriptors,
            {name: np.array([c.measures[name] for c in clouds]) for name in clouds[0].measures},
            bare=descriptors[:, self.names.index("cover")] < _LEAST_COVER,
            fingerprints=np.array([cloud.fingerprint for cloud in clouds]),
            clouds=tuple(clouds),
        )

    def _unused_points(self, plots: PlotSet) -> Iterator[str]:
        clouds = plots.inputs.clouds
        points = np.array([cloud.points + cloud.noise for cloud in clouds])
        for counts, what in (
            ([cloud.noise for cloud in clouds], "noise, strays, buildings or wires"),
            ([cloud.outside for cloud in clouds], f"outside the {self.grid}"),
        ):
            if any(counts):
                worst = int(np.argmax(counts / points))
                yield (
                    f"Left out {sum(counts):,} of {points.sum():,} points that are {what}; "
                    f"at most {100 * counts[worst] / points[worst]:.2g}%, in {plots.ids[worst]}."
                )
