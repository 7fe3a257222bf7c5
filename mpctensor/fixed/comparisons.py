"""Comparing numbers with each other, and with public values."""

import numpy as np

from mpctensor.fixed.linear import add, align, negated
from mpctensor.fixed.number import (
    Fixed,
    Operand,
    from_public,
    largest,
    with_room,
)
from mpctensor.graph.kinds import Kind
from mpctensor.protocol import comparison
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits
from mpctensor.ring.words import Words


async def is_negative(p: Party, x: Fixed, ignored: int = 0) -> Bits:
    bits = min(x.signed_bits + (ignored > 0), x.share.bits)
    return await comparison.is_negative(p, x.share, bits, max(0, min(ignored, bits - 3)))


async def _difference(p: Party, x: Operand, y: Operand, kind: Kind) -> Fixed:
    """`x - y`, without wrapping even for integers."""
    x, y = await align(p, [x, y], kind, sum, wrap=False)
    return x.holding(x.share - y.share, top=x.top + y.top)


def _equal_range(x: Fixed, values: Words) -> tuple[Words, Words]:
    """The least and the greatest integer at the scale of `x` that count as equal to public values.

    Like a secret input, a constant stands for what rounds to it, so that `RttTensor(0.1) == 0.1`. One
    that would round to zero is taken exactly, so that `0 < 1e-9`.
    """
    beyond = 2.0 * (x.top + 1)
    with np.errstate(over="ignore"):
        units = np.clip(values * 2.0**x.scale, -beyond, beyond)
    step = 2.0 ** (x.scale - x.precision)
    nearest = np.rint(units / step) * step
    nearest = np.where(nearest == 0, units, nearest)
    # At a finer scale, `x` may also hold the constant as `align` encodes it.
    finer = np.where(np.rint(units) == 0, units, np.rint(units)) if step > 1 else nearest
    return np.asarray(np.ceil(np.minimum(nearest, finer))), np.asarray(np.floor(np.maximum(nearest, finer)))


def _is_single(values: Words, x: Fixed) -> bool:
    return values.size == 1 and values.ndim <= len(x.shape)


async def _below_integer(p: Party, x: Fixed, threshold: int) -> Bits:
    if not threshold:
        return await is_negative(p, x)
    bits = (x.top + abs(threshold)).bit_length() + 1
    return await comparison.is_negative(p, (await with_room(p, x, bits)).share, bits, offset=-threshold)


async def below_integers(p: Party, x: Fixed, threshold: Words) -> Bits:
    """Whether the integers of `x` are below public ones."""
    if _is_single(threshold, x):
        return await _below_integer(p, x, int(threshold.item()))
    top = x.top + largest(threshold, 0)
    x = await with_room(p, x, top.bit_length() + 1)
    return await is_negative(p, x.holding(x.share - from_public(p, threshold, x.kind, 0, x.share.bits).share, top))


async def less(p: Party, x: Operand, y: Operand, kind: Kind) -> Bits:
    if isinstance(x, Fixed) and not isinstance(y, Fixed):
        return await below_integers(p, x, _equal_range(x, y)[0] if kind.is_float else y)
    if isinstance(y, Fixed) and not isinstance(x, Fixed) and kind.is_float:
        greatest = _equal_range(y, x)[1]
        if _is_single(greatest, y):
            return (await _below_integer(p, y, int(greatest.item()) + 1)).inverted(p)
        return await below_integers(p, negated(y), np.asarray(-greatest))
    return await is_negative(p, await _difference(p, x, y, kind))


async def equal(p: Party, x: Operand, y: Operand, kind: Kind) -> Bits:
    x, y = (x, y) if isinstance(x, Fixed) else (y, x)
    assert isinstance(x, Fixed)
    if kind.is_float and not isinstance(y, Fixed):
        low, high = _equal_range(x, y)
        if not np.array_equal(low, high):
            below, above = await p.together(less(p, x, y, kind), less(p, y, x, kind))
            return (below ^ above).inverted(p)
        y = np.asarray(low * 2.0**-x.scale)
    difference = await add(p, x, y, kind, subtract=True)
    bits = min(max(1, difference.top.bit_length()), difference.share.bits)
    return await comparison.is_zero(p, difference.share, bits)
