"""A dense layer in vector instructions, and a quick logarithm. Both give the same bits on every processor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from noctule.model.compiled import compiled, inlined
from noctule.model.struct import Singles
from noctule.policies.graph.layout import WIDTH

BLOCK = 4  # Rows that go through a layer together. Buffers hold a whole number of blocks.
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def _block(typing: Any, matrix: Any, source: Any, target: Any, first: Any, column: Any, floor: Any) -> Any:
    """Numba would unroll a loop of 16 into scalar code, which takes ten times as long."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix, source, target = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        first, column, floor = values[3:]

        def at(array: Any, row: Any, offset: Any) -> Any:
            width = builder.extract_value(array.shape, 1)
            return builder.gep(array.data, [builder.add(builder.mul(row, width), offset)])

        def vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def spread(number: Any) -> Any:
            lane = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(lane, lane, ir.VectorType(ir.IntType(32), WIDTH)(None))

        inputs, zero = builder.sub(builder.extract_value(matrix.shape, 0), first.type(1)), first.type(0)
        rows = [builder.add(first, first.type(row)) for row in range(BLOCK)]
        bias = builder.load(vector(at(matrix, inputs, zero)), align=4)
        sums = [cgutils.alloca_once_value(builder, bias) for _ in rows]
        with cgutils.for_range(builder, inputs) as loop:
            weights = builder.load(vector(at(matrix, loop.index, zero)), align=4)
            for row, total in zip(rows, sums, strict=True):
                product = builder.fmul(weights, spread(builder.load(at(source, row, loop.index))))
                builder.store(builder.fadd(builder.load(total), product), total)
        for row, total in zip(rows, sums, strict=True):
            result, lowest = builder.load(total), spread(floor)
            result = builder.select(builder.fcmp_ordered(">", result, lowest), result, lowest)
            builder.store(result, vector(at(target, row, column)), align=4)

    return types.void(matrix, source, target, types.int64, types.int64, types.float32), emit


_dense_block: Callable[[Any, Any, Any, Any, Any, Any], None] = intrinsic(_block)


@compiled
def dense(matrix: Singles, source: Singles, rows: int, target: Singles, column: int, floor: float) -> None:
    """Writes max(source @ matrix[:-1] + matrix[-1], floor) to the target's columns from `column` on."""
    for first in range(0, rows, BLOCK):
        _dense_block(matrix, source, target, first, column, np.float32(floor))


@inlined
def rough_log2(value: float) -> float:
    """Exact at powers of two and straight between them."""
    return float(np.float32(value).view(np.int32) * (1 / 2**23) - 127)
