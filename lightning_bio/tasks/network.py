"""Training networks on plots: the loss, and validation, which also sets the intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from lightning_bio.blueprints import build, is_blueprint
from lightning_bio.data.batches import Batch
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.inputs.points import PointRecipe
from lightning_bio.models.model import Model
from lightning_bio.models.regressor import Regressor
from lightning_bio.nn.networks import Network, Networks, Sources
from lightning_bio.nn.points import Points, random_view
from lightning_bio.nn.regressor import ChannelScaling, NetworkRegressor, TargetScaling, ridge_terms
from lightning_bio.plots.covariates import CovariateEncoding
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import member_folds
from lightning_bio.regressors.blend import BlendedRidge, blend_share
from lightning_bio.tasks.preparation import plots_of
from lightning_bio.tasks.regression import RegressionTask

Columns = dict[str, NDArray[Any]]


class NetworkTask(RegressionTask):
    """Networks on each plot's points. `BioNetTask` builds them, and describes the arguments."""

    def __init__(
        self,
        recipe: PointRecipe,
        networks: Networks,
        loss: Any,
        linear_share: float | None,
        augment: bool,
    ) -> None:
        super().__init__()
        self.recipe, self.networks, self.members = recipe, networks, len(networks)
        self.linear_share, self.augment = linear_share, augment
        self._given_loss = [loss]  # in a list, so that it is no part of the state dict
        self._left_out_by: dict[str, int] = {}  # each training plot's member, by its fingerprint
        self._calibrated_at = -1

    @property
    def input_spec(self) -> PointRecipe:
        return self.recipe

    @property
    def regressor(self) -> NetworkRegressor:
        return cast(NetworkRegressor, self.fitted_model.regressor)

    @cached_property
    def loss(self) -> Any:
        """Built only for training, so that predicting needs no trust in a stranger's loss."""
        (given,) = self._given_loss
        loss = build(given) if is_blueprint(given) else given or smooth_l1_loss
        if isinstance(loss, nn.Module) and any(part.requires_grad for part in loss.parameters()):
            raise BioError("--model.loss has weights of its own, which would never be trained.")
        return loss

    def explanation(self) -> str:
        if not self.is_trained:
            return ""
        return "\n".join(
            f"{ridge.share:.0%} of each prediction of {name} comes from the ridge regression."
            for name, ridge in zip(self.fitted_model.targets, self.regressor.ridges, strict=True)
            if ridge.share
        )

    def fit_regressor(self, train: PlotSet, covariates: Floats) -> tuple[Regressor, Floats]:
        inputs = train.inputs
        if inputs.recipe.names != self.recipe.names or inputs.recipe.grid != self.recipe.grid:
            raise BioError(
                "these plots were read for another model: load them with its input_spec."
            )
        if self.is_trained:  # the weights expect the channels as they were scaled
            strangers = self.fitted_model.recipe.strangers(inputs)
            raise_problems([f"{train.place(row)}: {cause}" for row, cause in strangers.items()])
        folds = member_folds(train.groups, self.members)
        self._left_out_by = dict(zip(inputs.fingerprints.tolist(), folds.tolist(), strict=True))
        self._calibrated_at = -1
        scaling, x = TargetScaling.fit(train.targets), ridge_terms(inputs, covariates)
        share = 0.5 if self.linear_share is None else self.linear_share
        ridges = [
            BlendedRidge.fit(x, y, self._learns(train), root, share)
            for y, root in zip(train.targets.T, scaling.roots.tolist(), strict=True)
        ]
        channels = self.regressor.channels if self.is_trained else ChannelScaling.fit(inputs)
        self._rearrange(*self._sources(train))
        no_predictions = np.full(train.targets.shape, np.nan)
        return NetworkRegressor(channels, scaling, ridges, self.networks), no_predictions

    def attach(self, model: Model) -> Regressor:
        self._rearrange(range(len(model.covariates.columns)), range(len(model.targets)))
        return replace(cast(NetworkRegressor, model.regressor), networks=self.networks)

    def training_step(self, batch: Batch) -> Tensor:
        plots, points = batch.plots, cast(Points, batch.points)
        view = random_view(points, self.recipe.grid) if self.augment else points
        covariates = self.fitted_model.covariates(plots.covariates, len(plots))
        predicted = self.regressor.forward(view, covariates, range(self.members)).float()
        measured = self.regressor.targets.encode(plots.targets)
        wanted = np.where(self._learns(plots)[..., None], measured, np.nan).ravel()
        known = np.flatnonzero(~np.isnan(wanted))  # found on the host, which then need not wait
        chosen = predicted.flatten().index_select(0, torch.from_numpy(known).to(self.device))
        loss: Tensor = self.loss(chosen, chosen.new_tensor(wanted[known])).mean()
        self.log("train/loss", loss, batch_size=len(plots))
        return loss

    def validation_step(self, batch: Batch) -> None:
        if self._is_fitting:
            self._collected.add(batch.plots.ids, **self._out_of_sample(batch.plots))
        else:
            super().validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        found = self._collected.take(self.trainer.world_size)
        self.log_scores("val", self._calibrate(found) if found and self._is_fitting else found)

    def conclude(self, averaged: bool) -> None:
        """The intervals must be those of the final weights."""
        loader = self.trainer.val_dataloaders
        if loader and (averaged or self._calibrated_at != self.global_step):
            self._calibrate(self._out_of_sample(plots_of(loader)))

    @property
    def _is_fitting(self) -> bool:
        return self.trainer.state.fn == "fit" and not self.trainer.sanity_checking

    def _sources(self, train: PlotSet) -> tuple[Sources, Sources]:
        """Inherited weights follow their names. A lone target keeps its own under any name."""
        columns = CovariateEncoding.fit(train.covariates, len(train)).columns
        targets, before = train.columns.targets, self.inherited
        if before is None:
            return range(len(columns)), range(len(targets))
        lone = len(targets) == len(before.targets) == 1
        of_targets = [0] if lone else _positions(targets, before.targets)
        return _positions(columns, before.covariates.columns), of_targets

    def _rearrange(self, covariates: Sources, targets: Sources) -> None:
        for network in self.networks:
            cast(Network, network).rearrange(covariates, targets)

    def _learns(self, plots: PlotSet) -> NDArray[np.bool_]:
        """(members, N) whether each member may learn from each plot."""
        left_out_by = [self._left_out_by.get(key, -1) for key in plots.inputs.fingerprints]
        return np.asarray(np.arange(self.members)[:, None] != left_out_by)

    def _out_of_sample(self, plots: PlotSet) -> Columns:
        """What the networks and the ridges predict, each only for plots that it did not learn."""
        model, left_out = self.fitted_model, ~self._learns(plots)
        speaks = left_out | ~left_out.any(axis=0)
        weights = (speaks / speaks.sum(axis=0))[..., None]
        members = np.flatnonzero(speaks.any(axis=1))
        covariates = model.covariates(plots.covariates, len(plots))
        networks = self.regressor.network_estimates(plots.inputs, covariates, members.tolist())
        low, high = model.calibration.bounds(plots.inputs)
        return {
            "networks": (weights[members] * networks).sum(axis=0),
            "ridges": (weights * self.regressor.ridge_estimates(plots.inputs, covariates)).sum(0),
            "low": low,
            "high": high,
            "measured": plots.targets,
            "groups": plots.groups,
        }

    def _calibrate(self, found: Mapping[str, NDArray[Any]]) -> Columns:
        """Set the ridges' shares and the intervals. Gives the predictions that they rest on."""
        regressor, measured = self.regressor, found["measured"]
        if self.linear_share is None:
            shares = map(blend_share, found["networks"].T, found["ridges"].T, measured.T)
            ridges = [replace(r, share=s) for r, s in zip(regressor.ridges, shares, strict=True)]
            regressor = replace(regressor, ridges=ridges)
        blended = regressor.blend(found["networks"], found["ridges"])
        predicted, model = blended.clip(found["low"], found["high"]), self.fitted_model
        calibration = model.calibration.with_intervals(predicted, measured, found["groups"])
        self._model = replace(model, regressor=regressor, calibration=calibration)
        self._calibrated_at = self.global_step
        return {"predicted": predicted, "measured": measured}


def _positions(names: Sequence[str], among: Sequence[str]) -> Sources:
    return [among.index(name) if name in among else None for name in names]
