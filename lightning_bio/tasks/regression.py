"""What every model of plots shares as a LightningModule: a fitted `Model`, and its scores."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_bio.data.batches import Batch
from lightning_bio.errors import BioError, listing
from lightning_bio.evaluation.scores import SCORES, score
from lightning_bio.geometry.cloud import Floats
from lightning_bio.models.calibration import Calibration
from lightning_bio.models.model import Model
from lightning_bio.models.packing import pack, unpack, with_arrays
from lightning_bio.models.regressor import Regressor
from lightning_bio.models.seen import Seen
from lightning_bio.models.storage import KEY
from lightning_bio.plots.covariates import CovariateEncoding
from lightning_bio.plots.outlines import footprint
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.tasks.base import Task, with_tensors
from lightning_bio.tasks.collected import Collected

log = logging.getLogger(__name__)


class RegressionTask(Task):
    """A model that predicts measured values for each plot."""

    repeats = 1  # of a cross-validation, by default
    fitted_type: type | None = None  # the dataclass that a user's own regressor is loaded into

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None
        self._collected = Collected()

    @abstractmethod
    def fit_regressor(self, train: PlotSet, covariates: Floats) -> tuple[Regressor, Floats]:
        """The regressor, and (N, T) predictions for plots left out of others like it, or NaN."""

    @property
    def is_trained(self) -> bool:
        return self._model is not None

    @property
    def fitted_model(self) -> Model:
        """What predicts, and can be saved. It shares this module's weights."""
        if self._model is None:
            raise BioError("this model has not been trained: fit it, or load a checkpoint.")
        return self._model

    @property
    def inherited(self) -> Model | None:
        """The earlier training whose weights, and so whose plots, the next fit would carry on."""
        return self._model if self.has_weights else None

    def prepare(self, train: PlotSet, val: PlotSet) -> None:
        train.check_trainable()
        earlier = self.inherited
        encoding = CovariateEncoding.fit(train.covariates, len(train))
        covariates = encoding(train.covariates, len(train))
        regressor, left_out = self.fit_regressor(train, covariates)
        calibration = Calibration.fit(train, val, covariates)
        left_out = left_out.clip(*calibration.bounds(train.inputs))
        self.data_section = dict(train.origin or {"class_path": None, "init_args": {}})
        self._model = Model(
            recipe=train.inputs.recipe,
            covariates=encoding,
            regressor=regressor,
            calibration=calibration.with_intervals(left_out, train.targets, train.groups),
            seen=Seen.of(train, val, earlier.seen if earlier else None),
            footprint=footprint(train),
            simulated=train.simulated or bool(earlier and earlier.simulated),
            config={"model": self.stored_section(), "data": self.data_section},
        )

    def explanation(self) -> str:
        """The fitted model as text for the report, if it can be put that way."""
        return ""

    def predict_step(self, batch: Batch) -> pd.DataFrame:
        """What `Model.predict` gives: ids, predictions and intervals."""
        return self.fitted_model.predict(batch.plots)

    def validation_step(self, batch: Batch) -> None:
        self._score(self.fitted_model.read(batch.plots))

    def test_step(self, batch: Batch) -> None:
        """As in `bio test`, plots that the model has learnt from are not scored."""
        plots = self.fitted_model.read(batch.plots)
        if (seen := self.fitted_model.seen.includes(plots)).any():
            log.warning("Not scored, as seen in training: %s.", listing(plots.ids[seen]))
        if not seen.all():
            self._score(plots.subset(~seen))

    def _score(self, plots: PlotSet) -> None:
        plots = self.fitted_model.with_own_targets(plots)
        predicted = self.fitted_model.estimate(plots.inputs, plots.covariates).prediction
        self._collected.add(plots.ids, predicted=predicted, measured=plots.targets)

    def on_validation_epoch_end(self) -> None:
        self.log_scores("val", self._collected.take(self.trainer.world_size))

    def on_test_epoch_end(self) -> None:
        self.log_scores("test", self._collected.take(self.trainer.world_size))

    def log_scores(self, stage: str, found: Mapping[str, NDArray[Any]]) -> None:
        """With several targets, `val/rmse` is their mean in standard deviations."""
        if not found:
            return
        names, measured = self.fitted_model.targets, found["measured"].T
        each = [score(*pair) for pair in zip(found["predicted"].T, measured, strict=True)]
        logged = {name: each[0][name] for name in SCORES}
        if len(names) > 1:
            logged = {f"{n}/{s}": of[s] for n, of in zip(names, each, strict=True) for s in SCORES}
            errors = [np.sqrt(1 - of["r2"]) for of in each if not np.isnan(of["r2"])]
            logged["rmse"] = float(np.mean(errors or [of["rmse"] for of in each if of["n"]]))
        self.log_dict({f"{stage}/{name}": value for name, value in logged.items()}, sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """What was fitted lies beside the weights, where no averaging of weights touches it."""
        super().on_save_checkpoint(checkpoint)
        fitted = pack(self.fitted_model)
        del fitted["config"]
        checkpoint[KEY]["fitted"] = with_tensors(fitted)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        config = {"model": self.stored_section(), "data": self.data_section}
        fitted = with_arrays(checkpoint[KEY]["fitted"]) | {"config": config}
        model = unpack(Model, fitted, self.fitted_type)
        self._model = replace(model, regressor=self.attach(model))

    def attach(self, model: Model) -> Regressor:
        """A loaded model's regressor, with whatever of it no file holds."""
        return model.regressor
