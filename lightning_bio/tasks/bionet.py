"""BioNet as a LightningModule, with its own encoder or any other."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn

from lightning_bio.blueprints import build, is_blueprint
from lightning_bio.errors import BioError
from lightning_bio.geometry.grid import Grid, Triple
from lightning_bio.inputs.points import PointRecipe
from lightning_bio.io.fields import field_name
from lightning_bio.io.files import reading
from lightning_bio.nn.encoders import BioNet
from lightning_bio.nn.networks import Network, Networks, output_width
from lightning_bio.nn.sparse import Backend, choose_backend
from lightning_bio.tasks.network import NetworkTask


class BioNetTask(NetworkTask):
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
        layers: Transformer encoder layers. With 0, the CNN's map is averaged instead.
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
        encoder: A module from `Points` to (plots, features), in place of BioNet's CNN and
            Transformer, such as `lightning_bio.nn.encoders.PointNet` or your own.
        encoder_weights: A state dict for the encoder to start from, as .pt or .safetensors.
        freeze_encoder: Train only the final MLP.
        loss: Between predicted and measured values, on their standardised square roots. By
            default Huber's.
    """

    adjustable = ("average_views",)
    fine_tunable = (
        *("learning_rate", "weight_decay", "dropout", "augment", "linear_share"),
        *("freeze_encoder", "loss"),
    )
    local = ("backend", "encoder_weights")
    components = ("encoder", "loss")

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
        encoder: nn.Module | None = None,
        encoder_weights: str | Path | None = None,
        freeze_encoder: bool = False,
        loss: nn.Module | None = None,
    ) -> None:
        sizes = (*widths, *hidden, blocks, token_width, heads, feedforward, members)
        if not widths or min(sizes) < 1 or layers < 0 or token_width % heads:
            raise BioError(
                "sizes and members must be positive, and token_width a multiple of heads."
            )
        if learning_rate <= 0 or weight_decay < 0:
            raise BioError("learning_rate must be positive, and weight_decay not negative.")
        if not (0 <= dropout < 1 and 0 <= (linear_share or 0) <= 1):
            raise BioError("dropout and linear_share must lie between 0 and 1.")
        grid = Grid(_triple(extent), _triple(voxel_size), rows)
        bionet = partial(
            BioNet,
            grid,
            len(channels),
            widths=widths,
            blocks=blocks,
            token_width=token_width,
            heads=heads,
            layers=layers,
            feedforward=feedforward,
            dropout=dropout,
            pool_volume=pool_volume,
            backend=backend,
        )
        networks = []
        for member in range(members):
            part = bionet() if encoder is None else _encoder_of(encoder, member)
            networks.append(Network(part, output_width(part, grid, len(channels)), hidden))
            if encoder_weights:
                _load_weights(part, Path(encoder_weights).expanduser())
            if freeze_encoder:
                networks[-1].freeze_encoder()
        super().__init__(
            PointRecipe(grid=grid, channels=tuple(map(field_name, channels))),
            Networks(networks, grid, average_views),
            loss=loss,
            linear_share=linear_share,
            augment=augment,
        )
        self.save_hyperparameters(ignore=list(self.components), logger=False)
        self.record_components(encoder=encoder, loss=loss)
        self.learning_rate, self.weight_decay, self.backend = learning_rate, weight_decay, backend

    def summary(self, device: torch.device) -> str:
        encoder, members = self.networks[0].encoder, self.members
        weights = f"{sum(part.numel() for part in self.parameters()) // members:,} weights"
        facts = [weights if members == 1 else f"{members} x {weights}"]
        if isinstance(encoder, BioNet):
            facts.append(f"{choose_backend(self.backend, device)} back end")
            if encoder.transformer is None:
                facts.append("no Transformer")
        summary = f"{type(encoder).__name__} ({', '.join(facts)})"
        return summary if self.linear_share == 0 else f"{summary} with ridge regression"

    def on_fit_start(self) -> None:
        choose_backend(self.backend, self.device, training=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.AdamW(
            self.parameters(),
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            fused=self.may_fuse_optimizer,
        )
        return self.scheduled(optimizer, warm_up=0.1)


def _encoder_of(given: Any, member: int) -> nn.Module:
    """The first member has the caller's own object, and the others copies of it."""
    encoder = build(given) if is_blueprint(given) else deepcopy(given) if member else given
    if not isinstance(encoder, nn.Module):
        raise BioError(f"--model.encoder must be a torch module, not a {type(encoder).__name__}.")
    return encoder


def _load_weights(encoder: nn.Module, path: Path) -> None:
    with reading(path):
        state: Mapping[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        try:
            encoder.load_state_dict(state)
        except RuntimeError as error:
            raise BioError(
                f"it is not a state dict of {type(encoder).__name__} "
                f"({' '.join(str(error).split())[:300]}). For a run's weights, use --init_from."
            ) from error


def _triple(values: Sequence[float]) -> Triple:
    x, y, z = map(float, values)
    return x, y, z
