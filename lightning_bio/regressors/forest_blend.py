"""forest.yaml's regression: the pretrained prior, corrected by what the plots alone can show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.ensemble import Ensemble
from lightning_bio.regressors.forest_prior import Features, ForestPrior

_MOST_SHARE = 0.5
_PLOTS_FOR_HALF_OF_IT = 20
_FADE = 3  # times as fast as the prior forgets the plots


@dataclass(frozen=True)
class ForestBlend:
    """The prior errs where a forest is unlike the simulated ones, and the ensemble with few plots.

    So the ensemble's share grows with the plots. It fades beyond their range, where it levels off.
    """

    prior: ForestPrior
    ensemble: Ensemble
    share: float

    @classmethod
    def fit(cls, prior: ForestPrior, x: Floats, y: Floats) -> Self:
        features = prior.layout(x)
        ensemble = Ensemble.fit(_columns(features), y, covariates=features.covariates.shape[1])
        return cls(prior, ensemble, _MOST_SHARE * len(y) / (len(y) + _PLOTS_FOR_HALF_OF_IT))

    def __call__(self, x: Floats) -> Floats:
        share = self.share * self.prior.familiarity(x) ** _FADE
        of_ensemble = self.ensemble(_columns(self.prior.layout(x)))
        return np.asarray((1 - share) * self.prior(x) + share * of_ensemble)

    def spread(self, x: Floats) -> Floats:
        return self.prior.spread(x)


def _columns(features: Features) -> Floats:
    return np.hstack([features.metrics, features.crowns, features.covariates])
