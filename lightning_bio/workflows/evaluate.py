"""Score a trained model."""

from pathlib import Path
from typing import Literal

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.models.model import Model
from lightning_bio.plots.partition import given_parts
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Indices
from lightning_bio.runs.directory import Run
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.session import open_session, tabulate
from lightning_bio.training.settings import Settings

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
    command, settings = {"val": "validate", "test": "test"}[stage], settings or Settings()
    fitted = model.fitted_model
    plots = fitted.with_own_targets(data.load_for(fitted))
    rows, notes, stage, scored_on = _choose_plots(fitted, plots, stage)
    data.plots = plots.with_notes(*notes)
    source = {"ckpt_path": str(Path(ckpt_path).resolve())} if ckpt_path else {}
    run = Run.at(run_dir, command, settings.runs_folder)
    with open_session(command, model, data, settings, run, arguments=source) as session:
        if not session.finished:
            frame = tabulate(session.trainer, model, plots, rows)
            session.finish(model, data, frame, scored_on, stage=stage)
    return session.run


def _choose_plots(
    model: Model, plots: PlotSet, stage: Stage
) -> tuple[Indices, list[str], Stage, str]:
    """Unseen plots count as a test whatever was asked, so that nobody tunes on their scores."""
    validated, notes = np.flatnonzero(np.isin(plots.inputs.fingerprints, model.seen.val)), []
    if stage == "val" and len(validated):
        return validated, [], "val", plots.subset(validated).counted_as("validation")
    if stage == "val":
        notes.append("None of these plots was used for validation, so the unseen ones are scored.")
    seen, parts = model.seen.includes(plots), given_parts(plots)
    wanted = parts == stage if parts is not None and stage in parts else np.ones_like(seen)
    rows = np.flatnonzero(wanted & ~seen)
    if not len(rows):
        raise BioError(f"{plots.table.path}: the model was trained on all of these plots' groups.")
    if (wanted & seen).any():
        repeated = plots.subset(wanted & seen).count
        notes.append(f"Not scored: {repeated} in groups that the model has seen in training.")
    if namesakes := model.seen.namesakes(plots)[rows].sum():
        column = plots.group_column or "id"
        shared = f"of which {namesakes} share their {column} with training plots"
        return rows, notes, "test", f"{len(rows)} new scans, {shared}"
    return rows, notes, "test", plots.subset(rows).counted_as("held-out")
