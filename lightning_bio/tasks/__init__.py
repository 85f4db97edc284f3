"""LightningModules."""

from lightning_bio.tasks.autoencoder_mlr import AutoencoderMLRTask
from lightning_bio.tasks.bionet import BioNetTask
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.ensemble import EnsembleTask
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.tasks.regression import RegressionTask

__all__ = [
    "AutoencoderMLRTask",
    "BioNetTask",
    "Checkpoint",
    "EnsembleTask",
    "NeFFTask",
    "RegressionTask",
]
