"""The callback that shows a task its training data, so that no task need reach for them."""

from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging

from lightning_bio.data.batches import PlotDataset
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.plots.plotset import PlotSet


class Preparation(Callback):
    """Every task adds it to its Trainer."""

    def setup(self, trainer: Trainer, task: Any, stage: str) -> None:
        if stage != "fit":
            return
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, SourceDataModule):
            task.data_section = data.describe()
            task.prepare(*data.training_data())
        else:
            trainer.fit_loop.setup_data()
            trainer.fit_loop.epoch_loop.val_loop.setup_data()
            train = plots_of(trainer.train_dataloader)
            val = plots_of(trainer.val_dataloaders) if trainer.val_dataloaders else train.subset([])
            task.prepare(train, val)
        # These took their copy of the task before its head had been sized for the data.
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, StochasticWeightAveraging | WeightAveraging):
                callback.setup(trainer, task, stage)

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        task.conclude(averages_at_the_end(trainer))


def averages_at_the_end(trainer: Trainer) -> bool:
    """Whether a callback puts weights in place, after the last step, that no validation saw."""
    return any(
        isinstance(callback, StochasticWeightAveraging) and callback.n_averaged is not None
        for callback in trainer.callbacks  # type: ignore[attr-defined]
    )


def plots_of(loader: Any) -> PlotSet:
    dataset = getattr(loader, "dataset", None)
    if not isinstance(dataset, PlotDataset):
        raise BioError(
            "this model takes one loader of plots: a DataModule's, or one from "
            "lightning_bio.data.plot_loader."
        )
    return dataset.plots
