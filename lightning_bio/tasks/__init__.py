"""LightningModules."""

from lightning_bio.tasks.autoencoder_mlr import AutoencoderMLRTask
from lightning_bio.tasks.bionet import BioNetTask
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.ensemble import EnsembleTask
from lightning_bio.tasks.forest import ForestTask
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.tasks.pretrain import PretrainTask
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.tasks.scikit_learn import ScikitLearnTask
from lightning_bio.tasks.tables import TableTask

__all__ = [
    "AutoencoderMLRTask",
    "BioNetTask",
    "Checkpoint",
    "EnsembleTask",
    "ForestTask",
    "NeFFTask",
    "PretrainTask",
    "RegressionTask",
    "ScikitLearnTask",
    "TableTask",
]
