"""Train a model and score it on held-out plots."""

import logging
from pathlib import Path

import numpy as np

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.run import Run
from lightning_bio.training.settings import Settings
from lightning_bio.training.start import start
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
    another run's training, on the same plots; `settings.init_from` fine-tunes it on others.
    """
    settings = settings or Settings()
    data.load(model.needs)
    split, earlier = data.split, None
    if ckpt_path is None:
        start(model, data, settings)
    else:
        checkpoint = Checkpoint.read(ckpt_path)
        checkpoint.restore(model)
        earlier = checkpoint.path
        _check_continuable(model, data, earlier)
    with open_session("fit", model, data, settings, Run.at(run_dir, "fit")) as session:
        run = session.run
        if session.finished:
            Checkpoint.read(run.best).restore(model)
            return run
        log.info(
            "%d plots to train on, %d for validation and %d held out, split by %s",
            *map(len, (split.train, split.val, split.test)),
            data.split_by,
        )
        train(session.trainer, model, data, run, settings.seed, [session.tracker], earlier)
        frame = session.estimate(model, data, split.test)
        scored_on = f"{len(split.test)} held-out plots"
        session.finish(model, data, frame, scored_on, histories=[run.history])
    return run


def _check_continuable(model: RegressionTask, data: PlotDataModule, checkpoint: Path) -> None:
    known, fingerprints = model.trained_on, np.array(data.fingerprints)
    if model.closed_form:
        raise BioError(
            "this model is solved at once, so there is nothing to continue: fit it anew."
        )
    instead = "To start from its weights, use --init_from."
    if known.target != data.target:
        raise BioError(f"{checkpoint} predicts {known.target}, not {data.target}. {instead}")
    for before, now in ((known.train_plots, data.split.train), (known.val_plots, data.split.val)):
        if set(before) != set(fingerprints[now]):
            raise BioError(f"{checkpoint} was trained on other plots. {instead}")
