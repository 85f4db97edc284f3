"""What every recipe does: the same reading of a plot's file, a table's row and a map's cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cells import Block
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.inputs.sensors import SensorScale
from lightning_bio.io.clouds import Units
from lightning_bio.io.manifest import SURVEY_UNITS
from lightning_bio.io.table import Table
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices


@dataclass(frozen=True)
class Cells:
    """The cells of a block that a recipe could read, and why it could not read others."""

    numbers: Indices
    inputs: Inputs | None  # None if there are no such cells
    refusals: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """How a model's inputs are made. It is settled on the training plots, and saved with it."""

    reads_clouds: ClassVar[bool] = True  # and never a table's metrics

    units: Units = "m"  # of clouds that do not state their own
    normalise: bool = False
    cut_from_units: Units | None = None  # of the survey, if `bio plots` converted the plots from it
    scales: tuple[SensorScale, ...] | None = None  # the training plots'; None until it is settled

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Of the descriptors."""

    @property
    @abstractmethod
    def attributes(self) -> set[str]:
        """What it reads of a survey's points, besides their positions."""

    @property
    def survey_units(self) -> Units:
        """Of tiles that do not state their own."""
        return self.cut_from_units or self.units

    @property
    def sensor_readings(self) -> Iterable[str]:
        """The descriptors or measures that are on a sensor's own scale, such as intensity."""
        return ()

    @abstractmethod
    def read_rows(self, plots: PlotSet) -> PlotSet:
        """The plots with their `read_inputs`. One error names every problem."""

    @abstractmethod
    def read_cloud(self, cloud: Cloud) -> Inputs:
        """One row, for a cloud of heights without noise."""

    def read(self, plots: PlotSet) -> PlotSet:
        """The plots with their inputs, whose recipe is settled if this one was not."""
        recipe = replace(self, **plots.reading)
        if plots.read_inputs is not None and plots.inputs.recipe == recipe:
            return plots
        return recipe.checked(recipe.read_rows(plots))

    def checked(self, plots: PlotSet) -> PlotSet:
        """Refuse plots that it has read, if their values mean something else than in training."""
        recipe = self.settled_on(plots.inputs)
        if self.scales is None and (column := plots.table.find(SURVEY_UNITS)):
            recipe = replace(recipe, cut_from_units=plots.table.text(column)[0] or None)  # type: ignore[arg-type]
        inputs = replace(plots.inputs, recipe=recipe)
        strangers = recipe.strangers(inputs)
        if len(strangers) < len(plots):
            raise_problems([f"{plots.place(row)}: {cause}" for row, cause in strangers.items()])
        for scale in recipe.scales or ():
            scale.check_survey(inputs, str(plots.table.path))
        raise_problems([f"{plots.table.path}: {cause}" for cause in list(strangers.values())[:1]])
        return replace(plots, read_inputs=inputs)

    def read_cells(self, block: Block, cloud: Cloud, cell: NDArray[np.int64]) -> Cells:
        """From (N,) each point's cell in the block. It is safe to call from several threads."""
        numbers, rows, refusals = [], [], []
        for number, points in cloud.split(cell):
            try:
                rows.append(self.read_cloud(points))
                numbers.append(number)
            except BioError as error:
                refusals.append(str(error))
        return Cells(np.array(numbers, np.intp), Inputs.join(rows) if rows else None, refusals)

    def checked_cells(self, cells: Cells) -> Cells:
        """Without the cells whose values mean something else than in training."""
        if cells.inputs is None:
            return cells
        for scale in self.scales or ():
            scale.check_survey(cells.inputs, "the survey", one_stand=True)
        if not (strangers := self.strangers(cells.inputs)):
            return cells
        kept = np.delete(np.arange(len(cells.numbers)), list(strangers))
        inputs = cells.inputs.subset(kept) if len(kept) else None
        return Cells(cells.numbers[kept], inputs, [*cells.refusals, *strangers.values()])

    def characteristic(self, descriptors: Floats) -> Floats:
        """The columns by which a plot is like the training plots, or outside them."""
        return descriptors

    def per_plot(self, inputs: Inputs, plots_a_cell: float) -> Inputs:
        """The inputs of cells so many times a training plot's area, as if they had just that."""
        return inputs

    def settled_on(self, inputs: Inputs) -> Self:
        """A recipe that has read no plots yet takes these for the usual ones."""
        if self.scales is not None:
            return self
        return replace(self, scales=tuple(SensorScale.of(n, inputs) for n in self.sensor_readings))

    def strangers(self, inputs: Inputs) -> dict[int, str]:
        """The rows whose values mean something else than the training plots' do, and why."""
        return {
            row: cause
            for scale in self.scales or ()
            for row, cause in scale.strangers(inputs).items()
        }


def cloud_manifest(plots: PlotSet) -> Table:
    """The plots' table, which must list their clouds."""
    if not plots.table.find("path"):
        raise BioError(
            f"{plots.table.path} has no column 'path', but this model reads each plot's cloud. "
            "For a table of metrics, use table.yaml."
        )
    return plots.table
