"""The recipe of the table models: LiDAR metrics, from a table's columns or from clouds."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cells import Block
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.inputs.features import lists_clouds, read_features, useful_features
from lightning_bio.inputs.recipe import Cells, Recipe
from lightning_bio.inputs.structure import Structure
from lightning_bio.io.files import digest
from lightning_bio.io.table import Table
from lightning_bio.lidar.metric_names import intensity_level, standard_name
from lightning_bio.lidar.plot_metrics import SETTINGS, MetricSettings, plot_metrics
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet

log = logging.getLogger(__name__)

_SAME_AREA = 0.02

Choice = Callable[[PlotSet], tuple[list[str], list[str]]]  # gives the predictors, and notes


@dataclass(frozen=True, kw_only=True)
class MetricRecipe(Recipe):
    reads_clouds = False

    features: tuple[str, ...] = ()
    min_height: float | None = 2.0
    pulse_density: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.features

    @property
    def settings(self) -> MetricSettings:
        return MetricSettings(self.min_height, self.pulse_density, self.units, self.normalise)

    @property
    def attributes(self) -> set[str]:
        self._positions()
        return self.settings.attributes

    @property
    def sensor_readings(self) -> list[str]:
        return [*filter(None, [intensity_level(self.features)])]

    def read_for_training(self, plots: PlotSet, choose: Choice, named: list[str] | None) -> PlotSet:
        """Choose the predictors, and take on how the table's metrics were measured."""
        recipe = replace(self, **plots.reading)
        if lists_clouds(plots.table, named):
            plots, located = recipe._with_cloud_metrics(plots)
        else:
            recipe, located = recipe._measuring_like(plots.table), {}
        features, notes = choose(plots)
        plots = replace(recipe, features=tuple(features))._from_columns(plots, located)
        plots = plots.with_notes(*notes)
        inputs = plots.inputs
        kept, notes = useful_features(inputs.descriptors[~inputs.blank], features)
        if not kept:
            raise BioError(
                f"{plots.table.path}: no predictor varies. For crops, lower --data.min_height."
            )
        recipe = replace(recipe, features=tuple(features[column] for column in kept))
        log.info("%d predictors: %s", len(kept), listing(recipe.features, most=60))
        x = inputs.descriptors[:, kept]
        inputs = replace(inputs, recipe=recipe, descriptors=x, fingerprints=_fingerprints(x))
        plots = replace(plots, read_inputs=inputs)
        return recipe.checked(plots.with_notes(*notes, *_gap_notes(plots)))

    def read_rows(self, plots: PlotSet) -> PlotSet:
        if lists_clouds(plots.table, self.features):
            plots, located = self._with_cloud_metrics(plots)
        else:
            plots, located = self._check_measured_alike(plots), {}
        plots = self._from_columns(plots, located)
        inputs = plots.inputs
        # A bare plot has no intensities above the minimum height; any other must have them.
        gaps = np.isnan(inputs.descriptors[~inputs.bare & ~inputs.blank])
        absent = np.array(self.features)[gaps.all(axis=0)]
        if len(gaps) and (len(absent) > len(self.features) / 4 or (len(absent) and len(gaps) > 9)):
            raise BioError(
                f"{plots.table.path} has no values for the predictors: {listing(absent, 60)}. "
                "Train without them (--data.features), or give clouds that have them."
            )
        return plots.with_notes(*_gap_notes(plots))

    def read_cloud(self, cloud: Cloud) -> Inputs:
        return self._measure(cloud, np.zeros(len(cloud), np.intp), 1)

    def read_cells(self, block: Block, cloud: Cloud, cell: NDArray[np.int64]) -> Cells:
        inputs = self._measure(cloud, cell, block.count)
        numbers = np.flatnonzero((np.bincount(cell, minlength=block.count) > 0) & ~inputs.blank)
        return Cells(numbers, inputs.subset(numbers) if len(numbers) else None)

    def per_plot(self, inputs: Inputs, plots_a_cell: float) -> Inputs:
        if not abs(plots_a_cell - 1) > _SAME_AREA:
            return inputs
        counts = np.array(["count" in standard_name(name) for name in self.features])
        return replace(inputs, descriptors=inputs.descriptors / np.where(counts, plots_a_cell, 1))

    def _measure(self, cloud: Cloud, cell: NDArray[np.int64], count: int) -> Inputs:
        metrics = self.settings.measure(cloud, cell, count)
        structure = Structure.of(dict(zip(self.settings.names, metrics.T, strict=True)), count)
        x = structure.settle_gaps(metrics[:, self._positions()], self.features)
        return Inputs(self, x, structure.measures, structure.bare, np.full(count, ""))

    def _positions(self) -> list[int]:
        """Of the predictors among the metrics that we compute."""
        ours = [standard_name(name) for name in self.settings.names]
        if unknown := [name for name in self.features if standard_name(name) not in ours]:
            raise BioError(
                f"the model reads {listing(unknown, 5)}, but clouds give only the metrics of "
                "`bio metrics`. Train it on those, or on the plots' clouds."
            )
        return [ours.index(standard_name(name)) for name in self.features]

    def _with_cloud_metrics(self, plots: PlotSet) -> tuple[PlotSet, Mapping[str, Floats]]:
        frame, located, notes = plot_metrics(plots.table, plots.ids.tolist(), self.settings)
        cells = plots.table.cells.join(frame.map(repr).astype(object))
        return replace(plots, table=replace(plots.table, cells=cells)).with_notes(*notes), located

    def _from_columns(self, plots: PlotSet, located: Mapping[str, Floats]) -> PlotSet:
        x, problems = read_features(plots, self.features)
        raise_problems(problems)
        structure = Structure.of_table(plots.table)
        x = structure.settle_gaps(x, self.features)
        inputs = Inputs(
            self, x, {**structure.measures, **located}, structure.bare, _fingerprints(x)
        )
        if inputs.blank.all():
            raise BioError(
                f"{plots.table.path}: no plot has any metrics. For crops, lower --data.min_height."
            )
        return replace(plots, read_inputs=inputs)

    def _measuring_like(self, table: Table) -> Self:
        """So that the model measures new clouds as this table's were measured."""
        recorded = MetricSettings.from_table(table)
        if self.pulse_density and (not recorded or recorded.pulse_density != self.pulse_density):
            raise BioError(
                f"{table.path} is not of clouds thinned to --data.pulse_density "
                f"{self.pulse_density:g}. Give the clouds instead."
            )
        if recorded is None:
            return self
        recipe = replace(self, min_height=recorded.min_height, pulse_density=recorded.pulse_density)
        if table.find(SETTINGS) and (self.units, self.normalise) == ("m", False):
            recipe = replace(recipe, units=recorded.units, normalise=recorded.normalise)
        return recipe

    def _check_measured_alike(self, plots: PlotSet) -> PlotSet:
        recorded = MetricSettings.from_table(plots.table)
        thinned = recorded and recorded.pulse_density
        if recorded and recorded.min_height != self.min_height:
            raise BioError(
                f"{plots.table.path} has metrics above a minimum height of {recorded.min_height}, "
                f"but the model's is {self.min_height}. Give the clouds instead."
            )
        if thinned and thinned != self.pulse_density:
            raise BioError(
                f"{plots.table.path} is of clouds thinned to {thinned:g} pulses per m2, but the "
                f"model's --data.pulse_density is {self.pulse_density}. Give the clouds instead."
            )
        if self.pulse_density and not thinned:
            return plots.with_notes(
                f"The model is for {self.pulse_density:g} pulses per m2, but {plots.table.path} is "
                "not marked as thinned. If its clouds are denser, give them instead."
            )
        return plots


def _fingerprints(x: Floats) -> NDArray[np.str_]:
    return np.array([digest(row.astype(np.float32).data) for row in x])


def _gap_notes(plots: PlotSet) -> list[str]:
    inputs, notes = plots.inputs, []
    if (bare := inputs.bare & ~inputs.blank).any():
        notes.append(f"No canopy, so missing heights count as 0: {listing(plots.ids[bare])}.")
    gaps = np.isnan(inputs.descriptors) & ~(inputs.blank | inputs.bare)[:, None]
    if gaps.any():
        notes.append(
            f"{gaps.sum():,} missing values take the training mean, in the columns "
            f"{listing(np.array(inputs.recipe.names)[gaps.any(axis=0)], 8)} of the plots "
            f"{listing(plots.ids[gaps.any(axis=1)])}."
        )
    return notes
