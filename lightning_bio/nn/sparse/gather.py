"""Sparse convolution in plain torch, for any device: gather the neighbours, then multiply."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, pad

from lightning_bio.nn.sparse.neighbours import WINDOW, Neighbours

# Values gathered at a time: a cache's worth on the CPU, enough to hide launches elsewhere.
_CPU_CHUNK, _DEVICE_CHUNK = 2**19, 2**26


def convolve(features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
    """(N, C_in) features and a (27, C_in, C_out) weight give (M, C_out)."""
    matrix = weight.flatten(0, 1)
    out = features.new_empty(len(neighbours.centres), matrix.shape[1])
    for rows, windows in _windows(features, neighbours):
        torch.mm(windows, matrix, out=out[rows])
    return out


def correlate(features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor:
    """(N, C_in) features and an (M, C_out) gradient give the weight's, (27, C_in, C_out)."""
    out = features.new_zeros(WINDOW * features.shape[1], gradient.shape[1], dtype=_sums(features))
    for rows, windows in _windows(features, neighbours):
        out += windows.T @ gradient[rows]
    return out.view(WINDOW, features.shape[1], gradient.shape[1])


def activate(features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return layer_norm(features, scale.shape, scale, shift).relu_()


def _sums(features: Tensor) -> torch.dtype:
    return torch.promote_types(features.dtype, torch.float32)


def _windows(features: Tensor, neighbours: Neighbours) -> Iterator[tuple[slice, Tensor]]:
    padded = pad(features, (0, 0, 1, 0))  # EMPTY + 1 is this row of zeros
    width = WINDOW * features.shape[1]
    step = max(1, (_CPU_CHUNK if features.is_cpu else _DEVICE_CHUNK) // width)
    for start in range(0, len(neighbours.centres), step):
        rows = slice(start, start + step)
        yield rows, padded.index_select(0, neighbours.table[rows].flatten() + 1).view(-1, width)
