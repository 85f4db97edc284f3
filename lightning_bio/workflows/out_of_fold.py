"""A model's predictions for its field plots, each by a model that did not learn from that plot."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_bio.blueprints import Trusted, build
from lightning_bio.errors import BioError, listing
from lightning_bio.estimation.inventory import ENOUGH_CLUSTERS
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.table import read_table
from lightning_bio.models.model import Model
from lightning_bio.models.regressor import Regressor, TableRegressor
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import assign_folds
from lightning_bio.regressors.ensemble import Ensemble

log = logging.getLogger(__name__)

_MANY_PLOTS = 300  # beyond which 5 folds do as well as 10
_MOST_OF_THEM = 0.9


def out_of_fold(
    model: Model, plots: PlotSet, groups: NDArray[Any], crossval: Path | None = None
) -> Floats:
    """(N, T) with NaN for plots that have none. A table model is fitted anew without each group."""
    predicted = model.estimate(plots.inputs, plots.covariates).prediction
    seen = model.seen.includes(plots)
    if not seen.any():
        return predicted
    if crossval is not None:
        left_out = _read_crossval(crossval, plots.subset(seen), model.targets)
        # Each training of a network has its own offset, and it is this one's that the map has.
        predicted[seen] = left_out + np.mean(predicted[seen] - left_out, axis=0)
    elif can_refit(model):
        predicted[seen] = refitted(model, plots, groups)[seen]
    elif (~seen).sum() >= ENOUGH_CLUSTERS:
        log.warning("Only the %d held-out plots are used. --crossval adds the rest.", (~seen).sum())
        predicted[seen] = np.nan
    else:
        raise BioError(
            "a network's errors on its own training plots are too small. Run `bio crossval` with "
            "its config, and give that run to `bio estimate` as --crossval."
        )
    return predicted


def can_refit(model: Model) -> bool:
    return isinstance(model.regressor, TableRegressor)


def refitted(model: Model, plots: PlotSet, groups: NDArray[Any]) -> Floats:
    """(N, T) by models like this one, each of which learnt from its plots outside one fold."""
    seen, count = model.seen.includes(plots), len(set(groups))
    if seen.sum() < _MOST_OF_THEM * len(model.seen.train):
        raise BioError(
            f"{plots.table.path} has only {seen.sum()} of the model's {len(model.seen.train)} "
            "training plots. Give --plots all of them, wherever they lie, or none of them."
        )
    folds = assign_folds(groups, min(count, 10 if len(plots) < _MANY_PLOTS else 5), seed=0)
    learn, predicted = _learner(model), np.empty(plots.targets.shape)
    for held in (folds == fold for fold in np.unique(folds)):
        train, test = plots.subset(seen & ~held), plots.subset(held)
        train.check_trainable()
        regressor = learn(train, model.covariates(train.covariates, len(train)))
        other = replace(model, regressor=regressor)
        predicted[held] = other.estimate(test.inputs, test.covariates).prediction
    return predicted


def _learner(model: Model) -> Callable[[PlotSet, Floats], Regressor]:
    first = model.regressor.predictors[0]  # type: ignore[attr-defined]
    if isinstance(first, Ensemble):
        return _ensembles  # without its task, whose import of torch takes longer than most maps
    template = getattr(first, "template", None)
    given = {} if template is None else {"estimator": template}
    task = build(Trusted(model.config["model"]), **given)  # as it was when the model was loaded
    task.inner_folds = 0
    return lambda train, covariates: task.fit_regressor(train, covariates)[0]


def _ensembles(train: PlotSet, covariates: Floats) -> Regressor:
    x = np.hstack([train.inputs.descriptors, covariates])
    known = ((x[~np.isnan(y)], y[~np.isnan(y)]) for y in train.targets.T)
    return TableRegressor([Ensemble.fit(*rows, covariates.shape[1]) for rows in known])


def _read_crossval(run: Path, plots: PlotSet, targets: list[str]) -> Floats:
    """The first repeat's predictions, since a mean of several errs less than one model does."""
    table = read_table(run / "predictions.csv" if run.is_dir() else run)
    if not table.find("fold"):
        raise BioError(f"{table.path} has no folds: --crossval takes a run of `bio crossval`.")
    variables = table.text("variable") if table.find("variable") else targets[:1] * len(table)
    keys = list(zip(table.text(table.require("id")), variables, strict=True))
    numbers = [table.numbers(table.require(name))[0] for name in ("prediction", "target")]
    found = dict(zip(keys[::-1], np.column_stack(numbers)[::-1], strict=True))
    unknown = np.full(2, np.nan)
    rows = np.array([[found.get((plot, t), unknown) for t in targets] for plot in plots.ids])
    predicted, measured = rows[..., 0], rows[..., 1]
    same = np.isclose(measured, plots.targets, rtol=1e-4, equal_nan=True) & ~np.isnan(predicted)
    if not same.all():
        raise BioError(
            f"{table.path} lacks these plots, or has other measurements of them: "
            f"{listing(plots.ids[~same.all(axis=1)], 5)}. Cross-validate on the same plots."
        )
    return predicted
