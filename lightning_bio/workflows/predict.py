"""Predict for new plots."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import listing
from lightning_bio.io.outputs import Output
from lightning_bio.models.model import Model
from lightning_bio.plots.outlines import footprint
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.runs.directory import Run
from lightning_bio.runs.results import with_inputs
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.ranks import join
from lightning_bio.training.session import tabulate
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import build_trainer, quiet_lightning

log = logging.getLogger(__name__)


def predict(
    model: RegressionTask,
    data: PlotDataModule,
    out: str | Path | None = None,
    settings: Settings | None = None,
    attribution: str | Path | None = None,
) -> pd.DataFrame:
    """The predictions with the input's other columns, in its order; also written to `out`.

    `attribution` is a folder for the plots' clouds, with each point's share of its prediction.
    """
    fitted = model.fitted_model
    plots = data.load_for(fitted, labelled=False)
    if out is not None:
        Output(Path(out), "predict").check([plots.table.path])
    with quiet_lightning():
        # A root of its own, never created: under Slurm, Lightning loads what it finds there.
        trainer = build_trainer(model, settings or Settings(), Run.at(None, "predict").path)
        join(trainer)
        frame = tabulate(trainer, model, plots, np.arange(len(plots))).drop(columns="baseline")
    _warn_of_doubts(fitted, plots, frame)
    table = with_inputs(frame, plots, plots.simulated or fitted.simulated).reset_index(drop=True)
    if out is not None and trainer.is_global_zero:
        Output(Path(out), "predict").write_table(table)
        log.info("Predicted %s for %s: %s", listing(fitted.targets), plots.count, out)
    if attribution is not None and trainer.is_global_zero:
        fitted.attribute(plots, attribution)
        log.info("Each point's share of the prediction: %s", attribution)
    return table


def _warn_of_doubts(model: Model, plots: PlotSet, frame: pd.DataFrame) -> None:
    if model.simulated:
        log.warning("This model was trained on simulated data.")
    if len(blank := plots.ids[plots.inputs.blank]):
        log.warning("No prediction, as all metrics are missing: %s.", listing(blank))
    if len(unusual := frame["id"][frame["outside_training"]].unique()):
        log.warning("Unlike any training plot, so less certain: %s.", listing(unusual))
    if frame["upper"].isna().all():
        log.warning("There are no intervals, as the model had no plots for validation.")
    area, usual = (np.prod(sides or np.nan) for sides in (footprint(plots), model.footprint))
    if abs(area - usual) > 0.25 * usual:
        log.warning("These plots have %.3g m2, but the training plots had %.3g.", area, usual)
