"""LayerNorm and ReLU in one pass on the CPU. torch's own is slow on rows as short as voxels'."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_bio.nn.sparse.rows import load, mean, store, zero_where_not_positive
from lightning_bio.nn.threads import use_torch_threads

_EPSILON = np.float32(1e-5)


class NormRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        x = x.contiguous()
        out = torch.empty_like(x)
        use_torch_threads()
        _forward(*_arrays(out, x, scale, shift), _width(x))
        ctx.save_for_backward(x, scale, shift)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        x = ctx.saved_tensors[0]
        of_x, shares = torch.empty_like(x), x.new_zeros(use_torch_threads(), 2, x.shape[1])
        _backward(*_arrays(of_x, shares, gradient.contiguous(), *ctx.saved_tensors), _width(x))
        return of_x, *shares.sum(0)


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]


def _width(x: Tensor) -> tuple[int, ...]:
    return (0,) * x.shape[1]


@numba.njit(parallel=True, cache=True, error_model="numpy")
def _forward(out, x, scale, shift, width):  # type: ignore[no-untyped-def]
    for row in numba.prange(len(x)):
        normal, _ = _normalised(load(x, row, width))
        value = normal * load(scale, 0, width) + load(shift, 0, width)
        store(out, row, zero_where_not_positive(value, value))


@numba.njit(parallel=True, cache=True, error_model="numpy")
def _backward(of_x, shares, gradient, x, scale, shift, width):  # type: ignore[no-untyped-def]
    for share in numba.prange(len(shares)):
        rows = range(share * len(x) // len(shares), (share + 1) * len(x) // len(shares))
        _backward_rows(of_x, shares[share], gradient, x, scale, shift, width, rows)


@numba.njit(error_model="numpy")
def _backward_rows(of_x, sums, gradient, x, scale, shift, width, rows):  # type: ignore[no-untyped-def]
    scales, shifts = load(scale, 0, width), load(shift, 0, width)
    of_scale, of_shift = load(sums, 0, width), load(sums, 1, width)
    for row in rows:
        normal, inverse = _normalised(load(x, row, width))
        passed = zero_where_not_positive(load(gradient, row, width), normal * scales + shifts)
        of_scale, of_shift = of_scale + passed * normal, of_shift + passed
        scaled = passed * scales
        store(of_x, row, (scaled - mean(scaled) - normal * mean(scaled * normal)) * inverse)
    store(sums, 0, of_scale)
    store(sums, 1, of_shift)


@numba.njit(inline="always")
def _normalised(row):  # type: ignore[no-untyped-def]
    centred = row - mean(row)
    inverse = np.float32(1) / np.sqrt(mean(centred * centred) + _EPSILON)
    return centred * inverse, inverse
