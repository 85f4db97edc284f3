"""Check data against a model, by all that `fit` or `predict` does before the model runs."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from lightning_bio.data import PlotDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.inputs.features import lists_clouds
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.reports.pictures import check_picture
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.fine_tuning import load_pretrained, without_earlier_plots
from lightning_bio.training.settings import Settings
from lightning_bio.workflows.check import (
    Findings,
    Reading,
    describe_clouds,
    describe_plots,
    describe_scene,
)


def check_fit(
    model: Task, data: SourceDataModule, settings: Settings | None = None, out: Path | None = None
) -> Findings:
    """A trained model's data need no labels. `out` is a PNG of a few clouds."""
    if out:
        check_picture(Path(out))
    found = Findings()
    how = Reading(**{f.name: getattr(data, f.name, f.default) for f in fields(Reading)})  # type: ignore[arg-type]
    if isinstance(model, RegressionTask) and isinstance(data, PlotDataModule):
        with found.collecting():
            _describe_plots(found, model, data, how)
        with found.collecting():
            _describe_inputs(found, model, data, settings or Settings())
    else:
        with found.collecting():
            data.load(model.input_spec)
        with found.collecting():
            describe_scene(found, data.source(), how)
    found.problems = list(dict.fromkeys(found.problems))
    found.draw(out)
    return found


def _describe_plots(
    found: Findings, model: RegressionTask, data: PlotDataModule, how: Reading
) -> None:
    try:
        plots = data.read(labelled=False)
    except BioError:  # loading names these problems, with the others
        return
    describe_plots(found, plots)
    if lists_clouds(plots.table) or (plots.table.find("path") and model.input_spec):
        clouds = Findings()
        describe_clouds(clouds, plots.table, plots.ids.tolist(), how)
        found.facts, found.shown = found.facts | clouds.facts, clouds.shown


def _describe_inputs(
    found: Findings, model: RegressionTask, data: PlotDataModule, settings: Settings
) -> None:
    if model.is_trained:
        plots = data.load_for(model.fitted_model, labelled=False)
        unusual = model.fitted_model.estimate(plots.inputs, plots.covariates).outside_training
        outcome = {"Unusual": f"{unusual.sum()} plots are unlike any in training"}
    else:
        plots = data.load(model.input_spec)
        load_pretrained(model, settings)
        split = without_earlier_plots(model, plots, data.split)
        sizes = map(len, (split.train, split.val, split.test))
        outcome = {"Split": "{} to train on, {} for validation, {} held out".format(*sizes)}
    describe_plots(found, plots)
    found.facts |= _inputs_facts(plots) | outcome


def _inputs_facts(plots: PlotSet) -> dict[str, str]:
    if not plots.inputs.clouds:
        return {"Predictors": str(len(plots.inputs.recipe.names))}
    shares = np.array([1 - cloud.outside / cloud.points for cloud in plots.inputs.clouds])
    worst = f"{shares.min():.1%} at the least, in {plots.ids[shares.argmin()]}"
    return {"In the grid": f"{np.median(shares):.1%} of a plot's points; {worst}"}
