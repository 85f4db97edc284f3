"""BioNet (Li et al., WACV 2025): a sparse 3D CNN, a Transformer encoder and an MLP."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_bio.nn.backbone import Backbone
from lightning_bio.nn.encoder import Encoder
from lightning_bio.nn.sparse import Shape, Sites, SparseTensor


class BioNet(nn.Module):
    """One number for each voxelised plot. `BioNetTask` describes the arguments."""

    def __init__(
        self,
        in_channels: int,
        grid: Shape,
        widths: Sequence[int],
        blocks: int,
        token_width: int,
        heads: int,
        layers: int,
        feedforward: int,
        dropout: float,
        hidden: Sequence[int],
        pool_volume: bool,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(in_channels, widths, blocks)
        self.embed = nn.Linear(widths[-1], token_width)
        self.positions = nn.Parameter(
            0.02 * torch.randn(self.backbone.map_cells(grid), token_width)
        )
        self.biomass_token = nn.Parameter(0.02 * torch.randn(1, token_width))
        self.encoder = Encoder(token_width, heads, layers, feedforward, dropout)
        self.pool_volume = pool_volume
        sizes = [token_width + pool_volume * widths[-1], *hidden]
        self.head = nn.Sequential()
        for before, after in pairwise(sizes):
            self.head.extend([nn.Linear(before, after), nn.ReLU()])
        self.head.append(nn.Linear(sizes[-1], 1))

    def forward(self, voxels: SparseTensor) -> Tensor:
        """(batch,) from (N, in_channels) voxel features."""
        volume = self.backbone(voxels)
        tokens = self.embed(self.backbone.flatten(volume)) + self.positions
        tokens = torch.cat([self.biomass_token.expand(len(tokens), -1, -1), tokens], dim=1)
        summary = self.encoder(tokens)
        if self.pool_volume:
            summary = torch.cat([summary, self._amount(volume, voxels.sites)], dim=1)
        out: Tensor = self.head(summary)
        return out.squeeze(1)

    def _amount(self, volume: SparseTensor, fine: Sites) -> Tensor:
        """(batch, C) features summed per unit of ground, so more canopy gives a larger signal."""
        ground: Tensor = fine.columns() / self.backbone.stride**2
        features = volume.features.float()
        sums = features.new_zeros(fine.batch_size, features.shape[1])
        return sums.index_add(0, volume.sites.coords[:, 0], features) / (4 * ground[:, None])
