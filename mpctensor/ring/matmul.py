"""Ring matrix products on strided views.

The kernels read an operand through tables of offsets, so a transpose or the windows of a convolution
are multiplied where they lie, with no copy.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod

import numpy as np

from mpctensor.ring.arithmetic import add_product, bit_field
from mpctensor.ring.jit import in_parallel, kernel
from mpctensor.ring.tile import COLUMNS, ROWS, multiply_tile
from mpctensor.ring.words import U64, Words, constant, extent, load, multiply_add, store

# A packed block of the right operand fills half of a typical L2 cache.
_DEPTH, _WIDTH = 256, 256


@dataclass(frozen=True)
class _Axis:
    """Where each index of a group of axes lies. Offsets come in contiguous runs of length `run`."""

    offsets: Words
    run: int

    def __len__(self) -> int:
        return len(self.offsets)


@dataclass(frozen=True)
class _Matrices:
    data: Words
    batches: _Axis
    rows: _Axis
    columns: _Axis

    def transposed(self) -> "_Matrices":
        return replace(self, rows=self.columns, columns=self.rows)


def _build_axis(shape: tuple[int, ...], strides: tuple[int, ...]) -> _Axis:
    offsets, run = np.zeros(1, np.int64), 1
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride == run == len(offsets):
            run *= length
        offsets = np.add.outer(np.arange(length) * stride, offsets).ravel()
    return _Axis(offsets, run)


_cached_axis = lru_cache(256)(_build_axis)


def _matrices(x: Words, first_row: int, first_column: int) -> _Matrices:
    if min(x.strides, default=0) < 0:
        x = x.copy()
    strides = tuple(stride // x.itemsize for stride in x.strides)
    groups = slice(first_row), slice(first_row, first_column), slice(first_column, None)
    axes = [(_cached_axis if prod(x.shape[g]) <= 1 << 17 else _build_axis)(x.shape[g], strides[g]) for g in groups]
    return _Matrices(extent(x), *axes)


@kernel
def _tiled(
    out: Words, a: Words, a_batches: Words, a_rows: Words, a_steps: Words,
    b: Words, b_batches: Words, b_steps: Words, b_columns: Words, contiguous: bool,
) -> None:  # fmt: skip
    height, depth, width = a_rows.size, a_steps.size, b_columns.size
    panels = np.zeros(min(depth, _DEPTH) * (min(width, _WIDTH) + COLUMNS) + 8, np.uint64)
    origin = int(8 - np.int64(panels.ctypes.data) // 8 % 8) % 8  # the first word of a cache line
    tile, rows = np.empty(ROWS * COLUMNS, np.uint64), np.empty(ROWS, np.int64)
    for batch in range(a_batches.size):
        for left in range(0, width, _WIDTH):
            right = min(left + _WIDTH, width)
            for top in range(0, depth, _DEPTH):
                steps = a_steps[top : top + _DEPTH]
                for k in range(steps.size):
                    line = b_batches[batch] + b_steps[top + k]
                    for j in range(left, right, COLUMNS):
                        target = origin + (j - left) * steps.size + k * COLUMNS
                        if contiguous and j + COLUMNS <= right:
                            for c in range(COLUMNS):
                                store(panels, target + c, load(b, line + j + c))
                        else:
                            for c in range(min(COLUMNS, right - j)):
                                store(panels, target + c, load(b, line + b_columns[j + c]))
                for i in range(0, height, ROWS):
                    for r in range(ROWS):
                        rows[r] = a_batches[batch] + a_rows[min(i + r, height - 1)]
                    for j in range(left, right, COLUMNS):
                        multiply_tile(tile, a, rows, steps, panels, origin + (j - left) * steps.size)
                        for r in range(min(ROWS, height - i)):
                            target = (batch * height + i + r) * width + j
                            for c in range(min(COLUMNS, right - j)):
                                store(out, target + c, load(out, target + c) + load(tile, r * COLUMNS + c))


@kernel
def _thin(
    out: Words, a: Words, a_batches: Words, a_rows: Words, a_steps: Words,
    b: Words, b_batches: Words, b_steps: Words, b_columns: Words, row_run: int, step_run: int,
) -> None:  # fmt: skip
    """One matrix-vector product per column, along whichever axis of `a` is contiguous. Writes the transpose."""
    height, depth = a_rows.size, a_steps.size
    vector = np.empty(depth, b.dtype)
    for batch in range(a_batches.size):
        for column in range(b_columns.size):
            for k in range(depth):
                store(vector, k, load(b, b_batches[batch] + b_steps[k] + b_columns[column]))
            target = (batch * b_columns.size + column) * height
            if row_run > max(step_run, 3):
                for k in range(depth):
                    factor = load(vector, k)
                    for i in range(0, height, row_run):
                        source = a_batches[batch] + a_rows[i] + a_steps[k]
                        for j in range(row_run):
                            total = multiply_add(load(out, target + i + j), load(a, source + j), factor)
                            store(out, target + i + j, total)
                continue
            for i in range(height):
                total, row = load(out, target + i), a_batches[batch] + a_rows[i]
                if step_run < 8:
                    for k in range(depth):
                        total = multiply_add(total, load(a, row + load(a_steps, k)), load(vector, k))
                else:
                    for k in range(0, depth, step_run):
                        source = row + a_steps[k]
                        for j in range(step_run):
                            total = multiply_add(total, load(a, source + j), load(vector, k + j))
                store(out, target + i, total)


def _tables(x: _Matrices, batches: slice = slice(None), rows: slice = slice(None)) -> tuple[Words, ...]:
    return x.data, x.batches.offsets[batches], x.rows.offsets[rows], x.columns.offsets


def _multiply_words(a: _Matrices, b: _Matrices) -> Words:
    batches, height, width = len(a.batches), len(a.rows), len(b.columns)
    out, contiguous = np.zeros((batches, height, width), U64), b.columns.run == width

    def some_batches(part: slice) -> None:
        _tiled(out[part].ravel(), *_tables(a, part), *_tables(b, part), contiguous)

    def some_rows(part: slice) -> None:
        _tiled(out[0, part].ravel(), *_tables(a, rows=part), *_tables(b), contiguous)

    row_cost = width * len(a.columns) // 16
    if batches > 1:
        in_parallel(some_batches, batches, height * row_cost)
    else:
        in_parallel(some_rows, height, row_cost)
    return out


def _multiply_limbs(a: _Matrices, b: _Matrices) -> Words:
    """A wide product from 64-bit ones: limbs short enough that their sums are exact, or too high to matter."""
    bits = 8 * a.data.itemsize
    a_size = 32
    b_size = 64 - a_size - (len(a.columns) - 1).bit_length()
    shape = len(a.batches), len(a.rows), len(b.columns)
    out = np.zeros(prod(shape), a.data.dtype)

    def limb(x: _Matrices, start: int, size: int) -> _Matrices:
        return replace(x, data=bit_field(x.data, start, size, out=U64))

    for a_start in range(0, bits - 63, a_size):
        a_limb = limb(a, a_start, 64 if a_start == bits - 64 else a_size)
        for b_start in range(0, bits, b_size):
            last = a_start + b_start >= bits - 64
            part = _multiply_words(a_limb, limb(b, b_start, 64 if last else b_size))
            out = add_product(out, part.ravel(), constant(1 << (a_start + b_start), bits))
            if last:
                break
    return out.reshape(shape)


def _multiply(a: _Matrices, b: _Matrices) -> Words:
    height, width, narrow = len(a.rows), len(b.columns), a.data.dtype == U64
    if min(height, width) > (2 if narrow else 12) and height * width > 32:
        return _multiply_words(a, b) if narrow else _multiply_limbs(a, b)
    if height < width:
        return _multiply(b.transposed(), a.transposed()).transpose(0, 2, 1)
    out = np.zeros((len(a.batches), width, height), a.data.dtype)
    _thin(out.ravel(), *_tables(a), *_tables(b), a.rows.run, a.columns.run)
    return out.transpose(0, 2, 1)


def contract(a: Words, b: Words, batched: int, summed: int) -> Words:
    """Multiply `a[*batch, *rows, *k]` by `b[*batch, *k, *columns]`, summing over the `summed` axes `k`."""
    split = a.ndim - summed
    if a.dtype != b.dtype or a.shape[:batched] + a.shape[split:] != b.shape[: batched + summed]:
        raise ValueError(f"cannot contract shapes {a.shape} and {b.shape}")
    shape = a.shape[:split] + b.shape[batched + summed :]
    if not (a.size and b.size):
        return np.zeros(shape, a.dtype)
    product = _multiply(_matrices(a, batched, split), _matrices(b, batched, batched + summed))
    return np.ascontiguousarray(product).reshape(shape)
