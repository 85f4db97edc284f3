"""Features on occupied voxels, and the operations that a back end provides for them."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_bio.nn.sparse.neighbours import Links, Neighbours, Shape, Sites


class SparseTensor(Protocol):
    """What layers compute on. Weights are (27, C_in, C_out), with taps in x, y, z order."""

    @property
    def features(self) -> Tensor:
        """(N, C)"""

    @property
    def sites(self) -> Sites:
        """Where each row of `features` lies."""

    def with_features(self, features: Tensor) -> Self:
        """Other features on the same sites."""

    def activate(self, scale: Tensor, shift: Tensor) -> Self:
        """LayerNorm over each voxel's channels, then ReLU."""

    def submanifold_conv(self, weight: Tensor) -> Self:
        """A 3 x 3 x 3 convolution, evaluated at the occupied sites only."""

    def strided_conv(self, weight: Tensor) -> Self:
        """A 3 x 3 x 3 convolution with stride 2, evaluated wherever its window holds a site."""

    def max_pool(self, window: Shape) -> Self:
        """The largest of non-negative features in windows that tile the grid."""


class Kernels(Protocol):
    """The activation, and the two products that make a convolution and both its gradients."""

    def activate(self, features: Tensor, scale: Tensor, shift: Tensor) -> Tensor: ...

    def convolve(self, features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor: ...

    def correlate(self, features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor: ...


@dataclass(frozen=True)
class EngineTensor:
    """A `SparseTensor` on this package's engine."""

    features: Tensor
    sites: Sites
    kernels: Kernels
    autocast: bool = True  # whether the kernels want their operands in reduced precision

    def with_features(self, features: Tensor) -> Self:
        return replace(self, features=features)

    def activate(self, scale: Tensor, shift: Tensor) -> Self:
        return self.with_features(self.kernels.activate(self.features, scale, shift))

    def submanifold_conv(self, weight: Tensor) -> Self:
        return self._convolve(weight, self.sites, self.sites.submanifold)

    def strided_conv(self, weight: Tensor) -> Self:
        return self._convolve(weight, *self.sites.halve())

    def max_pool(self, window: Shape) -> Self:
        sites, parent = self.sites.pool(window)
        pooled = self.features.new_zeros(len(sites.coords), self.features.shape[1])
        index = parent[:, None].expand_as(self.features)
        pooled = pooled.scatter_reduce(0, index, self.features, "amax")
        return replace(self, features=pooled, sites=sites)

    def _convolve(self, weight: Tensor, sites: Sites, links: Links) -> Self:
        device = self.features.device.type
        reduced = self.autocast and torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if reduced else weight.dtype
        out = _Convolution.apply(  # type: ignore[no-untyped-call]
            self.features.to(dtype), weight.to(dtype), links, self.kernels
        )
        return replace(self, features=out, sites=sites)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, links: Links, kernels: Kernels
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.links, ctx.kernels = links, kernels
        return kernels.convolve(features, weight, links.forward)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        of_features = of_weight = None
        if ctx.needs_input_grad[0]:
            # The transpose of a convolution is another one, so backward scatters nothing.
            mirrored = weight.flip(0).transpose(1, 2)
            of_features = ctx.kernels.convolve(gradient, mirrored, ctx.links.backward)
        if ctx.needs_input_grad[1]:
            of_weight = ctx.kernels.correlate(features, gradient, ctx.links.forward)
        return of_features, of_weight, None, None


def to_dense(x: SparseTensor) -> Tensor:
    """(batch, X, Y, Z, C), with zeros in empty voxels."""
    sites = x.sites
    dense = x.features.new_zeros(sites.batch_size, *sites.shape, x.features.shape[1])
    return dense.index_put(sites.coords.unbind(1), x.features)
