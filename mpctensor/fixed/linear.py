"""Sums, joins and selection: the ops that bring their operands to one scale."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from mpctensor.fixed.number import (
    FULL_INTEGER,
    MAX_EXTRA_BITS,
    SLACK_BITS,
    Fixed,
    Operand,
    coarsen,
    confine,
    exact_scale,
    from_public,
    largest,
    refine,
    ring_for,
    with_room,
)
from mpctensor.graph.kinds import INT, WIDE, Kind
from mpctensor.protocol import boolean
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, Shared, concatenate, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.words import Words, word_bits

Combine = Callable[[list[int]], int]


def _constant_scale(values: Words, kind: Kind) -> int:
    """The scale that a public operand asks for. A small scalar, such as an epsilon, keeps its leading bits."""
    scale = kind.fraction
    if values.size == 1 and kind.is_float:
        scale = int(np.clip(kind.accuracy - np.frexp(values.item())[1], scale, scale + MAX_EXTRA_BITS))
    return max(0, exact_scale(values, scale))


def _bits_needed(operands: Sequence[Operand], scale: int, combine: Combine) -> int:
    tops = [(x.top << scale) >> x.scale if isinstance(x, Fixed) else largest(x, scale) for x in operands]
    return ring_for(combine(tops))


async def align(p: Party, operands: Sequence[Operand], kind: Kind, combine: Combine, wrap: bool = True) -> list[Fixed]:
    """The operands at one scale, in a ring that holds the `combine` of their bounds.

    Integers stay in their own ring if they may `wrap`.
    """
    secrets = [x for x in operands if isinstance(x, Fixed)]
    asked = max((_constant_scale(x, kind) for x in operands if not isinstance(x, Fixed)), default=0)
    precision = min((x.precision for x in secrets), default=kind.fraction)
    scale = max([asked, *(x.scale for x in secrets)])
    if len(secrets) < len(operands) and precision > kind.fraction:
        # A public operand of ordinary size swamps the extra bits of a tiny secret one.
        sizes = [largest(x, kind.fraction) for x in operands if not isinstance(x, Fixed)]
        precision = max(kind.fraction, min(precision, kind.fraction + kind.accuracy - max(sizes).bit_length()))
    if kind.is_float and kind is not WIDE and _bits_needed(operands, scale, combine) > kind.ring:
        operands = [await confine(p, x) if isinstance(x, Fixed) else x for x in operands]
        excess = max(0, _bits_needed(operands, scale, combine) + 1 - kind.ring)
        if scale - excess >= max(asked, precision):
            scale -= excess
            operands = [await coarsen(p, x, scale) if isinstance(x, Fixed) else x for x in operands]
        secrets = [x for x in operands if isinstance(x, Fixed)]
    needed = 64 if kind is INT and wrap else max(kind.ring, _bits_needed(operands, scale, combine))
    held = min([word_bits(needed), *(x.share.bits for x in secrets)])
    bits = held if held >= needed else min(word_bits(needed), needed + 8)

    async def convert(x: Operand) -> Fixed:
        x = await refine(p, x, scale, bits) if isinstance(x, Fixed) else from_public(p, x, kind, scale, bits)
        return Fixed(x.share, kind, scale, x.top, precision)

    if held >= needed:
        return [await convert(x) for x in operands]
    return await p.together(*map(convert, operands))


def _wrapped(x: Fixed, share: Shared, top: int) -> Fixed:
    return x.holding(share, top=min(top, FULL_INTEGER) if x.kind is INT else top)


async def add(p: Party, x: Operand, y: Operand, kind: Kind, subtract: bool = False) -> Fixed:
    x, y = await align(p, [x, y], kind, sum)
    return _wrapped(x, x.share - y.share if subtract else x.share + y.share, x.top + y.top)


async def join(p: Party, parts: Sequence[Operand], kind: Kind, axis: int) -> Fixed:
    aligned = await align(p, parts, kind, max)
    return aligned[0].holding(concatenate(aligned, axis).share, top=max(x.top for x in aligned))


@elementwise
async def _choose(p: Party, condition: Bits, x: Shared, y: Shared) -> Shared:
    return await boolean.select(p, condition, x - y) + y


async def select(p: Party, condition: Bits | Words, x: Operand, y: Operand, kind: Kind) -> Fixed:
    is_zero = [not isinstance(z, Fixed) and z.size == 1 and not z.any() for z in (x, y)]
    x, y = await align(p, [x, y], kind, max)
    shape = np.broadcast_shapes(condition.shape, x.shape, y.shape)
    if not isinstance(condition, Bits):
        share = x.share.like(*[np.where(condition, a, b) for a, b in zip(x.arrays, y.arrays, strict=True)])
    elif is_zero[1]:
        share = await boolean.select(p, condition, x.share)
    elif is_zero[0]:
        share = await boolean.select(p, condition.inverted(p), y.share)
    else:
        share = await _choose(p, condition, x.share, y.share)
    return x.holding(share.reshape(shape), top=max(x.top, y.top))


async def accumulate(p: Party, x: Fixed, terms: int, apply: Callable[[Words], Words]) -> Fixed:
    """Apply a local map that adds up to `terms` elements, in a ring where that cannot wrap."""
    if x.kind is not INT and ring_for(x.top * terms) > x.share.bits:
        x = await confine(p, x, SLACK_BITS)
        x = await with_room(p, x, ring_for(x.top * terms))
    return _wrapped(x, x.share.map(apply), x.top * terms)


async def total(p: Party, x: Fixed, axes: Sequence[int]) -> Fixed:
    """The sum over `axes`. It may exceed the dtype's range, since a mean or a quotient may follow."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    terms, shape = prod(x.shape[axis] for axis in axes), tuple(x.shape[axis] for axis in kept)
    block = (1 << (x.share.bits - 2)) // (x.top + 1)
    if x.kind.is_float and 16 <= block < terms:
        # Add what fits in this ring first, so that few elements need widening.
        rows = x.map(lambda array: array.transpose(*kept, *axes).reshape(*shape, terms))
        whole, last = terms // block * block, len(shape)
        blocks = rows[..., :whole].reshape((*shape, terms // block, block)).map(lambda a: ring.total(a, last + 1))
        remainder = rows[..., whole:].map(lambda array: ring.total(array, last)[..., None])
        partial = x.holding(concatenate([blocks, remainder], last).share, top=x.top * block)
        partial = await with_room(p, partial, ring_for(x.top * terms))
        return x.holding(partial.share.map(lambda array: ring.total(array, last)), top=x.top * terms)

    def over_axes(array: Words) -> Words:
        for axis in sorted(axes, reverse=True):
            array = ring.total(array, axis)
        return array

    return await accumulate(p, x, terms, over_axes)


def negated(x: Fixed) -> Fixed:
    return x.holding(x.share * -1)
