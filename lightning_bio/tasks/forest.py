"""The pretrained model of forests, as a LightningModule."""

import re
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.regressor import Regressor
from lightning_bio.nn.canopy.features import SHIPPED
from lightning_bio.nn.canopy.network import QUANTITIES
from lightning_bio.nn.canopy.recipe import CanopyRecipe
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.regressors.forest_blend import ForestBlend
from lightning_bio.regressors.forest_prior import ForestPrior, Layout
from lightning_bio.tasks.tables import TableTask

# What a target's name suggests; the first match counts. Enough plots overrule it.
_WORDS = {
    "vol|mass|agb|carbon": ("volume", "biomass"),
    "basal|^(ba|g)(_|$)": ("basal_area",),
    "height|lorey|^h(dom|g|m|top)?(_|$)": ("height",),
    "diam|dbh|qmd|^d[gmq]?(_|$)": ("diameter",),
    "stems|trees|tph|^n(_|$)": ("stems",),
    "": ("volume", "biomass"),
}


class ForestTask(TableTask):
    """Networks pretrained on simulated forests, which the plots calibrate. Nothing is to tune.

    Args:
        weights: A file that `bio pretrain` wrote. By default, those that the package ships.
        intensity: Read intensity, where the plots show that it helps and a survey's scale agrees.
    """

    repeats = 1

    def __init__(self, weights: str | Path | None = None, intensity: bool = True) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self._layout: Layout

    @cached_property
    def input_spec(self) -> CanopyRecipe:
        path = Path(self.hparams["weights"] or SHIPPED).expanduser()
        return CanopyRecipe.with_weights(path, self.hparams["intensity"])

    def fit_regressor(self, train: PlotSet, covariates: Floats) -> tuple[Regressor, Floats]:
        if not isinstance(recipe := train.inputs.recipe, CanopyRecipe):
            raise BioError("the forest model reads clouds: give it a CloudDataModule.")
        self._layout = recipe.layout
        return super().fit_regressor(train, covariates)

    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[ForestBlend, Floats]:
        prior = partial(ForestPrior.fit, layout=self._layout, expected=_expected(self.target_name))
        # Intervals come from the plots left out, so spreads are relative to those plots'.
        spreads = self.out_of_fold(lambda x, y: prior(x, y).spread, x, y, groups)
        usual = float(np.nanmean(spreads)) if np.isfinite(spreads).any() else 1.0

        def learn(x: Floats, y: Floats) -> ForestBlend:
            return ForestBlend.fit(replace(prior(x, y), usual_spread=usual), x, y)

        return learn(x, y), self.out_of_fold(learn, x, y, groups)

    def summary(self, device: torch.device) -> str:
        return "Pretrained forest model"


def _expected(target: str) -> list[int]:
    """The quantities that a target of this name is likeliest to follow."""
    names = next(names for words, names in _WORDS.items() if re.search(words, target.lower()))
    return [QUANTITIES.index(name) for name in names]
