"""A scikit-learn regressor on plot metrics, as a LightningModule."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
from numpy.typing import NDArray

from lightning_bio.blueprints import build, is_blueprint
from lightning_bio.errors import BioError, needs_extra
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.model import Model
from lightning_bio.models.regressor import Regressor, TableRegressor
from lightning_bio.regressors.scikit_learn import ScikitLearn
from lightning_bio.tasks.tables import TableTask


class ScikitLearnTask(TableTask):
    """Any scikit-learn regressor, on standardised metrics with their gaps filled.

    Args:
        estimator: The regressor, such as `sklearn.ensemble.RandomForestRegressor`. Unless it has
            a `random_state`, it takes the run's seed.
    """

    components = ("estimator",)
    inner_folds = 3

    def __init__(self, estimator: Any = None) -> None:
        super().__init__()
        with needs_extra("sklearn"):
            import sklearn  # noqa: F401
        self.record_components(estimator=estimator)
        self.template = build(estimator) if is_blueprint(estimator) else estimator
        if not (hasattr(self.template, "fit") and hasattr(self.template, "predict")):
            raise BioError("--model.estimator must be a scikit-learn regressor.")

    def solve(self, x: Floats, y: Floats, groups: NDArray[Any]) -> tuple[ScikitLearn, Floats]:
        learn = partial(
            ScikitLearn.fit,
            blueprint=dict(self.hparams["estimator"]),
            seed=torch.initial_seed() % 2**32,
            template=self.template,
        )
        return learn(x, y), self.out_of_fold(learn, x, y, groups)

    def attach(self, model: Model) -> Regressor:
        predictors = cast(list[ScikitLearn], cast(TableRegressor, model.regressor).predictors)
        return TableRegressor([replace(one, template=self.template) for one in predictors])

    def summary(self, device: torch.device) -> str:
        return type(self.template).__name__
