"""The dynamic graph CNN (Wang et al., 2019), as a baseline."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu

from lightning_bio.errors import BioError
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.encoders.sampling import sample_points
from lightning_bio.nn.points import Points

_SLOPE = 0.2


class DGCNN(nn.Module):
    """Edge convolutions, each among the nearest points in the features of the one before.

    Args:
        points: Points sampled from each plot.
        neighbours: Edges from each point.
        widths: Features of each edge convolution.
        embedding: Features that are pooled over the plot, by their maximum and their mean.
    """

    def __init__(
        self,
        points: int = 512,
        neighbours: int = 16,
        widths: Sequence[int] = (32, 32, 64),
        embedding: int = 128,
    ) -> None:
        super().__init__()
        if not 0 < neighbours <= points:
            raise BioError("DGCNN needs at least one neighbour, and no more than it has points.")
        self.points, self.neighbours = points, neighbours
        self.widths, self.embedding = list(widths), embedding
        self.standardise = nn.LazyBatchNorm1d()
        self.layers = nn.ModuleList(EdgeConvolution(width) for width in widths)
        self.mix = nn.Sequential(
            nn.Linear(sum(widths), embedding, bias=False),
            nn.BatchNorm1d(embedding),
            nn.LeakyReLU(_SLOPE),
        )

    def forward(self, points: Points) -> Tensor:
        sample = sample_points(points, self.points, random=self.training)
        space, features, levels = sample[..., :3], self.standardise(sample.flatten(0, 1)), []
        for layer in self.layers:
            features = layer(features, nearest(space, self.neighbours))
            space = features.unflatten(0, sample.shape[:2])
            levels.append(features)
        mixed = self.mix(torch.cat(levels, dim=1)).unflatten(0, sample.shape[:2])
        return torch.cat([mixed.max(dim=1).values, mixed.mean(dim=1)], dim=1)


class EdgeConvolution(nn.Module):
    """The largest of a linear map of [x_i, x_j - x_i], over the neighbours j of each point i.

    The map is one of x_i plus one of x_j, so it is applied to the points and not to the edges.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.LazyLinear(2 * width, bias=False), nn.BatchNorm1d(width)

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        """(P, width) from (P, C) features, and each point's (P, K) neighbours."""
        of_centre, of_offset = self.linear(features).float().chunk(2, dim=1)
        largest = embedding_bag(neighbours, of_offset.contiguous(), mode="max")
        return leaky_relu(self.norm(of_centre + largest - of_offset), _SLOPE)


@torch.no_grad()
def nearest(space: Tensor, count: int) -> Tensor:
    """(B x N, count) rows of the nearest points in the same plot, from (B, N, D)."""
    with in_full_precision(space.device):
        space = space.float()
        distances = torch.baddbmm(space.square().sum(2)[:, None], space, space.mT, alpha=-2)
    first_rows = torch.arange(len(space), device=space.device)[:, None, None] * space.shape[1]
    return (distances.topk(count, largest=False, sorted=False).indices + first_rows).flatten(0, 1)
