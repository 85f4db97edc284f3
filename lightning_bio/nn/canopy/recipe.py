"""The recipe of `forest.yaml`: what the pretrained networks make of each plot or cell."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cells import Block
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.inputs.echoes import ECHO_NAMES, EchoScale, echo_metrics
from lightning_bio.inputs.recipe import Cells, Recipe, cloud_manifest
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.files import digest, reading
from lightning_bio.io.manifest import map_clouds
from lightning_bio.lidar.canopy_raster import CanopyRasters, Singles
from lightning_bio.lidar.location import locate
from lightning_bio.lidar.metric_names import (
    AREA,
    MEAN_HEIGHT,
    MIN_POINTS,
    PROFILE_NAMES,
    TOP_HEIGHT,
    depends_on_density,
    metric_names,
)
from lightning_bio.lidar.metrics import cell_metrics
from lightning_bio.lidar.plot_metrics import as_heights
from lightning_bio.lidar.profile import profile_metrics
from lightning_bio.nn.canopy.features import METRICS, Pretrained
from lightning_bio.nn.canopy.network import QUANTITIES
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.regressors.forest_prior import Layout

# Without the mean first return, which changes its meaning in a cloud without return numbers.
_PROFILE = tuple(name for name in PROFILE_NAMES if name != MEAN_HEIGHT)
_CROWN_BASE = 2.0  # metres
# FUSION's statistics of the heights above that, less those which change with the pulse density.
_FUSION = metric_names(_CROWN_BASE)
_CROWNS = tuple(
    name for name in _FUSION if name.startswith("Elev") and not depends_on_density(name)
)
_TREE_RETURNS = _FUSION[-1]
_WIDEST_PLOT = 1500.0  # metres


class _PlotFile(NamedTuple):
    raster: Singles  # (X, Y, CHANNELS)
    metrics: dict[str, float]
    outline: dict[str, float]
    noise: int  # points that were dropped
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class CanopyRecipe(Recipe):
    """It holds the networks' weights, so a model predicts the same whatever a release ships."""

    weights: dict[str, NDArray[Any]] = field(compare=False, repr=False)
    weights_digest: str
    intensity: bool = True  # whether to read it
    echo_scales: tuple[EchoScale, ...] = ()  # the training plots', once it is settled

    @classmethod
    def with_weights(cls, path: Path, intensity: bool = True) -> Self:
        """From a file of `bio pretrain`."""
        with reading(path):
            content = path.read_bytes()
            try:
                weights = safetensors.numpy.load(content)
                Pretrained(weights)
            except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
                raise BioError("not the weights that `bio pretrain` writes.") from error
        return cls(weights=weights, weights_digest=digest(content), intensity=intensity)

    @cached_property
    def networks(self) -> Pretrained:
        return Pretrained(self.weights)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.networks.names, *_PROFILE, *_CROWNS, *ECHO_NAMES)

    @property
    def layout(self) -> Layout:
        """Of those."""
        metrics = len(METRICS) + len(_PROFILE)
        return Layout(len(QUANTITIES), self.networks.rank, metrics, len(_CROWNS), len(ECHO_NAMES))

    @property
    def attributes(self) -> set[str]:
        return {"return_number", "intensity"} if self.intensity else {"return_number"}

    def characteristic(self, descriptors: Floats) -> Floats:
        return self.layout(descriptors).metrics

    def read_rows(self, plots: PlotSet) -> PlotSet:
        files, problems = map_clouds(self._read_file, cloud_manifest(plots), plots.ids.tolist())
        raise_problems(problems)
        # Rasters of one shape make a batch.
        features, of_shape = np.empty((len(files), len(self.networks.names))), defaultdict(list)
        for row, file in enumerate(files):
            of_shape[file.raster.shape].append(row)
        for rows in of_shape.values():
            features[rows] = self.networks(np.stack([files[row].raster for row in rows]))
        inputs = self._inputs(features, _columns([file.metrics for file in files]))
        inputs = replace(
            inputs,
            measures={**inputs.measures, **_columns([file.outline for file in files])},
            fingerprints=np.array([file.fingerprint for file in files]),
        )
        plots = replace(plots, read_inputs=inputs)
        if noise := sum(file.noise for file in files):
            note = f"Left out {noise:,} points that are noise, strays, buildings or wires."
            return plots.with_notes(note)
        return plots

    def read_cloud(self, cloud: Cloud) -> Inputs:
        return self._read_all(cloud, np.zeros(len(cloud), np.int64), 1)

    def read_cells(self, block: Block, cloud: Cloud, cell: NDArray[np.int64]) -> Cells:
        """Each cell is read as a plot is, and so every point is read once."""
        filled = np.bincount(cell, minlength=block.count) >= MIN_POINTS
        if not filled.any():
            return Cells(np.empty(0, np.intp), None)
        if not (kept := filled[cell]).all():
            cloud, cell = cloud.select(kept), cell[kept]
        inputs = self._read_all(cloud, (np.cumsum(filled) - 1)[cell], int(filled.sum()))
        return Cells(np.flatnonzero(filled), inputs)

    def settled_on(self, inputs: Inputs) -> Self:
        if self.scales is not None:
            return self
        scales = tuple(EchoScale.of(inputs.column(name)) for name in ECHO_NAMES)
        return replace(super().settled_on(inputs), echo_scales=scales)

    def checked(self, plots: PlotSet) -> PlotSet:
        plots = super().checked(plots)
        if not self.echo_scales or not self.echo_scales[0].plots:
            return plots
        inputs = self._without_strange_echoes(plots.inputs, one_stand=False)
        without = np.isnan(inputs.column(ECHO_NAMES[0])) & ~inputs.bare & ~inputs.blank
        note = (
            "Predicted without intensity, which is missing or not on the training plots' scale: "
            f"{listing(plots.ids[without])}."
        )
        plots = replace(plots, read_inputs=inputs)
        return plots.with_notes(note) if without.any() else plots

    def checked_cells(self, cells: Cells) -> Cells:
        if cells.inputs is None:
            return cells
        return replace(cells, inputs=self._without_strange_echoes(cells.inputs, one_stand=True))

    def _without_strange_echoes(self, inputs: Inputs, one_stand: bool) -> Inputs:
        descriptors = inputs.descriptors.copy()
        for name, scale in zip(ECHO_NAMES, self.echo_scales, strict=True):
            strange = scale.disagrees(inputs.column(name), one_stand)
            descriptors[strange, -len(ECHO_NAMES) :] = np.nan
        return replace(inputs, descriptors=descriptors)

    def _read_file(self, path: Path) -> _PlotFile:
        raw = read_cloud(path, self.units)
        cloud = raw.without_noise()
        with reading(path):
            if len(cloud):
                _check_width(cloud)
                cloud = as_heights(cloud, self.normalise)
        plot = np.zeros(len(cloud), np.int64)
        return _PlotFile(
            CanopyRasters.of(cloud, plot, 1).values[0],
            metrics={name: float(x[0]) for name, x in self._metrics(cloud, plot, 1).items()},
            outline={AREA: cloud.area()} | locate(cloud),
            noise=len(raw) - len(cloud),
            fingerprint=digest(np.ascontiguousarray(raw.xyz).data),
        )

    def _read_all(self, cloud: Cloud, plot: NDArray[np.int64], count: int) -> Inputs:
        features = self.networks(CanopyRasters.of(cloud, plot, count).values)
        return self._inputs(features, self._metrics(cloud, plot, count))

    def _metrics(self, cloud: Cloud, plot: NDArray[np.int64], count: int) -> dict[str, Floats]:
        echoes = echo_metrics(cloud if self.intensity else Cloud(cloud.xyz), plot, count)
        columns = np.hstack([profile_metrics(cloud, plot, count), echoes]).T
        metrics = dict(zip((*PROFILE_NAMES, *ECHO_NAMES), columns, strict=True))
        crowns = np.nan_to_num(cell_metrics(Cloud(cloud.xyz), plot, count, _CROWN_BASE))
        return metrics | dict(zip(_FUSION, crowns.T, strict=True))

    def _inputs(self, features: Floats, metrics: dict[str, Floats]) -> Inputs:
        measured = (metrics[name] for name in (*_PROFILE, *_CROWNS, *ECHO_NAMES))
        descriptors = np.column_stack([features, *measured])
        empty = np.isnan(metrics[TOP_HEIGHT])
        descriptors[empty] = np.nan
        return Inputs(
            self,
            descriptors,
            measures={name: metrics[name] for name in (TOP_HEIGHT, MEAN_HEIGHT)},
            bare=(metrics[_TREE_RETURNS] < MIN_POINTS) & ~empty,
            fingerprints=np.full(len(features), ""),
        )


def _columns(rows: list[dict[str, float]]) -> dict[str, Floats]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _check_width(cloud: Cloud) -> None:
    if (width := np.ptp(cloud.box, axis=0).max()) > _WIDEST_PLOT:
        raise BioError(
            f"it is {width:,.0f} m across, which is no plot. If it is a survey, use `bio plots` "
            "or `bio map`; if it is not in metres, set --data.units."
        )
