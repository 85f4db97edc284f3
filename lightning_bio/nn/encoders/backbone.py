"""BioNet's sparse 3D CNN, which compresses a volume of voxels to a 2D map."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_bio.nn.sparse import WINDOW, Shape, SparseTensor, pooled_shape, to_dense


def _kernel(in_channels: int, out_channels: int, gain: float = 2**0.5) -> nn.Parameter:
    # About half of a window is occupied, so the fan-in is half a dense convolution's.
    scale = gain / (in_channels * WINDOW / 2) ** 0.5
    return nn.Parameter(torch.randn(WINDOW, in_channels, out_channels) * scale)


class Activation(nn.Module):
    """LayerNorm and ReLU. Each voxel is normalised alone, so plots never affect each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: SparseTensor) -> SparseTensor:
        return x.activate(self.weight, self.bias)


class ResidualBlock(nn.Module):
    """A pre-activation ResNet block of two submanifold convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.before_first, self.first = Activation(width), _kernel(width, width)
        self.before_second, self.second = Activation(width), _kernel(width, width, gain=0.1)

    def forward(self, x: SparseTensor) -> SparseTensor:
        change = self.before_first(x).submanifold_conv(self.first)
        change = self.before_second(change).submanifold_conv(self.second)
        return x.with_features(x.features + change.features)


class Downsample(nn.Module):
    """A regular sparse convolution that halves the resolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.activation, self.weight = Activation(in_channels), _kernel(in_channels, out_channels)

    def forward(self, x: SparseTensor) -> SparseTensor:
        activated: SparseTensor = self.activation(x)
        return activated.strided_conv(self.weight)


class Backbone(nn.Module):
    """Levels of residual blocks, each at half the resolution of the one before."""

    def __init__(self, in_channels: int, widths: Sequence[int], blocks: int) -> None:
        super().__init__()
        self.stem = _kernel(in_channels, widths[0], gain=1)
        self.layers = nn.Sequential(*(ResidualBlock(widths[0]) for _ in range(blocks)))
        for before, width in pairwise(widths):
            self.layers.append(Downsample(before, width))
            self.layers.extend(ResidualBlock(width) for _ in range(blocks))
        self.layers.append(Activation(widths[-1]))
        self.stride = 2 ** (len(widths) - 1)

    def forward(self, voxels: SparseTensor) -> SparseTensor:
        """Non-negative features at the coarsest level."""
        volume: SparseTensor = self.layers(voxels.submanifold_conv(self.stem))
        return volume

    def map_cells(self, grid: Shape) -> int:
        """The number of cells that `flatten` gives for input on this grid."""
        x, y, _ = pooled_shape(grid, (2 * self.stride,) * 3)
        return x * y

    @staticmethod
    def flatten(volume: SparseTensor) -> Tensor:
        """(batch, cells, C): max pooling over 2 x 2 columns of the full height."""
        return to_dense(volume.max_pool((2, 2, volume.sites.shape[2]))).flatten(1, 3)
