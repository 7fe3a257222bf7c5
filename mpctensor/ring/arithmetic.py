"""Arithmetic on arrays of words of any shape and width."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from mpctensor.ring.fused import Word, fused
from mpctensor.ring.jit import kernel
from mpctensor.ring.words import U64, Words, constant, flat, load, multiply_add, store, word_dtype


@fused
def _add(x: Word, y: Word) -> Word:
    return x + y


@fused
def _subtract(x: Word, y: Word) -> Word:
    return x - y


@fused
def _multiply(x: Word, y: Word) -> Word:
    return x * y


@fused
def shift_right(x: Word, shift: Word) -> Word:
    return x >> shift


@fused
def bit_field(x: Word, start: Word, bits: Word) -> Word:
    return (x >> start).low(bits)


@fused
def add_product(total: Word, x: Word, y: Word) -> Word:
    return total + x * y


def _broadcasting(native: np.ufunc, wide: Callable[..., Words]) -> Callable[[Words, Words], Words]:
    def apply(x: Words, y: Words) -> Words:
        if x.dtype.names is None:
            return np.asarray(native(x, y, order="C"))
        shape = x.shape if x.shape == y.shape or not y.ndim else np.broadcast_shapes(x.shape, y.shape)
        return wide(flat(x, shape), flat(y, shape) if y.ndim else y).reshape(shape)

    return apply


add = _broadcasting(np.add, _add)
subtract = _broadcasting(np.subtract, _subtract)
multiply = _broadcasting(np.multiply, _multiply)


def add_to(own: Words, x: Words) -> Words:
    """`add` for arrays of one shape, which may reuse the memory of `own`."""
    return np.add(own, x, out=own) if own.dtype.names is None else add(own, x)


def times(x: Words, factor: int) -> Words:
    return x if factor == 1 else multiply(x, constant(factor, 8 * x.itemsize))


def resize(x: Words, bits: int) -> Words:
    """`x` in the words of a ring of `bits` bits. Only signed integers are sign-extended."""
    dtype = word_dtype(bits)
    if x.dtype == dtype:
        return x
    if dtype == U64 and x.dtype.names is None:
        return x.view(U64) if x.itemsize == 8 else x.astype(U64)
    return np.asarray(shift_right(flat(x), 0, out=dtype)).reshape(x.shape)


@fused
def _sign_extend(x: Word, bits: Word) -> Word:
    return x.signed(bits)


def resize_signed(x: Words, bits: int) -> Words:
    """`resize` for words that are signed numbers."""
    if x.itemsize >= word_dtype(bits).itemsize:
        return resize(x, bits)
    return np.asarray(_sign_extend(flat(x), 8 * x.itemsize, out=word_dtype(bits))).reshape(x.shape)


@kernel
def _accumulate(out: Words, x: Words, one: Words, outer: int, length: int, inner: int, running: bool) -> None:
    unit = load(one, 0)
    for group in range(outer):
        for step in range(length):
            source = (group * length + step) * inner
            target = source if running else group * inner
            previous = target - inner if running and step else target
            for i in range(inner):
                total = multiply_add(load(out, previous + i), load(x, source + i), unit)
                store(out, target + i, total)


def _along(x: Words, axis: int, running: bool) -> Words:
    shape = x.shape if running else x.shape[:axis] + x.shape[axis + 1 :]
    out = np.zeros(prod(shape), x.dtype)
    layout: Any = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    _accumulate(out, flat(x), constant(1, 8 * x.itemsize), *layout, running)
    return out.reshape(shape)


def total(x: Words, axis: int) -> Words:
    return np.asarray(x.sum(axis)) if x.dtype == U64 else _along(x, axis, running=False)


def running_total(x: Words, axis: int) -> Words:
    return x.cumsum(axis) if x.dtype == U64 else _along(x, axis, running=True)


@kernel
def _scatter_add(out: Words, rows: Words, x: Words, one: Words, inner: int) -> None:
    for row in range(rows.size):
        target = rows[row] * inner
        for i in range(inner):
            store(out, target + i, multiply_add(load(out, target + i), load(x, row * inner + i), load(one, 0)))


def scatter_add(x: Words, rows: Words, length: int) -> Words:
    """Add row `i` of `x` to row `rows[i]` of `length` zero rows."""
    if len(rows) != len(x) or (rows.size and not 0 <= rows.min() <= rows.max() < length):
        raise IndexError("a row index is out of range")
    out = np.zeros((length, *x.shape[1:]), x.dtype)
    _scatter_add(out.ravel(), flat(rows), flat(x), constant(1, 8 * x.itemsize), prod(x.shape[1:]))
    return out
