"""Pretraining on simulated inventories, which makes the weights that `forest.yaml` starts from."""

from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from lightning_bio.data.inventories import InventoryBatch
from lightning_bio.errors import BioError
from lightning_bio.lidar.canopy_raster import COVERAGE
from lightning_bio.nn.canopy.losses import density_loss, inventory_loss, stem_loss
from lightning_bio.nn.canopy.network import VOLUME, CanopyNet, Prior, quantities
from lightning_bio.tasks.base import Task


class PretrainTask(Task):
    """Networks that learn what forests share, and the ways in which they differ.

    Args:
        members: Networks, which train side by side and are averaged.
        width: Channels of their convolutions.
        rank: Basis functions that each gives a quantity.
        stem_weight: Of the loss on where the stems stand; that on the plots' totals has 1.
        density_weight: Of the loss on what changes when pulses are removed.
        learning_rate: AdamW's peak learning rate.
    """

    def __init__(
        self,
        members: int = 4,
        width: int = 32,
        rank: int = 8,
        stem_weight: float = 0.5,
        density_weight: float = 50.0,
        learning_rate: float = 0.003,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        if min(members, width, rank) < 1:
            raise BioError("members, width and rank must be at least 1.")
        self.networks = nn.ModuleList(CanopyNet(width, rank) for _ in range(members))
        self.loss_weights = {"inventory": 1.0, "stems": stem_weight, "density": density_weight}

    @property
    def input_spec(self) -> None:
        return None

    @property
    def is_trained(self) -> bool:
        return hasattr(self, "data_section")

    def prepare(self, *data: Any, **_: Any) -> None:
        """Nothing precedes the first step."""

    def summary(self, device: torch.device) -> str:
        weights = sum(parameter.numel() for parameter in self.parameters())
        return f"Canopy networks ({len(self.networks)}, with {weights:,} weights in all)"

    def training_step(self, batch: InventoryBatch) -> Tensor:
        losses = self._losses(batch, *self._priors(batch))
        self.log_dict({f"train/{name}": loss for name, loss in losses.items()}, batch_size=1)
        return losses["loss"]

    def validation_step(self, batch: InventoryBatch) -> None:
        """`val/rmse` is that of the volume after one factor for the inventory, over its mean."""
        prior, thinned = self._priors(batch)
        measured, predicted = batch.amounts[:, VOLUME], prior.mean[..., VOLUME].mean(dim=0)
        errors = predicted / (predicted.mean() + 1e-6) - measured / (measured.mean() + 1e-6)
        scores = self._losses(batch, prior, thinned) | {"rmse": errors.square().mean().sqrt()}
        self.log_dict(
            {f"val/{n}": score for n, score in scores.items()}, batch_size=1, sync_dist=True
        )

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        rate = self.hparams["learning_rate"]
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=0.02, foreach=True)
        return self.scheduled(optimizer, warm_up=0.08)

    def _priors(self, batch: InventoryBatch) -> tuple[Prior, Prior]:
        """Of the plots and of their thinned twins, with a leading dimension of networks."""
        each = [network(batch.rasters) for network in self.networks]
        parts = [torch.stack(part).float() for part in zip(*each, strict=True)]
        plots = len(batch.stems)
        return Prior(*(x[:, :plots] for x in parts)), Prior(*(x[:, plots:] for x in parts))

    def _losses(self, batch: InventoryBatch, prior: Prior, thinned: Prior) -> dict[str, Tensor]:
        coverage = batch.rasters[: len(batch.stems), ..., COVERAGE]
        with torch.autocast(self.device.type, enabled=False):
            losses = {
                "inventory": inventory_loss(prior, quantities(batch.amounts), coverage),
                "stems": stem_loss(prior.maps, coverage, batch.stems),
                "density": density_loss(prior, thinned),
            }
        weighted = [self.loss_weights[name] * loss for name, loss in losses.items()]
        return losses | {"loss": torch.stack(weighted).sum()}
