"""The most accurate model of plot metrics, as a LightningModule."""

from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.ensemble import Ensemble
from lightning_bio.tasks.tables import TableTask


class EnsembleTask(TableTask):
    """Three Gaussian processes and an average of small regressions. It has nothing to tune."""

    def __init__(self) -> None:
        super().__init__()

    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[Ensemble, Floats]:
        learn = partial(Ensemble.fit, covariates=self.covariate_columns)
        return learn(x, y), self.out_of_fold(learn, x, y, groups)

    def summary(self, device: torch.device) -> str:
        return "Gaussian process ensemble"
