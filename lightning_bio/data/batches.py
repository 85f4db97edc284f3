"""What a loader yields, and in which order."""

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, cast

import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from lightning_bio.nn.points import Points
from lightning_bio.nn.regressor import points_of
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.signals import STOP_SIGNALS


@dataclass(frozen=True)
class Batch:
    """Some plots. Only their points go to the device; the rest stays in float64 on the CPU."""

    plots: PlotSet
    points: Points | None  # for a network

    def to(self, device: torch.device, **_: Any) -> Self:
        return replace(self, points=self.points and self.points.to(device))


class PlotDataset(Dataset[int]):
    """Its items are positions, from which `batch` makes a batch."""

    def __init__(self, plots: PlotSet) -> None:
        self.plots = plots

    def __len__(self) -> int:
        return len(self.plots)

    def __getitem__(self, row: int) -> int:
        return row

    def batch(self, rows: Sequence[int]) -> Batch:
        plots = self.plots.subset(rows)
        return Batch(plots, points_of(plots.inputs.clouds) if plots.inputs.clouds else None)


def plot_loader(
    plots: PlotSet, batch_size: int = 4, num_workers: int = 0, **options: Any
) -> DataLoader[int]:
    """A loader of plots that a model's recipe has read. `options` are those of `DataLoader`."""
    dataset = PlotDataset(plots)
    return resumable_loader(
        dataset, num_workers, batch_size=batch_size, collate_fn=dataset.batch, **options
    )


def resumable_loader(dataset: Dataset[Any], num_workers: int, **options: Any) -> DataLoader[Any]:
    """A loader whose workers let a run stop and continue between any two steps."""
    return _LateLoader(
        dataset,
        num_workers=num_workers,
        persistent_workers=num_workers > 0,
        worker_init_fn=_ignore_stop_signals,
        **options,
    )


class Shuffle(DistributedSampler[int]):
    """This process's share of an order that depends on the seed and the epoch alone.

    Together the processes take the batch that one would. A resumed epoch skips what it has done.
    """

    def __init__(self, size: int, batch_size: int, trainer: Trainer | None) -> None:
        ranks = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        super().__init__(cast(Dataset[int], range(size)), *ranks, seed=torch.initial_seed())
        self.batch_size, self.trainer = batch_size, trainer

    def __iter__(self) -> Iterator[int]:
        progress = self.trainer and self.trainer.fit_loop.epoch_loop.batch_progress
        done = self.batch_size * progress.current.completed if progress else 0
        yield from islice(super().__iter__(), done, None)


class _LateLoader(DataLoader[int]):
    """Its workers start at the first batch, when Lightning has restored where the run was."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        yield from super().__iter__()


def _ignore_stop_signals(_: int) -> None:
    """For loader workers, which must live until the main process has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
