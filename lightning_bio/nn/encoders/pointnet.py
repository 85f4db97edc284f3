"""PointNet (Qi et al., 2017), as a baseline."""

from collections.abc import Sequence

from torch import Tensor, nn

from lightning_bio.nn.encoders.sampling import sample_points
from lightning_bio.nn.points import Points


class PointNet(nn.Module):
    """One MLP on every point, then each feature's maximum over the plot.

    It has no learnt alignment, since plots are upright and their size in metres is the signal.

    Args:
        points: Points sampled from each plot.
        widths: The MLP's layers.
    """

    def __init__(self, points: int = 1024, widths: Sequence[int] = (64, 64, 128, 256)) -> None:
        super().__init__()
        self.points, self.widths = points, list(widths)
        self.layers = nn.Sequential(nn.LazyBatchNorm1d())
        for width in widths:
            self.layers.extend([nn.LazyLinear(width, bias=False), nn.BatchNorm1d(width), nn.ReLU()])

    def forward(self, points: Points) -> Tensor:
        sample = sample_points(points, self.points, random=self.training)
        features: Tensor = self.layers(sample.flatten(0, 1))
        return features.view(*sample.shape[:2], -1).max(dim=1).values
