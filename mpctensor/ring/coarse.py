"""Inner products of shifted copies of two operands, a block at a time so that the copies stay in cache."""

from collections.abc import Sequence

import numpy as np

from mpctensor.ring.jit import in_parallel, kernel
from mpctensor.ring.words import Words, constant, extent, load, multiply_add, shift_down, store


@kernel
def _gather(out: Words, first: int, data: Words, origin: int, rows: int, steps: Words, length: int) -> None:
    for row in range(rows):
        source, target = origin + row * steps[1], (first + row) * length
        if steps[2] == 1:
            for k in range(length):
                store(out, target + k, load(data, source + k))
        else:
            for k in range(length):
                store(out, target + k, load(data, source + k * steps[2]))


@kernel
def _block_sums(
    out: Words, x_terms: Words, x_pads: Words, y_terms: Words, y_pads: Words, steps: Words,
    weights: Words, shifts: Words, first: int, block: int, terms: int, same: bool,
) -> None:  # fmt: skip
    pieces, rungs, height, width = out.shape
    lines = height if same else height + width
    size, blocks = lines * block, -(-terms // block)
    views, pads, coarse = np.empty(size, out.dtype), np.empty(size, out.dtype), np.empty(size, out.dtype)
    weight, negated, zero = load(weights, 0), load(weights, 1), load(weights, 2)
    for piece in range(pieces):
        batch, start = (first + piece) // blocks, (first + piece) % blocks * block
        length = min(block, terms - start)
        origins = batch * steps[:, 0] + start * steps[:, 2]
        _gather(views, 0, x_terms, origins[0], height, steps[0], length)
        _gather(pads, 0, x_pads, origins[1], height, steps[1], length)
        _gather(views, height, y_terms, origins[2], lines - height, steps[2], length)
        _gather(pads, height, y_pads, origins[3], lines - height, steps[3], length)
        for i in range(lines * length):
            store(views, i, multiply_add(load(views, i), load(pads, i), weight))
        for rung in range(rungs):
            shift = shifts[rung]
            for i in range(lines * length):
                view, pad = shift_down(load(views, i), shift), shift_down(load(pads, i), shift)
                store(coarse, i, multiply_add(view, pad, negated))
            corner = (piece * rungs + rung) * height * width
            for row in range(height):
                for column in range(row if same else 0, width):
                    total, left, right = zero, row * length, (lines - width + column) * length
                    for k in range(length):
                        total = multiply_add(total, load(coarse, left + k), load(coarse, right + k))
                    store(out, corner + row * width + column, total)
                    if same:
                        store(out, corner + column * width + row, total)


def _place(array: Words) -> object:
    strides = [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]
    return array.ctypes.data, array.shape, strides


def coarse_sums(x: Sequence[Words], y: Sequence[Words], weight: int, shifts: Sequence[int], block: int) -> Words:
    """Products of rows, by (batch, block, shift, row of `x`, row of `y`), summed over blocks of the last axis.

    An operand is a pair `(u, v)` of arrays by (batch, row, term). It stands for `(u + weight * v >> shift) -
    weight * (v >> shift)`.
    """
    arrays = [array.copy() if min(array.strides) < 0 or not array.flags.writeable else array for array in (*x, *y)]
    (batches, height, terms), width, dtype = x[0].shape, y[0].shape[1], x[0].dtype
    shapes = [(batches, rows, terms) for rows in (height, height, width, width)]
    if [(array.shape, array.dtype) for array in arrays] != [(shape, dtype) for shape in shapes]:
        raise ValueError("the operands of an inner product do not match")
    steps = np.array([array.strides for array in arrays]) // dtype.itemsize
    weights = np.stack([constant(value, 8 * dtype.itemsize) for value in (weight, -weight, 0)])
    out = np.empty((batches * -(-terms // block), len(shifts), height, width), dtype)
    # Sums of squares and covariances multiply an operand by itself, which halves the work.
    same = list(map(_place, x)) == list(map(_place, y))

    def some(part: slice) -> None:
        _block_sums(out[part], *map(extent, arrays), steps, weights, np.array(shifts), part.start, block, terms, same)

    in_parallel(some, len(out), block * len(shifts) * height * width)
    return out.reshape(batches, -1, *out.shape[1:])
