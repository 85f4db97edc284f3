"""Simulated forest inventories, to pretrain on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_bio.data.batches import Shuffle, resumable_loader
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.files import short_hash
from lightning_bio.lidar.canopy_raster import PIXEL, CanopyRasters
from lightning_bio.nn.canopy.network import USUAL_AMOUNTS
from lightning_bio.simulation.forest.inventories import FieldPlot, Inventory, without_return_numbers

_PLOTS_A_TWIN = 5


class InventoryBatch(NamedTuple):
    """The B plots of one inventory."""

    rasters: Tensor  # (B + T, X, Y, CHANNELS); the last T are the first T plots with fewer pulses
    stems: Tensor  # (B, 5, X, Y) what each pixel's stems add to the plot's amounts, over usual ones

    @property
    def amounts(self) -> Tensor:
        """(B, 5)"""
        return self.stems.sum(dim=(2, 3))


@dataclass(kw_only=True, eq=False)
class InventoryDataModule(SourceDataModule):
    """Inventories of simulated forests. Each is a batch, made when it is needed; no path is read.

    Args:
        inventories: To train on, in an epoch.
        val_inventories: Others, to validate on.
        plots: In each.
        seed: Of the forests.
        num_workers: Processes that simulate. That takes twice as long as a step on a CPU.
    """

    inventories: int = 5000
    val_inventories: int = 60
    plots: int = 16
    seed: int = 0
    num_workers: int = 0

    def load(self, input_spec: Any) -> None:
        if self.path is not None:
            raise BioError("pretraining simulates its own plots: drop --data.path.")
        if (
            min(self.inventories, self.val_inventories) < 1
            or self.plots < _PLOTS_A_TWIN
            or self.seed < 0
        ):
            raise BioError(
                f"--data.plots must be at least {_PLOTS_A_TWIN}, --data.inventories and "
                "--data.val_inventories at least 1, and --data.seed at least 0."
            )

    def training_data(self) -> tuple[()]:
        return ()

    def digest(self) -> str:
        return short_hash((self.inventories, self.val_inventories, self.plots, self.seed))

    @property
    def label(self) -> str:
        return "simulated inventories"

    @property
    def simulated(self) -> bool:
        return True

    def train_dataloader(self) -> DataLoader[InventoryBatch]:
        dataset = _Inventories(self.inventories, self.plots, (self.seed, 0))
        order = Shuffle(self.inventories, 1, self.trainer)
        return resumable_loader(dataset, self.num_workers, batch_size=None, sampler=order)

    def val_dataloader(self) -> DataLoader[InventoryBatch]:
        dataset = _Inventories(self.val_inventories, self.plots, (self.seed, 1))
        return resumable_loader(dataset, self.num_workers, batch_size=None)


@dataclass(frozen=True)
class _Inventories(Dataset[InventoryBatch]):
    count: int
    plots: int
    seed: tuple[int, int]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> InventoryBatch:
        return simulate_batch(self.plots, np.random.default_rng([*self.seed, index]))


def simulate_batch(plots: int, rng: np.random.Generator) -> InventoryBatch:
    field = list(Inventory.draw(rng).plots(plots, rng))
    clouds = [plot.cloud for plot in field] + _thinned(field[: plots // _PLOTS_A_TWIN], rng)
    numbers = np.repeat(np.arange(len(clouds)), [len(cloud) for cloud in clouds])
    rasters = CanopyRasters.of(Cloud.join(clouds), numbers, len(clouds))
    shape = np.array(rasters.values.shape[1:3])
    stems = np.zeros((plots, *shape, len(USUAL_AMOUNTS)), np.float32)
    for plot, corner, pixels in zip(field, rasters.corners, stems, strict=False):
        x, y = ((plot.stems - corner) // PIXEL).clip(0, shape - 1).astype(int).T
        np.add.at(pixels, (x, y), plot.amounts / USUAL_AMOUNTS)
    return InventoryBatch(
        torch.from_numpy(rasters.values), torch.from_numpy(stems).permute(0, 3, 1, 2)
    )


def _thinned(plots: list[FieldPlot], rng: np.random.Generator) -> list[Cloud]:
    """As a sparser flight would record them, down to about a return for two square metres."""
    share, numbered, clouds = rng.uniform(0.1, 0.4), rng.random() < 0.75, []
    for plot in plots:
        cloud = plot.cloud
        times = cloud.attributes.get("gps_time", np.arange(len(cloud)))
        pulse = np.cumsum(np.diff(times, prepend=times[:1]) > 0)
        kept = rng.random(len(cloud)) < max(share, 0.6 * plot.area / len(cloud))
        cloud = cloud.select(kept[pulse])
        clouds.append(cloud if numbered else without_return_numbers(cloud))
    return clouds
