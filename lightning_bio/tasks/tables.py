"""What the models of plot metrics share. They are solved at once, not trained in steps."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from torch import Tensor

from lightning_bio.data.batches import Batch
from lightning_bio.data.tables import TableDataModule, TableNeeds
from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.splits import assign_folds
from lightning_bio.tasks.regression import RegressionTask

Predictor = Callable[[Floats], Floats]
Learner = Callable[[Floats, Floats], Predictor]

_ENOUGH_ERRORS = 500
_WORTH_THREADS = 100_000  # cells; on smaller tables, BLAS threads only wait for each other


class TableTask(RegressionTask):
    """Solved when `fit` sets up. Cross-validation within the training plots sets the intervals."""

    closed_form = True
    inner_folds = 5

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    @abstractmethod
    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[Predictor, Floats]:
        """The fitted model, and `out_of_fold` predictions of models like it."""

    @property
    def needs(self) -> TableNeeds:
        return TableNeeds(tuple(self.trained_on.features) if self.is_trained else None)

    def prepare(self, data: TableDataModule) -> None:
        super().prepare(data)
        self._training = replace(self.trained_on, features=list(data.feature_names))
        train = data.split.train
        x, y = data.descriptors[train], data.plots.targets[train]
        with _blas().limit(limits=1 if x.size < _WORTH_THREADS else None, user_api="blas"):
            self.fitted, predicted = self.solve(x, y, data.groups[train])
        if (made := ~np.isnan(predicted)).any():
            self.calibrate(self.trained_on.bounded(predicted[made]), y[made])

    def out_of_fold(self, learn: Learner, x: Floats, y: Floats, groups: NDArray[Any]) -> Floats:
        """Predictions for plots left out by group; NaN for those that were not needed."""
        predicted = np.full(len(y), np.nan)
        count = min(self.inner_folds, len(set(groups)))
        folds = assign_folds(groups, count, seed=0) if count > 1 else np.zeros(len(y))
        for held in (folds == fold for fold in range(count)):
            if (~held).sum() >= 2 and (~np.isnan(predicted)).sum() < _ENOUGH_ERRORS:
                predicted[held] = learn(x[~held], y[~held])(x[held])
        return predicted

    def estimate(self, batch: Batch[Tensor]) -> Tensor:
        return torch.from_numpy(self.fitted(batch.descriptors.numpy()))

    def training_step(self, batch: Batch[Tensor]) -> None:
        error = (self.estimate(batch) - batch.target).square().mean().sqrt()
        self.log(
            "train/rmse", float(error), on_step=False, on_epoch=True, batch_size=len(batch.index)
        )
        self.trainer.should_stop = True

    def configure_optimizers(self) -> None:
        return None


_blas = cache(ThreadpoolController)  # finding the loaded libraries is slow
