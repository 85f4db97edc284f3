"""One point cloud per plot."""

from dataclasses import dataclass
from typing import Any

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.inputs.recipe import Recipe
from lightning_bio.plots.plotset import PlotSet


@dataclass(kw_only=True, eq=False)
class CloudDataModule(PlotDataModule):
    """Clouds listed in a manifest, lying in a folder, or a single one."""

    how_to_get = (
        "no data given: set --data.path to a manifest (a table with a `path` column and the "
        "measurements), or to a folder of clouds with the measurements in --data.labels."
    )

    def read_inputs(self, plots: PlotSet, input_spec: Any) -> PlotSet:
        if not isinstance(input_spec, Recipe):
            raise BioError(
                f"{type(self).__name__} serves point clouds, which this model does not read. A "
                "model of metrics takes TableDataModule, which computes them from clouds."
            )
        return input_spec.read(plots)
