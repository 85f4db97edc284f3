"""The network that is pretrained on simulated forests: canopy rasters to a prior for any target."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_bio.lidar.canopy_raster import CHANNELS, COVERAGE, OBSERVED, VEGETATION

# Stems, basal area, volume, biomass, and basal area times diameter, on a hectare of usual forest.
USUAL_AMOUNTS = (700.0, 25.0, 250.0, 170.0, 800.0)
QUANTITIES = ("stems", "basal_area", "volume", "biomass", "height", "diameter")
VOLUME = QUANTITIES.index("volume")

_DILATIONS = (1, 2, 1, 3)


class Prior(NamedTuple):
    """For B plots and the Q `QUANTITIES`, in units of their usual values."""

    maps: Tensor  # (B, 5, X, Y) the amounts per hectare at each pixel
    mean: Tensor  # (B, Q)
    basis: Tensor  # (B, Q, R) how the mean's root may differ in another forest, as a share of it
    noise: Tensor  # (B, Q) the logarithm of the deviation that is left, on a plot of usual size


def quantities(amounts: Tensor) -> Tensor:
    """(..., 5) amounts to (..., Q). Mean height and diameter fade out with the last trees."""
    basal_area = amounts[..., 1:2] + 0.002
    return torch.cat([amounts[..., :4], amounts[..., [VOLUME, 4]] / basal_area], dim=-1)


class CanopyNet(nn.Module):
    """Convolutions map each amount, and a plot's is their mean: so it may have any size and shape.

    Args:
        width: Channels of the convolutions.
        rank: Basis functions of each quantity.
    """

    def __init__(self, width: int = 32, rank: int = 8) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(CHANNELS, 2 * width, 1), nn.SiLU(), nn.Conv2d(2 * width, width, 1)
        )
        self.blocks = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
            for dilation in _DILATIONS
        )
        self.amounts = nn.Conv2d(width, len(USUAL_AMOUNTS), 1)
        self.norm = nn.LayerNorm(2 * width)
        self.head = nn.Sequential(
            nn.Linear(2 * width + len(QUANTITIES), 2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, len(QUANTITIES) * (rank + 1)),
        )

    def forward(self, rasters: Tensor) -> Prior:
        """(B, X, Y, CHANNELS), as `CanopyRasters` makes them."""
        x = rasters.permute(0, 3, 1, 2)
        coverage = x[:, [COVERAGE]]
        inside = (coverage > 0).to(x.dtype)
        hidden = self.stem(2 * x)
        for block in self.blocks:
            hidden = hidden + block(functional.silu(hidden) * inside)
        hidden = functional.silu(hidden)
        # As multiples of the vegetation's height, amounts vanish with it and have no ceiling.
        maps = _nearby_height(x) * functional.softplus(self.amounts(hidden) + 1)
        weights = torch.cat([coverage, coverage * maps[:, [VOLUME]].detach()], dim=1).flatten(2)
        totals = weights.sum(dim=2, keepdim=True) + 1e-3
        mean = quantities((maps * coverage).sum(dim=(2, 3)) / totals[:, 0])
        pooled = (weights / totals @ hidden.flatten(2).mT).flatten(1)
        summary = torch.cat([self.norm(pooled), (mean.detach() + 0.05).log()], dim=1)
        head = (self.head(summary) / 2).tanh().unflatten(1, (len(QUANTITIES), -1))
        return Prior(maps, mean, 0.3 * head[..., 1:], 2 * head[..., 0] - 2.3)


def _nearby_height(x: Tensor) -> Tensor:
    """(B, 1, X, Y) the mean over the observed pixels within about 5 m."""
    sums = functional.avg_pool2d(x[:, [VEGETATION, OBSERVED]], 5, stride=1, padding=2)
    return sums[:, :1] / sums[:, 1:].clamp(min=1e-3)
