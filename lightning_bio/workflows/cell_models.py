"""A trained model applied to the cells of a map, each exactly as `bio predict` takes a plot."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from lightning_bio.data.batches import Batch
from lightning_bio.data.placing import place_plot
from lightning_bio.data.tables import TableDataModule
from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.inventory.features import fill_bare
from lightning_bio.io.table import spelling
from lightning_bio.nn.devices import best_device
from lightning_bio.nn.points import Points
from lightning_bio.stats.metric_names import metric_names
from lightning_bio.stats.plot_metrics import MetricSettings
from lightning_bio.tasks.bionet import BioNetTask
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.tasks.tables import TableTask

_POINTS_A_BATCH = 150_000


@dataclass
class Cells:
    """The cells of a block that the model can read, and why it cannot read others."""

    numbers: NDArray[np.intp]
    descriptors: Floats
    points: list[torch.Tensor] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


class CellModel(Protocol):
    @property
    def model(self) -> RegressionTask: ...

    @property
    def attributes(self) -> set[str]:
        """What it reads of the points."""

    def read(self, cloud: Cloud, cell: NDArray[np.int64], count: int) -> Cells:
        """Safe to call from several threads."""

    def predict(self, cells: Cells) -> Floats: ...


def cell_model(checkpoint: Checkpoint) -> CellModel:
    model = checkpoint.model()
    if isinstance(model, BioNetTask):
        return _OfPoints(model.eval().to(best_device()))
    if isinstance(model, TableTask) and isinstance(data := checkpoint.data(), TableDataModule):
        return _OfMetrics(model, MetricSettings(data.min_height, data.pulse_density))
    raise BioError(
        f"{checkpoint.path} holds no model of biomass: map with BioNet or a table model."
    )


class _OfMetrics:
    def __init__(self, model: TableTask, settings: MetricSettings) -> None:
        self.model, self.settings, self.attributes = model, settings, settings.attributes
        ours, self.names = (
            [*map(spelling, metric_names(settings.min_height))],
            model.trained_on.features,
        )
        if unknown := [name for name in self.names if spelling(name) not in ours]:
            raise BioError(
                f"the model reads {listing(unknown, 5)}, but a map has only the 48 metrics of "
                "`bio metrics`. Train it on those, or on the plots' clouds."
            )
        self.columns = [ours.index(spelling(name)) for name in self.names]

    def read(self, cloud: Cloud, cell: NDArray[np.int64], count: int) -> Cells:
        x = fill_bare(self.settings.measure(cloud, cell, count)[:, self.columns], self.names)[0]
        numbers = np.flatnonzero(np.bincount(cell, minlength=count) * ~np.isnan(x).all(axis=1))
        return Cells(numbers, x[numbers])

    def predict(self, cells: Cells) -> Floats:
        return _predicted(self.model, torch.tensor(cells.descriptors), cells.descriptors)


class _OfPoints:
    def __init__(self, model: BioNetTask) -> None:
        self.model, self.attributes = model, {"return_number", *model.channels}

    def read(self, cloud: Cloud, cell: NDArray[np.int64], count: int) -> Cells:
        needs, fitted = self.model.needs, self.model.fitted
        numbers, descriptors, points, refusals = [], [], [], []
        for number, part in cloud.split(cell):
            try:
                plot, values = place_plot(part, needs)
                raise_problems(
                    plot.channel_problems(needs, fitted.channel_peaks, fitted.feature_space)
                )
            except BioError as error:
                refusals.append(str(error))
                continue
            numbers.append(number)
            descriptors.append(plot.descriptors)
            points.append(torch.from_numpy(values))
        return Cells(np.array(numbers, np.intp), np.array(descriptors), points, refusals)

    def predict(self, cells: Cells) -> Floats:
        size = max(1, min(64, _POINTS_A_BATCH // max(values.shape[1] for values in cells.points)))
        batches = (slice(start, start + size) for start in range(0, len(cells.points), size))
        return np.concatenate(
            [
                _predicted(self.model, Points.join(cells.points[b]), cells.descriptors[b])
                for b in batches
            ]
        )


@torch.inference_mode()
def _predicted(model: RegressionTask, inputs: Points | torch.Tensor, descriptors: Floats) -> Floats:
    count = len(descriptors)
    batch = Batch(
        torch.arange(count), inputs, torch.tensor(descriptors), torch.full((count,), np.nan)
    )
    return model.predict_step(batch.to(model.device))[1].numpy()
