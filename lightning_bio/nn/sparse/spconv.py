"""The spconv back end. It keeps no weights of its own, so checkpoints move freely."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor
from torch.func import functional_call

from lightning_bio.errors import needs_extra
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.sparse import gather
from lightning_bio.nn.sparse.neighbours import Shape, Sites, pooled_shape

with needs_extra("spconv"):
    import spconv.pytorch as spconv
    from spconv.core import ConvAlgo


@dataclass(frozen=True)
class SpconvTensor:
    """A `SparseTensor` on spconv, which also does the neighbour search."""

    inner: Any
    level: int = 0

    @classmethod
    def wrap(cls, features: Tensor, sites: Sites) -> Self:
        coords = sites.coords.int().contiguous()
        return cls(spconv.SparseConvTensor(features, coords, list(sites.shape), sites.batch_size))

    @property
    def features(self) -> Tensor:
        return self.inner.features  # type: ignore[no-any-return]

    @property
    def sites(self) -> Sites:
        x, y, z = self.inner.spatial_shape
        return Sites(self.inner.indices.long(), (x, y, z), self.inner.batch_size)

    def with_features(self, features: Tensor) -> Self:
        return replace(self, inner=self.inner.replace_feature(features))

    def activate(self, scale: Tensor, shift: Tensor) -> Self:
        return self.with_features(gather.activate(self.features, scale, shift))

    def submanifold_conv(self, weight: Tensor) -> Self:
        return replace(self, inner=self._convolve(weight, strided=False))

    def strided_conv(self, weight: Tensor) -> Self:
        return replace(self, inner=self._convolve(weight, strided=True), level=self.level + 1)

    def max_pool(self, window: Shape) -> Self:
        # spconv drops partial windows, so the grid is declared a whole number of them.
        x, y, z = (
            n * w for n, w in zip(pooled_shape(self.sites.shape, window), window, strict=True)
        )
        whole = self.wrap(self.features.float(), replace(self.sites, shape=(x, y, z)))
        pool = spconv.SparseMaxPool3d(list(window), list(window), algo=ConvAlgo.Native)
        # Under any autocast spconv takes fp16, whose gradients underflow with no loss scaling.
        with in_full_precision(self.features.device):
            return replace(self, inner=pool(whole.inner), level=self.level + 1)

    def _convolve(self, weight: Tensor, strided: bool) -> Any:
        layer = _layer(*weight.shape[1:], strided, self.level, self.features.is_cuda)
        layer.train(torch.is_grad_enabled())
        kernel = weight.permute(2, 0, 1).unflatten(1, (3, 3, 3)).contiguous()
        # spconv has no bf16 kernels.
        with in_full_precision(self.features.device):
            x = self.inner.replace_feature(self.features.float())
            return functional_call(layer, {"weight": kernel}, x)


@cache
def _layer(in_channels: int, out_channels: int, strided: bool, level: int, cuda: bool) -> Any:
    options = {"bias": False, "algo": None if cuda else ConvAlgo.Native}
    with torch.random.fork_rng(devices=[]):  # the layer draws weights that are never used
        if strided:
            return spconv.SparseConv3d(in_channels, out_channels, 3, 2, 1, **options)
        return spconv.SubMConv3d(in_channels, out_channels, 3, indice_key=str(level), **options)
