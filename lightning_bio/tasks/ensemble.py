"""The most accurate model of plot metrics, as a LightningModule."""

from typing import Any

import torch
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.stats.ensemble import Ensemble
from lightning_bio.tasks.tables import TableTask


class EnsembleTask(TableTask):
    """Three Gaussian processes and an average of small regressions. It has nothing to tune."""

    fitted_type = Ensemble

    def __init__(self) -> None:
        super().__init__()

    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[Ensemble, Floats]:
        return Ensemble.fit(x, y), self.out_of_fold(Ensemble.fit, x, y, groups)

    def summary(self, device: torch.device) -> str:
        return "Gaussian process ensemble"
