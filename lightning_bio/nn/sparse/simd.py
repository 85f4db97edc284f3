"""Register-blocked matrix products for Numba, written with LLVM's portable vector type.

Numba's auto-vectoriser does not keep a block of sums in registers across a loop. These two
intrinsics do, and LLVM lowers them to AVX2, AVX-512 or NEON for the machine at hand.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# As many sums as hide the latency of a multiply-add without spilling registers.
_WIDE = binding.get_host_cpu_features().get("avx512f", False)
BLOCK = 8 if _WIDE else 6
SHORT_BLOCK = 4

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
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
    ) -> None:
        """For each step, targets[r] += scalars[r] * vector; `operands` gives their addresses."""
        builder = self.builder
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        sums = [cgutils.alloca_once_value(builder, self._load(target)) for target in targets]
        with cgutils.for_range(builder, steps) as loop:
            scalars, vector_address = operands(loop.index)
            vector = self._load(vector_address)
            for total, scalar in zip(sums, scalars, strict=True):
                terms = [
                    broadcast(builder, builder.load(scalar), _VECTOR),
                    vector,
                    builder.load(total),
                ]
                builder.store(builder.call(multiply_add, terms), total)
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), self._as_vector(target), align=4)

    def _as_vector(self, address: ir.Value) -> ir.Value:
        return self.builder.bitcast(address, _VECTOR.as_pointer())

    def _load(self, address: ir.Value) -> ir.Value:
        return self.builder.load(self._as_vector(address), align=4)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, vector: ir.VectorType) -> ir.Value:
    lane = ir.IntType(32)
    first = builder.insert_element(vector(None), scalar, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))


@intrinsic
def add_products(  # type: ignore[no-untyped-def]
    _, out, features, weight, targets, sources, start, stop, column
):
    """out[targets[p], lanes] += features[sources[p]] @ weight[:, lanes], for a block of pairs."""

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
        )

    return types.void(out, features, weight, targets, sources, start, stop, column), generate


@intrinsic(prefer_literal=True)
def add_outer_products(  # type: ignore[no-untyped-def]
    _, out, features, gradient, targets, sources, start, stop, channel, count, column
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
        emit.accumulate(sums, emit.builder.sub(stop, start), operands)

    kinds = (out, features, gradient, targets, sources, start, stop, channel, count, column)
    return types.void(*kinds), generate
