"""A model's state before its first step: new, or another run's weights to fine-tune."""

import numpy as np
from lightning.pytorch import seed_everything

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError, listing
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.settings import Settings


def start(model: RegressionTask, data: PlotDataModule, settings: Settings) -> None:
    """Prepare the model for the data's present split. Its weights follow from the seed alone."""
    seed_everything(settings.seed, verbose=False)
    model.reset()
    model.prepare(data)
    data.learnt_before = np.arange(0)
    if settings.init_from is None:
        return
    checkpoint = Checkpoint.read(settings.init_from)
    checkpoint.check_settings(model, model.fine_tunable)
    source = checkpoint.model()
    data.learnt_before = np.flatnonzero(source.trained_on.has_seen(data))
    held_out = data.split.test
    if len(seen := np.intersect1d(held_out, data.learnt_before)):
        raise BioError(
            f"{checkpoint.path} has learnt from plots that are held out here, which would flatter "
            f"the scores: {listing(data.plots.ids[seen], 5)}. Leave them out of the table or, in "
            "`bio fit`, mark them `train` in a `split` column."
        )
    if np.isin(data.plots.group_keys, source.trained_on.seen_groups)[held_out].any():
        data.note(
            f"Some held-out plots share their name with plots that {checkpoint.path} has "
            "learnt from. If they are the same ground, the scores do not hold for new ground."
        )
    model.take_over(source, data)
