"""Repeated, grouped cross-validation."""

import logging
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch import Callback, seed_everything

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.frames import Source
from lightning_bio.plots.folds import Fold, draw_folds, read_folds
from lightning_bio.runs.directory import Run
from lightning_bio.runs.results import read_estimates
from lightning_bio.runs.shards import Shard
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.fine_tuning import load_pretrained, without_earlier_plots
from lightning_bio.training.ranks import on_main
from lightning_bio.training.session import open_session, tabulate
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import train

log = logging.getLogger(__name__)


def crossval(
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    folds: Source | None = None,
    n_folds: int = 5,
    repeats: int | None = None,
    shard: str | None = None,
) -> Run:
    """Train a copy of the model for each fold, and score the out-of-fold predictions.

    Validation plots come out of the training folds, so the held-out fold has no say in anything.
    The same call with the same `run_dir` trains only the folds that are missing. With a `shard`
    such as `3/10` it trains that share of them, and the last shard to finish scores them all.
    """
    settings, share, model = settings or Settings(), Shard.parse(shard), deepcopy(model)
    if shard and run_dir is None:
        raise BioError("shards must share a directory: set --run_dir.")
    plots, repeats = data.load(model.input_spec), model.repeats if repeats is None else repeats
    if folds is None:
        chosen = draw_folds(plots, n_folds, repeats, data.split_seed)
    else:
        chosen = read_folds(plots, folds)
    load_pretrained(model, settings)
    splits = [without_earlier_plots(model, plots, data.split_around(f.held_out)) for f in chosen]
    served = dict(zip(chosen, map(data.serving, splits), strict=True))
    folds_file = str(Path(folds).resolve()) if isinstance(folds, str | Path) else None
    opened = partial(
        open_session,
        "crossval",
        model,
        data,
        settings,
        arguments={"folds": folds_file, "n_folds": n_folds, "repeats": repeats},
        digest=data.digest(*(fold.held_out for fold in chosen)),
    )
    with opened(Run.at(run_dir, "crossval", settings.runs_folder), tracked=False) as session:
        run = session.run
    if session.finished:
        return run
    log.info("Split by %s", plots.group_column or "row, as there is no --data.group")
    # A fold without weights is quicker to solve than to keep, so it gets no directory.
    kept = chosen if model.has_weights else []
    for fold in share.of(kept):
        _train(deepcopy(model), served[fold], _of_fold(settings, fold), run.fold(fold.name))
    missing = on_main(session.trainer, lambda: sum(not run.fold(f.name).finished for f in kept))
    if share.waits_for(missing, "folds"):
        return run

    def out_of_fold(fold: Fold) -> pd.DataFrame:
        if fold in kept:
            return read_estimates(run.fold(fold.name).predictions, plots, fold.held_out)
        seed_everything(_of_fold(settings, fold).seed, verbose=False)
        (solved := deepcopy(model)).prepare(*served[fold].training_data())
        return tabulate(session.trainer, solved, plots, fold.held_out)

    with opened(run) as session:
        if not session.finished:
            frames = [out_of_fold(f).assign(repeat=f.repeat, fold=f.number) for f in chosen]
            frame = pd.concat(frames).rename_axis("plot").sort_values(["repeat", "plot"])
            count = frame["repeat"].nunique()
            scored_on = f"{count} x {len(chosen) // count}-fold cross-validation of {plots.count}"
            histories = [run.fold(fold.name).history for fold in kept]
            session.finish(model, data, frame, scored_on, histories=histories, explain=False)
    return run


def _of_fold(settings: Settings, fold: Fold) -> Settings:
    """Its own seed, and its own copy of each callback that keeps a state, such as EarlyStopping."""
    given: Any = settings.trainer.get("callbacks")
    trainer = dict(settings.trainer)
    if given:
        trainer["callbacks"] = [
            deepcopy(one) if isinstance(one, Callback) and one.state_dict() else one
            for one in (given if isinstance(given, list) else [given])
        ]
    return replace(settings, trainer=trainer, seed=settings.seed + 1000 * fold.repeat + fold.number)


def _train(model: RegressionTask, data: PlotDataModule, settings: Settings, run: Run) -> None:
    held_out = data.split.test
    with open_session("fold", model, data, settings, run, digest=data.digest(held_out)) as session:
        if not session.finished:
            train(session.trainer, model, data, run, settings, [session.tracker])
            frame = tabulate(session.trainer, model, data.plots, held_out)
            scored_on = data.plots.subset(held_out).counted_as("held-out")
            session.finish(model, data, frame, scored_on, histories=None)
