"""BioNet's encoder (Li et al., WACV 2025): a sparse 3D CNN, then a Transformer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_bio.geometry.grid import Grid
from lightning_bio.nn.encoders.backbone import Backbone
from lightning_bio.nn.encoders.transformer import Transformer
from lightning_bio.nn.points import GEOMETRY_CHANNELS, Points, voxelise
from lightning_bio.nn.sparse import Backend, Sites, SparseTensor, sparse_tensor


class BioNet(nn.Module):
    """`BioNetTask` describes the arguments."""

    def __init__(
        self,
        grid: Grid,
        channels: int,
        *,
        widths: Sequence[int],
        blocks: int,
        token_width: int,
        heads: int,
        layers: int,
        feedforward: int,
        dropout: float,
        pool_volume: bool,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.grid, self.backend, self.pool_volume = grid, backend, pool_volume
        self.backbone = Backbone(GEOMETRY_CHANNELS + channels, widths, blocks)
        self.embed = nn.Linear(widths[-1], token_width)
        self.transformer = None
        if layers:
            cells = self.backbone.map_cells(grid.shape)
            self.positions = nn.Parameter(0.02 * torch.randn(cells, token_width))
            self.biomass_token = nn.Parameter(0.02 * torch.randn(1, token_width))
            self.transformer = Transformer(token_width, heads, layers, feedforward, dropout)
        self.out_features = token_width + (widths[-1] if pool_volume else 0)

    def preprocess(self, points: Points) -> SparseTensor:
        """The voxels, which the members of an ensemble share with their neighbour tables."""
        return sparse_tensor(*voxelise(points, self.grid), self.backend)

    def forward(self, voxels: SparseTensor) -> Tensor:
        """(batch, out_features)"""
        volume = self.backbone(voxels)
        cells = self.backbone.flatten(volume)
        tokens = self.embed(cells)
        if self.transformer is None:
            occupied = cells.any(dim=2, keepdim=True)
            summary: Tensor = (tokens.relu() * occupied).sum(1) / occupied.sum(1).clamp(min=1)
        else:
            first = self.biomass_token.expand(len(tokens), -1, -1)
            summary = self.transformer(torch.cat([first, tokens + self.positions], dim=1))
        if self.pool_volume:
            summary = torch.cat([summary, self._amount(volume, voxels.sites)], dim=1)
        return summary

    def _amount(self, volume: SparseTensor, fine: Sites) -> Tensor:
        """(batch, C) features summed per unit of ground, so more canopy gives a larger signal."""
        ground: Tensor = fine.columns() / self.backbone.stride**2
        features = volume.features.float()
        sums = features.new_zeros(fine.batch_size, features.shape[1])
        return sums.index_add(0, volume.sites.coords[:, 0], features) / (4 * ground[:, None])
