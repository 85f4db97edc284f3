"""Check data against a model, by all that `fit` or `predict` does before the model runs."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from lightning_bio.data import CloudDataModule, PlotDataModule, TableDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.io.pictures import check_picture
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.regression import RegressionTask, Training
from lightning_bio.training.settings import Settings
from lightning_bio.training.start import start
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
    found, loaded = Findings(), False
    how = Reading(**{f.name: getattr(data, f.name, f.default) for f in fields(Reading)})  # type: ignore[arg-type]
    with found.collecting():
        data.load(model.needs, labelled=not model.is_trained)
        loaded = True
    with found.collecting():
        if not isinstance(data, PlotDataModule):
            describe_scene(found, data.source(), how)
        elif hasattr(data, "plots"):
            describe_plots(found, data.plots)
            if data.plots.table.find("path") and (isinstance(data, CloudDataModule) or loaded):
                clouds = Findings()  # loading has named their problems
                describe_clouds(clouds, data.plots.table, data.plots.ids.tolist(), how)
                found.facts, found.shown = found.facts | clouds.facts, clouds.shown
            if loaded and isinstance(model, RegressionTask):
                _describe_inputs(found, model, data)
                if settings and settings.init_from:
                    start(model, data, settings)
    found.problems = list(dict.fromkeys(found.problems))
    found.draw(out)
    return found


def _describe_inputs(found: Findings, model: RegressionTask, data: PlotDataModule) -> None:
    if isinstance(data, TableDataModule):
        found.facts["Predictors"] = str(len(data.feature_names))
    if isinstance(data, CloudDataModule):
        shares = np.array([1 - cloud.outside / cloud.points for cloud in data.clouds])
        worst = f"{shares.min():.1%} at the least, in {data.plots.ids[shares.argmin()]}"
        found.facts["In the grid"] = f"{np.median(shares):.1%} of a plot's points; {worst}"
    if model.is_trained:
        model.check(data)
        unusual = model.trained_on.domain.excludes(data.descriptors).sum()
        found.facts["Unusual"] = f"{unusual} plots are unlike any in training"
    else:
        sizes = map(len, (data.split.train, data.split.val, data.split.test))
        found.facts["Split"] = "{} to train on, {} for validation, {} held out".format(*sizes)
        Training.on(data)
