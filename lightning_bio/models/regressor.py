"""What a model asks of its regressor, and the regressor of the table models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats
from lightning_bio.plots.inputs import Inputs

Predictor = Callable[[Floats], Floats]


class Regressor(Protocol):
    """A dataclass of arrays. `covariates` are (N, K), encoded, with NaN where unknown."""

    def __call__(self, inputs: Inputs, covariates: Floats) -> Floats:
        """(N, T) in the targets' units."""

    def embed(self, inputs: Inputs, covariates: Floats) -> Floats:
        """(N, D) what it has made of each plot before its last step."""

    def weights(self) -> Mapping[str, NDArray[Any]]:
        """Its network's state, if it has one."""


@dataclass(frozen=True)
class TableRegressor:
    """A predictor for each target, on the descriptors followed by the covariates."""

    predictors: list[Predictor]

    def __call__(self, inputs: Inputs, covariates: Floats) -> Floats:
        x = np.hstack([inputs.descriptors, covariates])
        return np.column_stack([predict(x) for predict in self.predictors])

    def spread(self, inputs: Inputs, covariates: Floats) -> Floats:
        """(N, T) each error's size over the usual, where the predictors can tell."""
        x = np.hstack([inputs.descriptors, covariates])
        spreads = [getattr(predictor, "spread", None) for predictor in self.predictors]
        return np.column_stack([spread(x) if spread else np.ones(len(x)) for spread in spreads])

    def embed(self, inputs: Inputs, covariates: Floats) -> Floats:
        x = np.hstack([inputs.descriptors, covariates])
        embed = getattr(self.predictors[0], "embed", None)
        return np.asarray(embed(x)) if embed else x

    def weights(self) -> Mapping[str, NDArray[Any]]:
        return {}
