"""Score a trained model."""

from pathlib import Path
from typing import Literal

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.table import spelling
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.regression import RegressionTask, Training
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.workflows.session import open_session

Stage = Literal["val", "test"]


def evaluate(
    model: RegressionTask,
    data: PlotDataModule,
    stage: Stage = "test",
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    ckpt_path: str | Path | None = None,
) -> Run:
    """Score on the model's validation plots, or on the plots that it has never seen.

    `ckpt_path` only records in the run's config where the model came from.
    """
    command = {"val": "validate", "test": "test"}[stage]
    run = Run.at(run_dir, command)
    data.load(model.needs)
    model.check(data)
    plots, stage, scored_on = _choose_plots(model.trained_on, data, stage)
    source = {"ckpt_path": str(Path(ckpt_path).resolve())} if ckpt_path else {}
    with open_session(command, model, data, settings or Settings(), run, source) as session:
        if not session.finished:
            frame = session.estimate(model, data, plots)
            session.finish(model, data, frame, f"{len(plots)} {scored_on}", stage)
    return session.run


def _choose_plots(
    known: Training, data: PlotDataModule, stage: Stage
) -> tuple[Indices, Stage, str]:
    """Unseen plots count as a test whatever was asked, so that nobody tunes on their scores."""
    if spelling(data.target) != spelling(known.target) and data.plots.table.find(known.target):
        raise BioError(f"the model predicts {known.target}, not {data.target}.")
    validated = np.isin(data.fingerprints, known.val_plots)
    if stage == "val" and validated.any():
        return np.flatnonzero(validated), "val", "validation plots"
    if stage == "val":
        data.note("None of these plots was used for validation, so the unseen ones are scored.")
    seen, parts = known.has_seen(data), data.plots.parts
    wanted = parts == stage if parts is not None and stage in parts else np.ones_like(seen)
    plots = np.flatnonzero(wanted & ~seen)
    if not len(plots):
        raise BioError(f"{data.source()}: the model was trained on all of these plots' groups.")
    if repeated := (wanted & seen).sum():
        data.note(f"Not scored: {repeated} plots of groups that the model has seen in training.")
    # The same name may be the same ground on another date, or another site's plot 1.
    if namesakes := np.isin(data.plots.group_keys, known.seen_groups)[plots].sum():
        column = data.plots.group_column or "id"
        shared = f"new scans, of which {namesakes} share their {column} with training plots"
        return plots, "test", shared
    return plots, "test", "held-out plots"
