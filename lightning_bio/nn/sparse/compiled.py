"""Sparse convolution on the CPU: compiled, threaded, and spending nothing on empty neighbours.

Output rows are cut into tiles that stay in cache. A thread owns whole tiles, so nothing is
locked, and products read their rows in place, so nothing is gathered or scattered.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from lightning_bio.nn.sparse.activation import NormRelu
from lightning_bio.nn.sparse.neighbours import EMPTY, WINDOW, Neighbours
from lightning_bio.nn.sparse.simd import (
    BLOCK,
    HAS_BF16,
    LANES,
    SHORT_BLOCK,
    WIDE,
    add_outer_products,
    add_products,
)
from lightning_bio.nn.threads import use_torch_threads

Floats = NDArray[np.float32]

_MAX_TILE = 256  # a row within a tile fits a byte
_PAIRS_IN_CACHE = 64


class _Pairs(NamedTuple):
    """The (target, source) rows that each tap joins, tile by tile."""

    targets: NDArray[np.uint8]  # (tiles, 27 x tile) rows within the tile
    sources: NDArray[np.int32]  # (tiles, 27 x tile)
    starts: NDArray[np.int32]  # (tiles, 28) where each tap's pairs begin
    tile: int


_pairs_of: WeakKeyDictionary[Neighbours, _Pairs] = WeakKeyDictionary()


@dataclass(frozen=True)
class Kernels:
    """Tensors stay in fp32. `bf16` rounds what a convolution multiplies, where that is faster."""

    bf16: bool = False

    def convolve(self, features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
        """(N, C_in) features and a (27, C_in, C_out) weight give (M, C_out)."""
        padded = _padded(weight, LANES)
        out = torch.empty(len(neighbours.centres), padded.shape[-1], dtype=torch.float32)
        if self.bf16 and HAS_BF16:
            x, matrices = _paired(features), np.ascontiguousarray(_paired(padded.mT).swapaxes(1, 2))
        else:
            x, matrices = _floats(features), _floats(padded)
        _convolve(out.numpy(), x, matrices, *_pairs(neighbours), _vectors(out))
        return out[:, : weight.shape[-1]]

    def correlate(self, features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor:
        """(N, C_in) features and an (M, C_out) gradient give the weight's, (27, C_in, C_out)."""
        x, padded = _padded(features, SHORT_BLOCK), _padded(gradient, LANES)
        pairs = _pairs(neighbours)
        shares = min(use_torch_threads(), len(pairs.starts))
        out = torch.empty(shares, WINDOW, x.shape[1], padded.shape[1], dtype=torch.float32)
        _correlate(out.numpy(), _floats(x), _floats(padded), *pairs, _vectors(out))
        return out.sum(0)[:, : features.shape[1], : gradient.shape[1]]

    def activate(self, features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        out: Tensor = NormRelu.apply(features.float(), scale, shift)  # type: ignore[no-untyped-call]
        return out


def _floats(tensor: Tensor) -> Floats:
    return tensor.detach().float().contiguous().numpy()


def _padded(tensor: Tensor, multiple: int) -> Tensor:
    missing = -tensor.shape[-1] % multiple
    return pad(tensor, (0, missing)) if missing else tensor


def _paired(tensor: Tensor) -> NDArray[Any]:
    """Each two values along the last axis, in bf16, as one integer."""
    return _padded(tensor.detach(), 2).bfloat16().contiguous().view(torch.int32).numpy()


def _vectors(out: Tensor) -> tuple[int, ...]:
    """A tuple's length is part of its type, so each is compiled apart."""
    return (0, 0) if WIDE and out.shape[-1] % (2 * LANES) == 0 else (0,)


def _pairs(neighbours: Neighbours) -> _Pairs:
    threads = use_torch_threads()
    if neighbours not in _pairs_of:
        rows = max(1, len(neighbours.centres))
        # Equal shares for the threads matter at the coarse levels, which have few tiles.
        tile = -(-rows // (threads * -(-rows // (threads * _MAX_TILE))))
        tiles = -(-rows // tile)
        pairs = _Pairs(
            np.empty((tiles, WINDOW * tile), np.uint8),
            np.empty((tiles, WINDOW * tile), np.int32),
            np.empty((tiles, WINDOW + 1), np.int32),
            tile,
        )
        grid = (neighbours.row_at, neighbours.centres.contiguous(), neighbours.offsets)
        _find_pairs(*(tensor.numpy() for tensor in grid), *pairs)
        _pairs_of[neighbours] = pairs
    return _pairs_of[neighbours]


@numba.njit(parallel=True, cache=True)
def _find_pairs(row_at, centres, offsets, targets, sources, starts, tile):  # type: ignore[no-untyped-def]
    for t in numba.prange(len(starts)):
        cells = centres[t * tile : (t + 1) * tile]
        found = np.uint64(0)
        for tap in range(WINDOW):
            starts[t, tap] = found
            offset = offsets[tap]
            for row in range(len(cells)):
                # Always write, and advance only on a hit: a branch here would be unpredictable.
                source = row_at[np.uint64(cells[row] + offset)]
                targets[t, found] = row
                sources[t, found] = source
                found += np.uint64(source != EMPTY)
        starts[t, WINDOW] = found


@numba.njit(parallel=True, cache=True)
def _convolve(out, features, weight, targets, sources, starts, tile, vectors):  # type: ignore[no-untyped-def]
    for t in numba.prange(len(starts)):
        sums, to, source = out[t * tile : (t + 1) * tile], targets[t], sources[t]
        flat = sums.reshape(-1)
        for i in range(len(flat)):
            flat[i] = 0
        for tap in range(WINDOW):
            matrix, stop = weight[tap], starts[t, tap + 1]
            for pair in range(starts[t, tap], stop, BLOCK):
                for column in range(0, out.shape[1], LANES * len(vectors)):
                    add_products(sums, features, matrix, to, source, pair, stop, column, vectors)


@numba.njit(parallel=True, cache=True)
def _correlate(out, x, gradient, targets, sources, starts, tile, vectors):  # type: ignore[no-untyped-def]
    shares, tiles = len(out), len(starts)
    in_blocks = x.shape[1] - x.shape[1] % (2 * BLOCK)  # the rest is whole short blocks
    for share in numba.prange(shares):
        flat = out[share].reshape(-1)
        for i in range(len(flat)):
            flat[i] = 0
        for t in range(share * tiles // shares, (share + 1) * tiles // shares):
            rows, to, source = gradient[t * tile : (t + 1) * tile], targets[t], sources[t]
            for tap in range(WINDOW):
                sums, end = out[share, tap], starts[t, tap + 1]
                for pair in range(starts[t, tap], end, _PAIRS_IN_CACHE):
                    stop = min(pair + _PAIRS_IN_CACHE, end)
                    for column in range(0, gradient.shape[1], LANES * len(vectors)):
                        for c in range(0, in_blocks, BLOCK):
                            add_outer_products(
                                sums, x, rows, to, source, pair, stop, c, BLOCK, column, vectors
                            )
                        for c in range(in_blocks, x.shape[1], SHORT_BLOCK):
                            add_outer_products(
                                sums,
                                x,
                                rows,
                                to,
                                source,
                                pair,
                                stop,
                                c,
                                SHORT_BLOCK,
                                column,
                                vectors,
                            )
