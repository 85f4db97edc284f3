"""A matrix row as one LLVM vector in Numba, with arithmetic. Numba does not vectorise short loops.

A row's width is the length of a tuple, which is part of the tuple's type and so known to LLVM.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from lightning_bio.nn.sparse.simd import broadcast


class _Row(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Row{width}")


@register_model(_Row)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, row.vector)


def _address(context: Any, builder: Any, kind: Any, matrix: Any, index: Any, row: _Row) -> Any:
    data = context.make_array(kind)(context, builder, matrix).data
    start = builder.gep(data, [builder.mul(index, index.type(row.vector.count))])
    return builder.bitcast(start, row.vector.as_pointer())


@intrinsic
def load(_, matrix, index, width):  # type: ignore[no-untyped-def]
    row = _Row(len(width))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, matrix, values[0], values[1], row), align=4)

    return row(matrix, types.int64, width), generate


@intrinsic
def store(_, matrix, index, row):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, matrix, values[0], values[1], row), align=4
        )

    return types.void(matrix, types.int64, row), generate


@intrinsic
def mean(_, row):  # type: ignore[no-untyped-def]
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        scalar, width = ir.FloatType(), row.vector.count
        kind = ir.FunctionType(scalar, [scalar, row.vector])
        add = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{width}f32"
        )
        total = builder.call(add, [scalar(-0.0), values[0]], fastmath=["reassoc"])
        return builder.fmul(total, scalar(1 / width))

    return types.float32(row), generate


@intrinsic
def zero_where_not_positive(_, row, test):  # type: ignore[no-untyped-def]
    """NaN passes, so that it reaches the loss and stops the run."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        zeros = row.vector(None)
        return builder.select(builder.fcmp_ordered("<=", values[1], zeros), zeros, values[0])

    return row(row, test), generate


def _define(symbol: Any, instruction: str) -> None:
    """Row with row, or row with scalar."""

    @intrinsic
    def apply(_, left, right):  # type: ignore[no-untyped-def]
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            other = values[1] if right == left else broadcast(builder, values[1], left.vector)
            return getattr(builder, instruction)(values[0], other)

        return left(left, left if right == left else types.float32), generate

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if isinstance(left, _Row) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
