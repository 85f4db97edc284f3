"""Repeated, grouped cross-validation."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from lightning.pytorch import seed_everything

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.folds import Fold, draw_folds, read_folds
from lightning_bio.errors import BioError
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.tasks.scores import score
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.tracking import Tracker
from lightning_bio.training.trainer import build_trainer, train
from lightning_bio.workflows.session import Session, open_session


def crossval(
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    folds: str | Path | None = None,
    n_folds: int = 5,
    repeats: int | None = None,
) -> Run:
    """Train a fresh copy of the model for each fold, and score the out-of-fold predictions.

    Validation plots come out of the training folds, so the held-out fold has no say in anything.
    The same call with the same `run_dir` trains only the folds that are missing.
    """
    settings, run = settings or Settings(), Run.at(run_dir, "crossval")
    data.load(model.needs)
    if repeats is None:
        repeats = 5 if model.closed_form else 1
    chosen = read_folds(data, Path(folds)) if folds else draw_folds(data, n_folds, repeats)
    splits = [data.make_split(fold.held_out) for fold in chosen]
    arguments = {
        "folds": folds and str(Path(folds).resolve()),
        "n_folds": n_folds,
        "repeats": repeats,
    }
    with open_session("crossval", model, data, settings, run, **arguments) as session:
        if session.trainer.world_size > 1:
            raise BioError(
                "cross-validation trains each fold on one device: set --trainer.devices 1."
            )
        if run.finished:
            return run
        frames = []
        for fold, split in zip(chosen, splits, strict=True):
            with data.using(split):
                estimates = _out_of_fold(session, settings, fold)
            frames.append(estimates.assign(repeat=fold.repeat, fold=fold.number))
        frame = pd.concat(frames).rename_axis("plot").sort_values(["repeat", "plot"])
        count = frame["repeat"].nunique()
        scored_on = (
            f"{count} x {len(chosen) // count}-fold cross-validation of {len(data.plots)} plots"
        )
        histories = [_fold_run(run, fold).history for fold in chosen]
        session.finish(frame, scored_on, histories=histories)
    return run


def _fold_run(run: Run, fold: Fold) -> Run:
    return Run(run.path / "folds" / f"repeat{fold.repeat}-fold{fold.number}")


def _out_of_fold(parent: Session, settings: Settings, fold: Fold) -> pd.DataFrame:
    """The fold's estimates. If it was trained before, its checkpoint gives them."""
    run, data = _fold_run(parent.run, fold), parent.data
    settings = replace(settings, seed=settings.seed + 1000 * fold.repeat + fold.number)
    seed_everything(settings.seed, verbose=False)
    model = parent.model.fresh()
    if model.closed_form:  # quicker to solve again than to keep in a directory of its own
        model.prepare(data)
        return replace(parent, model=model).estimate(fold.held_out)
    trainer = build_trainer(model, settings, run.path, f"Repeat {fold.repeat}, fold {fold.number}")
    session = Session(run, model, data, trainer, Tracker(run, settings.wandb, parent.tracker.group))
    with run.claim("fold", settings.config(model, data), data.digest(fold.held_out)):
        if run.finished:
            Checkpoint.read(run.best).restore(model)
            return session.estimate(fold.held_out)
        with session.tracker:
            train(trainer, model, data, run, settings.seed, [session.tracker])
            frame = session.estimate(fold.held_out)
            run.finish(score(frame["prediction"].to_numpy(), frame["target"].to_numpy()))
    return frame
