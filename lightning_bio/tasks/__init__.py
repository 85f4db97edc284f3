"""LightningModules."""

from lightning_bio.tasks.bionet import BioNetTask
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.regression import RegressionTask

__all__ = ["BioNetTask", "Checkpoint", "RegressionTask"]
