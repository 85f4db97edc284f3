"""Any scikit-learn regressor, saved without a pickle."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from lightning_bio.blueprints import build
from lightning_bio.errors import needs_extra
from lightning_bio.geometry.cloud import Floats
from lightning_bio.regressors.scaling import Scaler


@dataclass(frozen=True)
class ScikitLearn:
    """It keeps its training rows, from which a loaded model fits the same estimator again."""

    blueprint: dict[str, Any]
    seed: int
    scaler: Scaler
    x: Floats
    y: Floats
    template: Any = field(default=None, metadata={"stored": False})  # an object from the user

    @classmethod
    def fit(cls, x: Floats, y: Floats, blueprint: dict[str, Any], seed: int, template: Any) -> Self:
        return cls(blueprint, seed, Scaler.standardising(x), x, y, template)

    @cached_property
    def estimator(self) -> Any:
        with needs_extra("sklearn"):
            from sklearn.base import clone
        estimator = clone(build(self.blueprint) if self.template is None else self.template)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed))
        return estimator.fit(self.scaler(self.x), self.y)

    def __call__(self, x: Floats) -> Floats:
        return np.ravel(self.estimator.predict(self.scaler(x)))
