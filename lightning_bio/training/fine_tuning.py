"""Training that goes on from weights which have seen other plots."""

import logging
from dataclasses import replace

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.models.locating import warn_if_unfinished
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.splits import Split
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.settings import Settings

log = logging.getLogger(__name__)

_FEWEST_TO_VALIDATE = 5  # plots


def load_pretrained(model: RegressionTask, settings: Settings) -> None:
    """Give the model the weights of `init_from`, if that is set."""
    if settings.init_from is None:
        return
    if not model.has_weights:
        raise BioError(
            "--init_from needs a neural network. To adapt a table model to local plots, fit it "
            "anew on the earlier plots together with the local ones."
        )
    warn_if_unfinished(settings.init_from)
    Checkpoint.read(settings.init_from).restore(model, free=model.fine_tunable)


def without_earlier_plots(model: RegressionTask, plots: PlotSet, split: Split) -> Split:
    """Plots that the weights have learnt from must not be scored, and should not set intervals."""
    if model.inherited is None:
        return split
    seen = model.inherited.seen.includes(plots)
    if seen[split.test].any():
        raise BioError(
            "the weights have learnt from plots that are held out here, which would flatter the "
            f"scores: {listing(plots.ids[split.test[seen[split.test]]], 5)}. Leave them out of "
            "the table or, in `bio fit`, mark them `train` in a `split` column."
        )
    if model.inherited.seen.namesakes(plots)[split.test].any():
        log.warning(
            "Some held-out plots share their name with plots that the weights have learnt from. "
            "If they are the same ground, the scores do not hold for new ground."
        )
    new = np.setdiff1d(split.val, np.flatnonzero(seen))
    return replace(split, val=new) if len(new) >= _FEWEST_TO_VALIDATE else split
