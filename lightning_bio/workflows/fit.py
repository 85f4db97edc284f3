"""Train a model and score it on held-out plots."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError, listing
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Split
from lightning_bio.runs.directory import Run
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.fine_tuning import load_pretrained, without_earlier_plots
from lightning_bio.training.ranks import on_main
from lightning_bio.training.session import open_session, tabulate
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import train

log = logging.getLogger(__name__)


def fit(
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    ckpt_path: str | Path | None = None,
) -> Run:
    """Train, then score the best checkpoint on the held-out plots. The model keeps those weights.

    Training starts from the model's weights as they are. The same call with the same `run_dir`
    continues an unfinished run. `ckpt_path` continues another run's training, on the same plots;
    `settings.init_from` fine-tunes it on others.
    """
    settings = settings or Settings()
    run = Run.at(run_dir, "fit", settings.runs_folder)
    plots, earlier = data.load(model.input_spec), None
    if ckpt_path is None:
        load_pretrained(model, settings)
        split = without_earlier_plots(model, plots, data.split)
    else:
        checkpoint = Checkpoint.read(ckpt_path)
        split, earlier = _resume(model, plots, data.split, checkpoint), checkpoint.path
    with open_session("fit", model, data, settings, run) as session:
        run = session.run
        if session.finished and run.best.is_file():
            Checkpoint.read(run.best).restore(model)
        if session.finished:
            return run
        log.info(
            "%s to train on, %s for validation and %s held out, split by %s",
            *(plots.subset(rows).count for rows in (split.train, split.val, split.test)),
            plots.group_column or "row, as there is no --data.group",
        )
        if run.last.is_file() and model.has_weights:  # an earlier release may have split otherwise
            _resume(model, plots, split, Checkpoint.read(run.last))
        served = data.serving(split)
        train(session.trainer, model, served, run, settings, [session.tracker], earlier)
        if settings.keeps_checkpoints and not model.has_weights:  # so that it opens without torch
            on_main(session.trainer, lambda: model.fitted_model.save(run.saved_model))
        frame = tabulate(session.trainer, model, plots, split.test)
        scored_on = plots.subset(split.test).counted_as("held-out")
        session.finish(model, data, frame, scored_on, histories=[run.history])
    return run


def _resume(model: RegressionTask, plots: PlotSet, split: Split, checkpoint: Checkpoint) -> Split:
    """Load the checkpoint, and give the split that it was trained on, which must be this one."""
    checkpoint.restore(model)
    if model.inherited is None:
        raise BioError("a table model is solved at once, so there is nothing to continue.")
    fitted, fingerprints = model.inherited, plots.inputs.fingerprints
    instead = "To start from its weights, use --init_from."
    if tuple(fitted.targets) != plots.columns.targets:
        raise BioError(
            f"{checkpoint.path} predicts {listing(fitted.targets)}, not "
            f"{listing(plots.columns.targets)}. {instead}"
        )
    val = split.val[np.isin(fingerprints[split.val], fitted.seen.val)]
    same_plots = set(fitted.seen.train) == set(fingerprints[split.train])
    if not same_plots or set(fitted.seen.val) != set(fingerprints[val]):
        raise BioError(f"{checkpoint.path} was trained on other plots. {instead}")
    if fitted.covariates.names != list(plots.covariates):
        raise BioError(f"{checkpoint.path} was trained with other covariates. {instead}")
    if "optimizer_states" not in checkpoint.contents:
        raise BioError(f"{checkpoint.path} holds no state of its training. {instead}")
    return replace(split, val=val)
