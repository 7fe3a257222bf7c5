"""The innermost loop of the matrix product: a tile of the result that stays in vector registers."""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mpctensor.ring.words import pointer


def _features() -> str:
    """Those of the processor that numba compiles for."""
    chosen = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)


# Only AVX-512 multiplies vectors of whole words. Without it, a sum takes two registers.
_WHOLE_WORDS = "+avx512dq" in _features()
ROWS, VECTORS, LANES = (6, 4, 8) if _WHOLE_WORDS else (4, 1, 4)
COLUMNS = VECTORS * LANES
_WORDS, _HALVES = ir.VectorType(ir.IntType(64), LANES), ir.VectorType(ir.IntType(32), 2 * LANES)


class _WordSum:
    """A vector of running sums of products."""

    def __init__(self, builder: Any) -> None:
        self._builder, self._total = builder, cgutils.alloca_once_value(builder, _WORDS(None))

    def _grow(self, total: Any, x: Any, y: Any) -> None:
        self._builder.store(self._builder.add(self._builder.load(total), self._builder.mul(x, y)), total)

    def add(self, x: Any, y: Any) -> None:
        self._grow(self._total, x, y)

    def value(self) -> Any:
        return self._builder.load(self._total)


class _HalfWordSum(_WordSum):
    """The product of the low halves in full, and both cross products, of which only 32 bits count, in one multiply."""

    def __init__(self, builder: Any) -> None:
        super().__init__(builder)
        self._crossed = cgutils.alloca_once_value(builder, _HALVES(None))

    def add(self, x: Any, y: Any) -> None:
        builder, low = self._builder, _WORDS([0xFFFFFFFF] * LANES)
        self._grow(self._total, builder.and_(x, low), builder.and_(y, low))
        halves = builder.bitcast(y, _HALVES)
        swapped = builder.shuffle_vector(halves, halves, _HALVES([lane ^ 1 for lane in range(2 * LANES)]))
        self._grow(self._crossed, builder.bitcast(x, _HALVES), swapped)

    def value(self) -> Any:
        builder, half = self._builder, _WORDS([32] * LANES)
        crossed = builder.bitcast(builder.load(self._crossed), _WORDS)
        return builder.add(super().value(), builder.shl(builder.add(crossed, builder.lshr(crossed, half)), half))


@intrinsic
def multiply_tile(_: Any, tile: Any, a: Any, rows: Any, steps: Any, panel: Any, start: Any) -> Any:
    """`tile[r, c] = sum(a[rows[r] + steps[k]] * panel[start + k * COLUMNS + c] for each k)`."""
    index, vector = ir.IntType(64), _WORDS

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(argument: int, position: Any, to: Any = None) -> Any:
            return pointer(context, builder, signature.args[argument], args[argument], position, to)

        row_starts = [builder.load(address(2, index(row))) for row in range(ROWS)]
        sums = [(_WordSum if _WHOLE_WORDS else _HalfWordSum)(builder) for _ in range(ROWS * VECTORS)]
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
                    sums[row * VECTORS + v].add(left, right[v])
        for position, total in enumerate(sums):
            builder.store(total.value(), address(0, index(position * LANES), vector), align=8)

    return types.void(tile, a, rows, steps, panel, types.intp), emit
