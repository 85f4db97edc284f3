"""BioNet as a LightningModule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from lightning_bio.data.batches import Batch
from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.data.placing import CloudNeeds
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.grid import Grid, Triple
from lightning_bio.io.fields import field_name
from lightning_bio.nn.bionet import BioNet
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.points import GEOMETRY_CHANNELS, Points, fixed_views, random_view, voxelise
from lightning_bio.nn.sparse import Backend, choose_backend, sparse_tensor
from lightning_bio.stats.linear import blend_share
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.preparation import Preparation
from lightning_bio.tasks.regression import RegressionTask


class BioNetTask(RegressionTask):
    """BioNet on one point cloud per plot. The defaults are the published network for MMCBE.

    Args:
        extent: Length, width and height of the voxel grid, in metres.
        voxel_size: The same of one voxel.
        rows: Whether plots are rectangles to be turned onto the grid. If not, they are taken to
            have no direction, like forest plots, and are rotated freely in training.
        channels: Point attributes to read beside the positions, such as `intensity`,
            `first_return`, `red`, or any other field of the files.
        widths: Channels at each level of the sparse CNN. Multiples of 16 run fastest.
        blocks: Residual blocks at each level.
        token_width: Width of the Transformer.
        heads: Attention heads.
        layers: Transformer encoder layers.
        feedforward: Width of their feed-forward part.
        dropout: Dropout in the Transformer.
        hidden: Hidden sizes of the final MLP.
        pool_volume: Also give the MLP the CNN's features summed over the volume, which helps
            with few plots.
        members: Networks to average. Each leaves out its own share of the training plots, on
            which it is validated, so that `--data.val_fraction` can be 0.
        linear_share: The weight in each prediction of a ridge regression on a few canopy metrics,
            the rest being the network's. It steadies predictions when plots are few. With null,
            validation sets it.
        learning_rate: Adam's peak learning rate, between a warm-up and a cosine decay.
        weight_decay: Decoupled weight decay; at 0 the optimiser is plain Adam.
        augment: Turn, mirror and shift the plots in training.
        average_views: Average each prediction over the plot's turns and mirrors.
        backend: Sparse convolution back end. `auto` is `compiled` on a CPU, else `gather`.
    """

    adjustable = ("average_views",)
    fine_tunable = ("learning_rate", "weight_decay", "dropout", "augment", "linear_share")
    fitted_type = Preparation
    fitted: Preparation

    def __init__(
        self,
        extent: Triple = (16.0, 4.0, 1.5),
        voxel_size: Triple = (0.08, 0.05, 0.075),
        rows: bool = True,
        channels: Sequence[str] = (),
        widths: Sequence[int] = (16, 32, 64, 64),
        blocks: int = 2,
        token_width: int = 512,
        heads: int = 8,
        layers: int = 3,
        feedforward: int = 2048,
        dropout: float = 0.1,
        hidden: Sequence[int] = (512, 256),
        pool_volume: bool = False,
        members: int = 1,
        linear_share: float | None = 0.0,
        learning_rate: float = 1e-4,
        weight_decay: float = 0.0,
        augment: bool = True,
        average_views: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        sizes = (*widths, *hidden, blocks, token_width, heads, layers, feedforward, members)
        if not widths or min(sizes) < 1 or token_width % heads:
            raise BioError(
                "sizes and members must be positive, and token_width a multiple of heads."
            )
        if learning_rate <= 0 or weight_decay < 0:
            raise BioError("learning_rate must be positive, and weight_decay not negative.")
        if not (0 <= dropout < 1 and 0 <= (linear_share or 0) <= 1):
            raise BioError("dropout and linear_share must lie between 0 and 1.")
        self.grid = Grid(_triple(extent), _triple(voxel_size), rows)
        self.channels = tuple(map(field_name, channels))
        self.members, self.linear_share = members, linear_share
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.augment, self.average_views, self.backend = augment, average_views, backend
        self.networks = nn.ModuleList(
            BioNet(
                GEOMETRY_CHANNELS + len(channels), self.grid.shape, widths, blocks, token_width,
                heads, layers, feedforward, dropout, hidden, pool_volume,
            )
            for _ in range(members)
        )  # fmt: skip

    @property
    def needs(self) -> CloudNeeds:
        return CloudNeeds(self.grid, self.channels)

    def summary(self, device: torch.device) -> str:
        weights = sum(parameter.numel() for parameter in self.parameters())
        count = f"{self.members} x " * (self.members > 1)
        linear = " with ridge regression" * (self.linear_share != 0)
        backend = choose_backend(self.backend, device)
        return f"BioNet ({count}{weights // self.members:,} weights, {backend} back end){linear}"

    def explanation(self) -> str:
        if not (self.is_trained and self.fitted.linear_share):
            return ""
        return f"{self.fitted.linear_share:.0%} of each prediction comes from the ridge regression."

    def prepare(self, data: CloudDataModule) -> None:
        super().prepare(data)
        share = 0.5 if self.linear_share is None else self.linear_share
        self.fitted = Preparation.on(data, self.trained_on.non_negative, self.members, share)

    def check(self, data: CloudDataModule) -> None:
        raise_problems(
            data.channel_problems(self.needs, self.fitted.channel_peaks, self.fitted.feature_space)
        )

    def take_over(self, source: Self, data: CloudDataModule) -> None:
        super().take_over(source, data)
        self.networks.load_state_dict(source.networks.state_dict())
        # The weights expect the channels as they were scaled; the target's scale is the new one.
        self.fitted = replace(
            self.fitted,
            channel_means=source.fitted.channel_means,
            channel_deviations=source.fitted.channel_deviations,
        )

    def forward(self, points: Points, members: Sequence[int] | None = None) -> Tensor:
        """(members, B) predictions on the networks' scale, for one view of each plot."""
        features, sites = voxelise(self.fitted.standardised(points), self.grid)
        voxels = sparse_tensor(features, sites, self.backend)
        chosen = self.networks if members is None else (self.networks[m] for m in members)
        return torch.stack([network(voxels) for network in chosen])

    def estimate(self, batch: Batch[Points]) -> Tensor:
        linear = self.fitted.linear_estimates(batch.descriptors.numpy())
        return self._over_views(batch.inputs).lerp(linear, self.fitted.linear_share).mean(0)

    def on_fit_start(self) -> None:
        choose_backend(self.backend, self.device, training=True)
        self._left_out_by = torch.from_numpy(self.data.member_folds(self.members))

    def training_step(self, batch: Batch[Points]) -> Tensor:
        predicted = self(random_view(batch.inputs, self.grid) if self.augment else batch.inputs)
        target = self.fitted.encode(batch.target).float().to(self.device).expand_as(predicted)
        learns = self._left_out_by[batch.index] != torch.arange(self.members)[:, None]
        loss = (
            smooth_l1_loss(predicted.float(), target, reduction="none") * learns.to(self.device)
        ).mean()
        self.log("train/loss", loss, batch_size=len(batch.index))
        return loss

    def validation_step(self, batch: Batch[Points]) -> None:
        """In training, the networks' part alone, since the regression's share is still open."""
        if not self.is_fitting:
            return super().validation_step(batch)
        voices = self._voices(batch.index)
        members = voices.any(1).nonzero()[:, 0]
        with in_full_precision(self.device):
            predicted = self._over_views(batch.inputs, members.tolist())
        return self._collected.update(batch.index, (voices[members] * predicted).sum(0))

    def validated(self, plots: Indices, collected: Floats) -> Floats:
        each = self.fitted.linear_estimates(self.data.descriptors[plots])
        linear = (self._voices(torch.from_numpy(plots)) * each).sum(0).numpy()
        share = self.linear_share
        if share is None:
            share = blend_share(collected, linear, self.data.plots.targets[plots])
        self.fitted = replace(self.fitted, linear_share=share)
        return np.asarray(collected + share * (linear - collected))

    def _voices(self, plots: Tensor) -> Tensor:
        """(members, B) each member's weight in validating a plot: none if it has learnt from it."""
        left_out_by = self._left_out_by[plots]
        unseen = (left_out_by < 0) | (left_out_by == torch.arange(self.members)[:, None])
        return unseen.double() / unseen.sum(0)

    def _over_views(self, points: Points, members: Sequence[int] | None = None) -> Tensor:
        """(members, B) in the target's units."""
        views = fixed_views(points, self.grid) if self.average_views else [points]
        return self.fitted.decode(torch.stack([self(view, members) for view in views]).mean(0))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """The back end belongs to the machine, so a cluster's checkpoint predicts on a laptop."""
        super().on_save_checkpoint(checkpoint)
        del checkpoint["hyper_parameters"]["backend"]
        del checkpoint["lightning_bio"]["model"]["init_args"]["backend"]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.AdamW(
            self.parameters(),
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            fused=self.may_fuse_optimizer,
        )
        return self.scheduled(optimizer, warm_up=0.1)


def _triple(values: Sequence[float]) -> Triple:
    x, y, z = map(float, values)
    return x, y, z
