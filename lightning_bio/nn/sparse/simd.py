"""Register-blocked matrix products for Numba, written with LLVM's portable vector type.

Numba's auto-vectoriser does not keep a block of sums in registers across a loop. These two
intrinsics do, and LLVM lowers them to AVX2, AVX-512 or NEON for the machine at hand.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# As many sums as hide the latency of a multiply-add without spilling registers.
_FEATURES = binding.get_host_cpu_features()
WIDE = _FEATURES.get("avx512f", False)  # which has the registers for two vectors of each sum
BLOCK = 8 if WIDE else 6
SHORT_BLOCK = 4
HAS_BF16 = _FEATURES.get("avx512bf16", False) and binding.llvm_version_info >= (16,)


class _BFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_VECTOR, _HALVES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_BFloat(), 2 * LANES)
_INDEX = ir.IntType(64)


class _Emitter:
    """Emits the code of one intrinsic. Arrays are C-contiguous; indices are not checked."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, values, strict=True)
            if not isinstance(kind, types.BaseTuple)
        ]

    def size(self, array: Any, axis: int) -> ir.Value:
        return self.builder.extract_value(array.shape, axis)

    def address(self, matrix: Any, row: ir.Value, column: ir.Value) -> ir.Value:
        start = self.builder.gep(matrix.data, [self.builder.mul(row, self.size(matrix, 1))])
        return self.builder.gep(start, [column])

    def lookup(self, indices: Any, position: ir.Value) -> ir.Value:
        index = self.builder.load(self.builder.gep(indices.data, [position]))
        return self.builder.zext(index, _INDEX)

    def block(self, start: ir.Value, stop: ir.Value, size: int) -> list[ir.Value]:
        """`size` indices from `start`. A short block repeats its last, storing that sum twice."""
        last = self.builder.sub(stop, _INDEX(1))
        indices = [self.builder.add(start, _INDEX(step)) for step in range(size)]
        return [
            self.builder.select(self.builder.icmp_signed("<", i, last), i, last) for i in indices
        ]

    def accumulate(
        self,
        targets: list[ir.Value],
        steps: ir.Value,
        operands: Callable[[ir.Value], tuple[list[ir.Value], ir.Value]],
        vectors: int,
        bf16: bool = False,
    ) -> None:
        """For each step, targets[r] += scalars[r] * vectors; `operands` gives their addresses.

        With `bf16`, each operand is a pair of halves, and the products of both are added.
        """
        builder = self.builder
        multiply_add = _multiply_add_pairs if bf16 else _multiply_add
        places = [self._vectors(target, vectors) for target in targets]
        sums = [[cgutils.alloca_once_value(builder, self._load(p)) for p in row] for row in places]
        with cgutils.for_range(builder, steps) as loop:
            scalars, address = operands(loop.index)
            factors = [self._load(place) for place in self._vectors(address, vectors)]
            for totals, scalar in zip(sums, scalars, strict=True):
                value = builder.load(builder.bitcast(scalar, _VECTOR.element.as_pointer()))
                repeated = broadcast(builder, value, _VECTOR)
                for total, factor in zip(totals, factors, strict=True):
                    builder.store(
                        multiply_add(builder, repeated, factor, builder.load(total)), total
                    )
        for total, place in zip(chain(*sums), chain(*places), strict=True):
            builder.store(builder.load(total), place, align=4)

    def _vectors(self, address: ir.Value, count: int) -> list[ir.Value]:
        first = self.builder.bitcast(address, _VECTOR.as_pointer())
        return [self.builder.gep(first, [_INDEX(n)]) for n in range(count)]

    def _load(self, address: ir.Value) -> ir.Value:
        return self.builder.load(address, align=4)


def _call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_VECTOR, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", a, b, total)


def _multiply_add_pairs(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value
) -> ir.Value:
    halves = (builder.bitcast(value, _HALVES) for value in (a, b))
    return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total, *halves)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, vector: ir.VectorType) -> ir.Value:
    lane = ir.IntType(32)
    first = builder.insert_element(vector(None), scalar, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))


@intrinsic
def add_products(  # type: ignore[no-untyped-def]
    _, out, features, weight, targets, sources, start, stop, column, vectors
):
    """out[targets[p], lanes] += features[sources[p]] @ weight[:, lanes], for a block of pairs.

    The lanes are as many vectors as the tuple `vectors` is long. Integers hold pairs of bf16.
    """
    bf16 = features.dtype == types.int32

    def generate(*call: Any) -> None:
        emit = _Emitter(*call)
        out, features, weight, targets, sources, start, stop, column = emit.arguments
        pairs = emit.block(start, stop, BLOCK)
        rows = [emit.lookup(sources, pair) for pair in pairs]
        emit.accumulate(
            [emit.address(out, emit.lookup(targets, pair), column) for pair in pairs],
            emit.size(features, 1),
            lambda channel: (
                [emit.address(features, row, channel) for row in rows],
                emit.address(weight, channel, column),
            ),
            len(vectors),
            bf16,
        )

    return types.void(
        out, features, weight, targets, sources, start, stop, column, vectors
    ), generate


@intrinsic(prefer_literal=True)
def add_outer_products(  # type: ignore[no-untyped-def]
    _, out, features, gradient, targets, sources, start, stop, channel, count, column, vectors
):
    """out[channels, lanes] += features[sources, channels].T @ gradient[targets, lanes]."""

    def generate(*call: Any) -> None:
        emit = _Emitter(*call)
        out, features, gradient, targets, sources, start, stop, first, _, column = emit.arguments
        channels = [emit.builder.add(first, _INDEX(step)) for step in range(count.literal_value)]

        def operands(step: ir.Value) -> tuple[list[ir.Value], ir.Value]:
            pair = emit.builder.add(start, step)
            row = emit.address(features, emit.lookup(sources, pair), first)
            scalars = [emit.builder.gep(row, [_INDEX(step)]) for step in range(len(channels))]
            return scalars, emit.address(gradient, emit.lookup(targets, pair), column)

        sums = [emit.address(out, channel, column) for channel in channels]
        emit.accumulate(sums, emit.builder.sub(stop, start), operands, len(vectors))

    kinds = (
        out,
        features,
        gradient,
        targets,
        sources,
        start,
        stop,
        channel,
        count,
        column,
        vectors,
    )
    return types.void(*kinds), generate
