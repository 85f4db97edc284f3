"""The field plots of an inventory: finding them, and making a sample of each target."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.estimation.design import Indices, numbered
from lightning_bio.estimation.inventory import Sample
from lightning_bio.estimation.population import Places, Population
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.frames import Source
from lightning_bio.io.table import spelling
from lightning_bio.models.model import Model
from lightning_bio.plots.partition import labelled_only
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import as_table, read_plots
from lightning_bio.plots.sampling import STANDS, Sampling
from lightning_bio.workflows.out_of_fold import can_refit, out_of_fold, refitted


def field_plots(model: Model, source: PlotSet | Source | None) -> PlotSet:
    """The measured plots, as the model reads them. By default, those that its config names."""
    stored = model.config["data"]["init_args"]
    if source is None:
        source = _named_by(stored, model.targets)
    elif not isinstance(source, PlotSet):
        table = as_table(source)
        names: dict[str, Any] = {name: table.find(stored.get(name)) for name in ("id", "group")}
        source = read_plots(source, model.targets, **names)
    if [*map(spelling, source.columns.targets)] != [*map(spelling, model.targets)]:
        raise BioError(f"read the plots with the model's targets: {listing(model.targets)}.")
    plots = model.read(labelled_only(source))
    return plots.subset(~plots.inputs.blank)


def _named_by(stored: Mapping[str, Any], targets: list[str]) -> PlotSet:
    remedy = "Name them in `bio estimate` with --plots."
    if not stored.get("path"):
        raise BioError(f"the model names no file of field plots. {remedy}")
    names: dict[str, Any] = {name: stored.get(name) for name in ("id", "group", "labels")}
    try:
        return read_plots(stored["path"], targets, **names)
    except BioError as error:
        raise BioError(f"its field plots cannot be read: {error.args[0]} {remedy}") from error


def model_samples(
    model: Model,
    plots: PlotSet,
    sampling: Sampling,
    places: Places,
    population: Population,
    crossval: Path | None,
) -> list[Sample]:
    """One for each target, with out-of-fold predictions."""
    stands, without_stand = _stands(plots, sampling, places, population), None
    predicted = out_of_fold(model, plots, sampling.spots, crossval)
    may_learn_stands = 1 < len(set(stands)) < len(plots) and model.seen.includes(plots).any()
    if may_learn_stands and can_refit(model) and crossval is None:
        without_stand = refitted(model, plots, stands)
    return [
        _known(
            Sample(
                measured=measured,
                x=predicted[:, [target]],
                stands=stands,
                inside=places.inside,
                without_stand=None if without_stand is None else without_stand[:, [target]],
                **vars(sampling),
            )
        )
        for target, measured in enumerate(plots.targets.T)
    ]


def linear_samples(
    x: Floats, plots: PlotSet, sampling: Sampling, places: Places, population: Population
) -> list[Sample]:
    """One for each target, with (N, K) predictors."""
    stands = _stands(plots, sampling, places, population)
    sample = Sample(plots.targets[:, 0], x, stands, places.inside, True, **vars(sampling))
    return [_known(replace(sample, measured=measured)) for measured in plots.targets.T]


def _known(sample: Sample) -> Sample:
    return sample.subset(np.isfinite(np.c_[sample.measured, sample.x]).all(axis=1))


def _stands(plots: PlotSet, sampling: Sampling, places: Places, population: Population) -> Indices:
    """Plots beyond the population's stands lie in others, as their table names or groups them."""
    column = plots.table.find(*STANDS)
    others = numbered(plots.table.text(column) if column else sampling.clusters)
    return np.where(places.stands < 0, population.pieces.stand.max() + 1 + others, places.stands)
