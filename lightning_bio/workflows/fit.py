"""Train a model and score it on held-out plots."""

import logging
from pathlib import Path

import numpy as np
from lightning.pytorch import seed_everything

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import train
from lightning_bio.workflows.session import open_session

log = logging.getLogger(__name__)


def fit(
    model: RegressionTask,
    data: PlotDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    ckpt_path: str | Path | None = None,
) -> Run:
    """Train, then score the best checkpoint on the held-out plots. The model keeps those weights.

    The same call with the same `run_dir` continues an unfinished run. `ckpt_path` continues
    another run's training, on the same plots.
    """
    settings, run = settings or Settings(), Run.at(run_dir, "fit")
    data.load(model.needs)
    split, start = data.split, None
    if ckpt_path is None:
        seed_everything(settings.seed, verbose=False)
        model.prepare(data)
    else:
        checkpoint = Checkpoint.read(ckpt_path)
        checkpoint.restore(model)
        start = checkpoint.path
        _check_continuable(model, data, start)
    with open_session("fit", model, data, settings, run) as session:
        if run.finished:
            Checkpoint.read(run.best).restore(model)
            return run
        sizes = map(len, (split.train, split.val, split.test))
        log.info("%d plots to train on, %d for validation and %d held out", *sizes)
        train(session.trainer, model, data, run, settings.seed, [session.tracker], start)
        scored_on = f"{len(split.test)} held-out plots"
        session.finish(session.estimate(split.test), scored_on, histories=[run.history])
    return run


def _check_continuable(model: RegressionTask, data: PlotDataModule, checkpoint: Path) -> None:
    known, fingerprints = model.trained_on, np.array(data.fingerprints)
    if model.closed_form:
        raise BioError(
            "this model is solved at once, so there is nothing to continue: fit it anew."
        )
    if known.target != data.target:
        raise BioError(f"{checkpoint} predicts {known.target}, not {data.target}.")
    for before, now in ((known.train_plots, data.split.train), (known.val_plots, data.split.val)):
        if set(before) != set(fingerprints[now]):
            raise BioError(f"{checkpoint} was trained on other plots, so it cannot continue here.")
