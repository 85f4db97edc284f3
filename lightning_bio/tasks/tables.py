"""What the models of plot metrics share. They are solved at once, not trained in steps."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lightning_bio.data.batches import Batch
from lightning_bio.evaluation.scores import score
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.regressor import Predictor, Regressor, TableRegressor
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import assign_folds
from lightning_bio.tasks.regression import RegressionTask

Learner = Callable[[Floats, Floats], Predictor]

_ENOUGH_ERRORS = 500
_WORTH_THREADS = 100_000  # cells; on smaller tables, BLAS threads only wait for each other


class TableTask(RegressionTask):
    """Solved when `fit` sets up. Cross-validation within the training plots sets the intervals."""

    repeats = 5
    inner_folds = 5

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.covariate_columns = 0  # so many of the last columns that `solve` gets
        self.target_name = ""  # of the values that it gets

    @abstractmethod
    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[Predictor, Floats]:
        """One target's fitted model, and `out_of_fold` predictions of models like it."""

    @property
    def input_spec(self) -> Any:
        """None, since the DataModule chooses the predictors."""
        return None

    def fit_regressor(self, train: PlotSet, covariates: Floats) -> tuple[Regressor, Floats]:
        self.covariate_columns = covariates.shape[1]
        x, predictors = np.hstack([train.inputs.descriptors, covariates]), []
        left_out = np.full(train.targets.shape, np.nan)
        with _blas().limit(limits=1 if x.size < _WORTH_THREADS else None, user_api="blas"):
            for target, y in enumerate(train.targets.T):
                rows, self.target_name = ~np.isnan(y), train.columns.targets[target]
                predictor, left_out[rows, target] = self.solve(x[rows], y[rows], train.groups[rows])
                predictors.append(predictor)
        return TableRegressor(predictors), left_out

    def out_of_fold(self, learn: Learner, x: Floats, y: Floats, groups: NDArray[Any]) -> Floats:
        """Predictions for plots left out by group; NaN for those that were not needed."""
        predicted = np.full(len(y), np.nan)
        count = min(self.inner_folds, len(set(groups)))
        folds = assign_folds(groups, count, seed=0) if count > 1 else np.zeros(len(y))
        for held in (folds == fold for fold in range(count)):
            if (~held).sum() >= 2 and (~np.isnan(predicted)).sum() < _ENOUGH_ERRORS:
                predicted[held] = learn(x[~held], y[~held])(x[held])
        return predicted

    def training_step(self, batch: Batch) -> None:
        plots = batch.plots
        predicted = self.fitted_model.estimate(plots.inputs, plots.covariates).prediction
        error = score(predicted[:, 0], plots.targets[:, 0])["rmse"]
        self.log("train/rmse", error, on_step=False, on_epoch=True, batch_size=len(plots))
        self.trainer.should_stop = True

    def configure_optimizers(self) -> None:
        return None


_blas = cache(ThreadpoolController)  # finding the loaded libraries is slow
