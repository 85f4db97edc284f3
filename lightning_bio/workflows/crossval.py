"""Repeated, grouped cross-validation."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.folds import Fold, draw_folds, read_folds
from lightning_bio.errors import BioError
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.ranks import on_main
from lightning_bio.training.results import read_estimates
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.start import start
from lightning_bio.training.trainer import train
from lightning_bio.workflows.session import Session, open_session
from lightning_bio.workflows.shards import Shard

log = logging.getLogger(__name__)


def crossval(
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    folds: str | Path | None = None,
    n_folds: int = 5,
    repeats: int | None = None,
    shard: str | None = None,
) -> Run:
    """Train a fresh copy of the model for each fold, and score the out-of-fold predictions.

    Validation plots come out of the training folds, so the held-out fold has no say in anything.
    The same call with the same `run_dir` trains only the folds that are missing. With a `shard`
    such as `3/10` it trains that share of them, and the last shard to finish scores them all.
    """
    settings, share = settings or Settings(), Shard.parse(shard)
    if shard and run_dir is None:
        raise BioError("shards must share a directory: set --run_dir.")
    data.load(model.needs)
    if repeats is None:
        repeats = 5 if model.closed_form else 1
    chosen = read_folds(data, Path(folds)) if folds else draw_folds(data, n_folds, repeats)
    arguments = {
        "folds": folds and str(Path(folds).resolve()),
        "n_folds": n_folds,
        "repeats": repeats,
    }
    digest = data.digest(*(fold.split.test for fold in chosen))
    opened = partial(
        open_session, "crossval", model, data, settings, arguments=arguments, digest=digest
    )
    with opened(Run.at(run_dir, "crossval"), tracked=False) as session:
        run = session.run
    # Closed forms are quicker to solve again than to keep, so one shard does them all at the end.
    if session.finished or (model.closed_form and share.index):
        return run
    log.info("Split by %s", data.split_by)
    if not model.closed_form:
        for fold in share.of(chosen):
            _train_fold(model.fresh(), data, _seeded(settings, fold), run, fold)
        missing = on_main(
            session.trainer, lambda: sum(not run.fold(f.name).finished for f in chosen)
        )
        if share.waits_for(missing, "folds"):
            return run
    with opened(run) as session:
        if not session.finished:
            _merge(session, model, data, settings, chosen)
    return run


def _seeded(settings: Settings, fold: Fold) -> Settings:
    return replace(settings, seed=settings.seed + 1000 * fold.repeat + fold.number)


def _train_fold(
    model: RegressionTask, data: PlotDataModule, settings: Settings, parent: Run, fold: Fold
) -> None:
    run, held_out = parent.fold(fold.name), fold.split.test
    with (
        data.using(fold.split),
        open_session("fold", model, data, settings, run, digest=data.digest(held_out)) as session,
    ):
        if not session.finished:
            start(model, data, settings)
            train(session.trainer, model, data, run, settings.seed, [session.tracker])
            frame = session.estimate(model, data, held_out)
            session.finish(model, data, frame, f"{len(held_out)} held-out plots", histories=None)


def _merge(
    session: Session,
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings,
    folds: list[Fold],
) -> None:
    def out_of_fold(fold: Fold) -> pd.DataFrame:
        if not model.closed_form:
            trained = session.run.fold(fold.name)
            for note in trained.scores["notes"]:  # another shard may have made them
                data.note(note)
            return read_estimates(trained.predictions, data, fold.split.test)
        with data.using(fold.split):
            start(solved := model.fresh(), data, _seeded(settings, fold))
            return session.estimate(solved, data, fold.split.test)

    frames = [out_of_fold(fold).assign(repeat=fold.repeat, fold=fold.number) for fold in folds]
    frame = pd.concat(frames).rename_axis("plot").sort_values(["repeat", "plot"])
    count = frame["repeat"].nunique()
    scored_on = f"{count} x {len(folds) // count}-fold cross-validation of {len(data.plots)} plots"
    histories = [session.run.fold(fold.name).history for fold in folds]
    session.finish(model, data, frame, scored_on, histories=histories)
