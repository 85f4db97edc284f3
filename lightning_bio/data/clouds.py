"""One point cloud per plot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.cache import cached_plot
from lightning_bio.data.placing import CloudNeeds
from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.clouds import Units
from lightning_bio.io.manifest import map_clouds, read_manifest
from lightning_bio.io.table import Table
from lightning_bio.nn.points import Points


@dataclass(kw_only=True, eq=False)
class CloudDataModule(PlotDataModule):
    """Clouds listed in a manifest, lying in a folder, or a single one.

    Args:
        units: The unit of clouds that do not state their own in a CRS.
        normalise: Subtract the ground first, for clouds whose z is an elevation.
    """

    units: Units = "m"
    normalise: bool = False

    how_to_get = (
        "no data given: set --data.path to a manifest (a table with a `path` column and the "
        "measurements), or to a folder of clouds with the measurements in --data.labels."
    )

    def read_table(self, path: Path, labelled: bool) -> Table:
        table = read_manifest(path)
        if labelled and table.path.is_dir() and self.labels is None:
            raise BioError(
                f"{path} holds clouds but no measurements: set --data.labels to a table with the "
                f"file names (such as '{table.text('id')[0]}') in a column `id`."
            )
        return table

    def read_inputs(self, needs: object, labelled: bool) -> list[str]:
        if not isinstance(needs, CloudNeeds):
            raise BioError(
                f"{type(self).__name__} serves point clouds to a model with a voxel grid. Attach "
                "it to a trainer with such a model, or call `load(model.needs)`."
            )
        read = partial(cached_plot, needs=needs, units=self.units, level=self.normalise)
        self.clouds, problems = map_clouds(read, self.plots.table, self.plots.ids.tolist())
        if problems:
            return problems
        self.fingerprints = [cloud.fingerprint for cloud in self.clouds]
        self.descriptors = np.array([cloud.descriptors for cloud in self.clouds])
        self._note_unused_points(needs)
        spaces = Counter(cloud.feature_space for cloud in self.clouds)
        peaks = np.median([cloud.peaks for cloud in self.clouds], axis=0)
        return self.channel_problems(needs, peaks, spaces.most_common(1)[0][0])

    def inputs(self, plots: Sequence[int]) -> Points:
        return Points.join([self.clouds[plot].load() for plot in plots])

    def baseline_features(self) -> Floats:
        return self.descriptors[:, :2]

    def channel_problems(self, needs: CloudNeeds, usual: Floats, space: str | None) -> list[str]:
        """Name the plots whose channels mean something else than the training plots' do."""
        return [
            f"{self.plots.place(plot)}: {problem}"
            for plot, cloud in enumerate(self.clouds)
            for problem in cloud.channel_problems(needs, usual, space)
        ]

    def footprint(self) -> list[float]:
        area, elongation = np.median([(c.area, c.elongation) for c in self.clouds], axis=0).tolist()
        if (listed := super().footprint()) and 0.8 < area / np.prod(listed) < 1.2:
            area = np.prod(listed).item()
        return [(area * elongation) ** 0.5, (area / elongation) ** 0.5]

    def _note_unused_points(self, needs: CloudNeeds) -> None:
        points = np.array([cloud.points + cloud.noise for cloud in self.clouds])
        for counts, what in (
            ([cloud.noise for cloud in self.clouds], "withheld, noise or not finite"),
            ([cloud.outside for cloud in self.clouds], f"outside the {needs.grid}"),
        ):
            if any(counts):
                worst = int(np.argmax(counts / points))
                percent = 100 * counts[worst] / points[worst]
                self.note(
                    f"Left out {sum(counts):,} of {points.sum():,} points that are {what}; "
                    f"at most {percent:.2g}%, in {self.plots.ids[worst]}."
                )
