"""The simple regression that every model is set beside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.lidar.metric_names import CANOPY_TOP, CANOPY_VOLUME, MEAN_HEIGHT, TOP_HEIGHT
from lightning_bio.plots.inputs import Inputs
from lightning_bio.regressors.linear import Linear

_HEIGHTS = ((TOP_HEIGHT, MEAN_HEIGHT), (CANOPY_TOP, CANOPY_VOLUME))


def height_terms(inputs: Inputs) -> list[str]:
    """The measures of top height and of canopy volume that these inputs have, if any.

    Clouds give the same two whatever the model, and so does the table of `bio metrics`.
    """
    return next((list(pair) for pair in _HEIGHTS if pair[0] in inputs.measures), [])


def baseline_name(inputs: Inputs) -> str:
    if height_terms(inputs):
        return "height and volume regression"
    return "regression on the best single predictor"


@dataclass(frozen=True)
class Baseline:
    terms: list[str]  # measures or descriptors
    line: Linear

    @classmethod
    def fit(cls, inputs: Inputs, y: Floats) -> Self:
        terms = height_terms(inputs)
        if not terms:
            slopes = Linear.best_single(inputs.descriptors, y).slopes
            terms = [inputs.recipe.names[int(np.argmax(slopes != 0))]]
        return cls(terms, Linear.least_squares(_columns(inputs, terms), y))

    def __call__(self, inputs: Inputs) -> Floats:
        """NaN where the inputs have none of its terms."""
        x = _columns(inputs, self.terms)
        return np.where(np.isnan(x).all(axis=1), np.nan, self.line(x))


def _columns(inputs: Inputs, terms: list[str]) -> Floats:
    return np.column_stack([inputs.column(term) for term in terms])
