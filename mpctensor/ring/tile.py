"""The innermost loop of the matrix product: a tile of the result that stays in vector registers."""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mpctensor.ring.words import pointer


def _tile_shape() -> tuple[int, int, int]:
    """Rows, vectors per row and lanes per vector, for the processor that numba compiles for."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = "" if numba.config.CPU_NAME else binding.get_host_cpu_features().flatten()
    return (6, 4, 8) if "+avx512dq" in features else (4, 2, 4)


ROWS, VECTORS, LANES = _tile_shape()
COLUMNS = VECTORS * LANES


@intrinsic
def multiply_tile(_: Any, tile: Any, a: Any, rows: Any, steps: Any, panel: Any, start: Any) -> Any:
    """`tile[r, c] = sum(a[rows[r] + steps[k]] * panel[start + k * COLUMNS + c] for each k)`."""
    index = ir.IntType(64)
    vector = ir.VectorType(index, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(argument: int, position: Any, to: Any = None) -> Any:
            return pointer(context, builder, signature.args[argument], args[argument], position, to)

        row_starts = [builder.load(address(2, index(row))) for row in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS * VECTORS)]
        depth = context.make_array(steps)(context, builder, args[3]).nitems
        with cgutils.for_range(builder, depth) as k:
            step = builder.load(address(3, k.index))
            line = builder.add(args[5], builder.mul(k.index, index(COLUMNS)))
            right = [
                builder.load(address(4, builder.add(line, index(v * LANES)), vector), align=8) for v in range(VECTORS)
            ]
            for row, row_start in enumerate(row_starts):
                scalar = builder.load(address(1, builder.add(row_start, step)))
                left = builder.insert_element(vector(None), scalar, index(0))
                left = builder.shuffle_vector(left, left, ir.VectorType(ir.IntType(32), LANES)(None))
                for v in range(VECTORS):
                    total = sums[row * VECTORS + v]
                    builder.store(builder.add(builder.load(total), builder.mul(left, right[v])), total)
        for position, total in enumerate(sums):
            builder.store(builder.load(total), address(0, index(position * LANES), vector), align=8)

    return types.void(tile, a, rows, steps, panel, types.intp), emit
