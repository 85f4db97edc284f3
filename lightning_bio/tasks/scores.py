"""The scores that every model reports, in the target's units."""

from math import nan

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torchmetrics import Metric
from torchmetrics import functional as metrics
from torchmetrics.utilities import dim_zero_cat

SCORES = ("mae", "mare", "rmse", "r", "r2", "bias")


def score(predicted: ArrayLike, measured: ArrayLike) -> dict[str, float]:
    """NaN where a score is undefined. MARE covers the `n_mare` plots with a positive target."""
    guess, truth = (torch.tensor(values, dtype=torch.float64) for values in (predicted, measured))
    positive, varied = truth > 0, len(truth.unique()) > 1
    scores = dict.fromkeys(SCORES, nan)
    if len(truth):
        scores["mae"] = float(metrics.mean_absolute_error(guess, truth))
        scores["rmse"] = float(metrics.mean_squared_error(guess, truth, squared=False))
        scores["bias"] = float((guess - truth).mean())
    if positive.any():
        relative = guess[positive] / truth[positive]
        scores["mare"] = float(metrics.mean_absolute_error(relative, torch.ones_like(relative)))
    if varied:
        # torchmetrics takes a small variance for zero, so the target's unit is divided out.
        guess, truth = ((values - truth.mean()) / truth.std() for values in (guess, truth))
        scores["r2"] = float(metrics.r2_score(guess, truth))
        if guess.std() > 1e-7:
            scores["r"] = float(metrics.pearson_corrcoef(guess / guess.std(), truth))
    return {"n": len(truth), **scores, "n_mare": int(positive.sum())}


class PlotPredictions(Metric):
    """Collects predictions from all devices, counting once a plot that padding repeated."""

    full_state_update = False
    index: list[Tensor]
    predicted: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("index", [], dist_reduce_fx="cat")
        self.add_state("predicted", [], dist_reduce_fx="cat")

    def update(self, index: Tensor, predicted: Tensor) -> None:
        self.index.append(index.to(self.device))
        self.predicted.append(predicted.to(self.device, _widest(self.device)))

    def compute(self) -> tuple[Tensor, Tensor]:
        """Sorted positions, and the prediction for each."""
        index, slot = dim_zero_cat(self.index).cpu().unique(return_inverse=True)
        predicted = dim_zero_cat(self.predicted).cpu()
        return index, predicted.new_empty(len(index)).scatter_(0, slot, predicted)


def _widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64
