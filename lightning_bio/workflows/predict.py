"""Predict for new plots."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import listing
from lightning_bio.io.outputs import Output
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.ranks import join
from lightning_bio.training.results import estimates, with_inputs
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import build_trainer, predict_plots, quiet_lightning

log = logging.getLogger(__name__)


def predict(
    model: RegressionTask,
    data: PlotDataModule,
    out: str | Path | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """One row per plot, in the input's order, also written to `out` if given."""
    data.load(model.needs, labelled=False)
    if out is not None:
        Output(Path(out), "predict").check([data.plots.table.path])
    _note_other_area(model.trained_on.footprint, data)
    plots = np.arange(len(data.plots))
    with quiet_lightning():
        # A root of its own, never created: under Slurm, Lightning loads what it finds there.
        trainer = build_trainer(model, settings or Settings(), Run.at(None, "predict").path)
        join(trainer)
        predicted = predict_plots(trainer, model, data, plots)
    frame = estimates(model, data, plots, predicted).drop(columns="baseline")
    if model.trained_on.simulated:
        log.warning("This model was trained on simulated data.")
    if len(unusual := frame["id"][frame["outside_training"]]):
        log.warning("Unlike any training plot, so less certain: %s.", listing(unusual))
    table = with_inputs(frame, data, data.simulated or model.trained_on.simulated)
    if out is not None and trainer.is_global_zero:
        Output(Path(out), "predict").write_table(table)
        log.info("Predicted %s for %d plots: %s", model.trained_on.target, len(table), out)
    return table


def _note_other_area(trained: list[float] | None, data: PlotDataModule) -> None:
    area, usual = (np.prod(sides or np.nan) for sides in (data.footprint(), trained))
    if abs(area - usual) > 0.25 * usual:
        data.note(f"These plots have {area:.3g} m2, but the training plots had {usual:.3g}.")
