"""BioNet as a LightningModule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from lightning_bio.data.batches import Batch
from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.data.placing import CloudNeeds
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.grid import Grid, Triple
from lightning_bio.io.fields import field_name
from lightning_bio.nn.bionet import BioNet
from lightning_bio.nn.points import GEOMETRY_CHANNELS, Points, fixed_views, random_view, voxelise
from lightning_bio.nn.sparse import Backend, choose_backend, sparse_tensor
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
        linear_share: The weight in each prediction of a ridge regression on a few canopy metrics,
            the rest being the network's. It steadies predictions when plots are few.
        learning_rate: Adam's peak learning rate, between a warm-up and a cosine decay.
        weight_decay: Decoupled weight decay; at 0 the optimiser is plain Adam.
        augment: Turn, mirror and shift the plots in training.
        average_views: Average each prediction over the plot's turns and mirrors.
        backend: Sparse convolution back end. `auto` is `compiled` on a CPU, else `gather`.
    """

    adjustable = ("backend", "average_views")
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
        linear_share: float = 0.0,
        learning_rate: float = 1e-4,
        weight_decay: float = 0.0,
        augment: bool = True,
        average_views: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        if not widths or min(*widths, *hidden, token_width, heads) < 1 or token_width % heads:
            raise BioError("layer widths must be positive, and token_width a multiple of heads.")
        if learning_rate <= 0 or weight_decay < 0:
            raise BioError("learning_rate must be positive, and weight_decay not negative.")
        if not (0 <= dropout < 1 and 0 <= linear_share <= 1):
            raise BioError("dropout and linear_share must lie between 0 and 1.")
        self.grid = Grid(_triple(extent), _triple(voxel_size), rows)
        self.channels = tuple(map(field_name, channels))
        self.linear_share = linear_share
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.augment, self.average_views, self.backend = augment, average_views, backend
        self.network = BioNet(
            GEOMETRY_CHANNELS + len(channels), self.grid.shape, widths, blocks, token_width, heads,
            layers, feedforward, dropout, hidden, pool_volume,
        )  # fmt: skip

    @property
    def needs(self) -> CloudNeeds:
        return CloudNeeds(self.grid, self.channels)

    def summary(self, device: torch.device) -> str:
        weights = sum(parameter.numel() for parameter in self.parameters())
        linear = f", {self.linear_share:.0%} ridge regression" if self.linear_share else ""
        return (
            f"BioNet ({weights:,} weights, {choose_backend(self.backend, device)} back end){linear}"
        )

    def prepare(self, data: CloudDataModule) -> None:
        super().prepare(data)
        self.fitted = Preparation.on(data, root=self.trained_on.non_negative)

    def check(self, data: CloudDataModule) -> None:
        raise_problems(
            data.channel_problems(self.needs, self.fitted.channel_peaks, self.fitted.feature_space)
        )

    def take_over(self, source: Self, data: CloudDataModule) -> None:
        super().take_over(source, data)
        self.network.load_state_dict(source.network.state_dict())
        # The weights expect the channels as they were scaled; the target's scale is the new one.
        self.fitted = replace(
            self.fitted,
            channel_means=source.fitted.channel_means,
            channel_deviations=source.fitted.channel_deviations,
        )

    def forward(self, points: Points) -> Tensor:
        """(B,) predictions on the network's scale, for one view of each plot."""
        features, sites = voxelise(self.fitted.standardised(points), self.grid)
        out: Tensor = self.network(sparse_tensor(features, sites, self.backend))
        return out

    def estimate(self, batch: Batch[Points]) -> Tensor:
        views = fixed_views(batch.inputs, self.grid) if self.average_views else [batch.inputs]
        network = self.fitted.decode(torch.stack([self(view) for view in views]).mean(0))
        return network.lerp(self.fitted.linear_estimate(batch.descriptors), self.linear_share)

    def on_fit_start(self) -> None:
        choose_backend(self.backend, self.device, training=True)

    def training_step(self, batch: Batch[Points]) -> Tensor:
        predicted = self(random_view(batch.inputs, self.grid) if self.augment else batch.inputs)
        target = self.fitted.encode(batch.target).float().to(self.device)
        loss = smooth_l1_loss(predicted.float(), target)
        self.log("train/loss", loss, batch_size=len(target))
        return loss

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.AdamW(
            self.parameters(), lr=self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        return self.scheduled(optimizer, warm_up=0.1)


def _triple(values: Sequence[float]) -> Triple:
    x, y, z = map(float, values)
    return x, y, z
