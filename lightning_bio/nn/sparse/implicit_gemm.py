"""Sparse convolution in Triton: matrix products that read their rows through the neighbour table.

Nothing is gathered into memory, nothing is scattered, and no kernel waits for the host.
"""

import torch
from torch import Tensor

from lightning_bio.errors import needs_extra
from lightning_bio.nn.sparse.gather import activate
from lightning_bio.nn.sparse.neighbours import WINDOW, Neighbours

with needs_extra("triton"):
    import triton
    import triton.language as tl

__all__ = ["activate", "convolve", "correlate"]

_ROWS = 64
_PROGRAMS = 1024  # enough to fill a GPU, for a weight gradient that has few tiles of its own


def convolve(features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
    """(N, C_in) features and a (27, C_in, C_out) weight give (M, C_out)."""
    rows, sizes = len(neighbours.centres), constants(*weight.shape[1:])
    out = features.new_empty(rows, weight.shape[2])
    if rows:
        grid = (triton.cdiv(rows, _ROWS), triton.cdiv(weight.shape[2], sizes["out_tile"]))
        operands = (features.contiguous(), weight.contiguous(), neighbours.table)
        convolve_kernel[grid](out, *operands, rows, **sizes)
    return out


def correlate(features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor:
    """(N, C_in) features and an (M, C_out) gradient give the weight's, (27, C_in, C_out)."""
    (rows, c_out), c_in = gradient.shape, features.shape[1]
    sizes = constants(c_in, c_out)
    tiles = triton.cdiv(c_in, sizes["in_tile"]) * triton.cdiv(c_out, sizes["out_tile"])
    # Each share of the rows has sums of its own: atomic ones would differ from run to run.
    shares = min(triton.cdiv(rows, _ROWS), triton.cdiv(_PROGRAMS, WINDOW * tiles))
    out = features.new_empty(shares, WINDOW, c_in, c_out, dtype=torch.float32)
    if rows:
        operands = (features.contiguous(), gradient.contiguous(), neighbours.table)
        correlate_kernel[shares, WINDOW, tiles](out, *operands, rows, **sizes)
    return out.sum(0)


def constants(c_in: int, c_out: int) -> dict[str, int]:
    """What a kernel is compiled for. Tensor cores take tiles of at least 16."""
    in_tile, out_tile = (min(64, max(16, triton.next_power_of_2(c))) for c in (c_in, c_out))
    tiles = {"in_tile": in_tile, "out_tile": out_tile, "row_tile": _ROWS}
    return {"c_in": c_in, "c_out": c_out, "taps": WINDOW} | tiles


@triton.jit(do_not_specialize=["rows"])  # type: ignore[untyped-decorator]
def convolve_kernel(  # type: ignore[no-untyped-def]
    out, features, weight, table, rows,
    c_in: tl.constexpr, c_out: tl.constexpr, taps: tl.constexpr,
    in_tile: tl.constexpr, out_tile: tl.constexpr, row_tile: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * row_tile + tl.arange(0, row_tile)[:, None]
    column = tl.program_id(1) * out_tile + tl.arange(0, out_tile)[None, :]
    total = tl.zeros((row_tile, out_tile), tl.float32)
    for tap in range(taps):
        source = tl.load(table + row * taps + tap, row < rows, other=-1).to(tl.int64)
        for first in range(0, c_in, in_tile):  # unrolled, it would outgrow shared memory
            across = first + tl.arange(0, in_tile)[None, :]
            down = first + tl.arange(0, in_tile)[:, None]
            x = tl.load(features + source * c_in + across, (source >= 0) & (across < c_in), other=0)
            place = (tap * c_in + down) * c_out + column
            matrix = tl.load(weight + place, (down < c_in) & (column < c_out), other=0)
            total = tl.dot(x, matrix, total, input_precision="ieee")
    tl.store(out + row * c_out + column, total, (row < rows) & (column < c_out))


@triton.jit(do_not_specialize=["rows"])  # type: ignore[untyped-decorator]
def correlate_kernel(  # type: ignore[no-untyped-def]
    out, features, gradient, table, rows,
    c_in: tl.constexpr, c_out: tl.constexpr, taps: tl.constexpr,
    in_tile: tl.constexpr, out_tile: tl.constexpr, row_tile: tl.constexpr,
):  # fmt: skip
    share, tap, tile = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    channel = tile // tl.cdiv(c_out, out_tile) * in_tile + tl.arange(0, in_tile)
    column = tile % tl.cdiv(c_out, out_tile) * out_tile + tl.arange(0, out_tile)[None, :]
    total = tl.zeros((in_tile, out_tile), tl.float32)
    for first in range(share * row_tile, rows, tl.num_programs(0) * row_tile):
        row = (first + tl.arange(0, row_tile)[:, None]).to(tl.int64)
        source = tl.load(table + row * taps + tap, row < rows, other=-1).to(tl.int64)
        present = (source >= 0) & (channel[None, :] < c_in)
        x = tl.load(features + source * c_in + channel[None, :], present, other=0)
        change = tl.load(gradient + row * c_out + column, (source >= 0) & (column < c_out), other=0)
        total = tl.dot(tl.trans(x), change, total, input_precision="ieee")
    place = ((share * taps + tap) * c_in + channel[:, None]) * c_out + column
    tl.store(out + place, total, (channel[:, None] < c_in) & (column < c_out))
