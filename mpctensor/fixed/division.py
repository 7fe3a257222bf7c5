"""Quotients: rounded ones for floats, and exact floor division with its remainder."""

from dataclasses import replace

import numpy as np

from mpctensor.fixed import comparisons
from mpctensor.fixed.number import (
    MAX_EXTRA_BITS,
    Fixed,
    Operand,
    confine,
    exact_scale,
    finish,
    from_public,
    in_ring,
    plain,
    refine,
    ring_for,
    round_to,
    with_room,
)
from mpctensor.fixed.powers import reciprocal
from mpctensor.fixed.products import multiply_to, raw_product, scale_by
from mpctensor.graph.kinds import FLOAT64, WIDE, Kind
from mpctensor.protocol.arithmetic import exact_product, reshare
from mpctensor.protocol.boolean import select, to_number
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, concatenate, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.encoding import encode
from mpctensor.ring.words import Words

# Bits of the quotient that each step of floor division gains, with float64's reciprocal.
_STEP_BITS = FLOAT64.accuracy - 3


async def _flip(p: Party, negative: Bits | Words, x: Fixed) -> Fixed:
    if isinstance(negative, Bits):
        return x.holding(await select(p, negative, x.share * -2) + x.share)
    signs = encode(np.where(negative, -1, 1), 0, x.share.bits)
    return x.map(lambda array: ring.multiply(array, signs))


@elementwise
async def _signed_reciprocal(p: Party, y: Fixed, kind: Kind) -> Fixed:
    negative = await comparisons.is_negative(p, y)
    magnitude = await _flip(p, negative, await in_ring(p, y, min(y.share.bits, ring_for(y.top) + 1)))
    return await _flip(p, negative, await reciprocal(p, magnitude, kind))


async def divide(p: Party, x: Operand, y: Fixed, kind: Kind, size: int | None, positive: bool) -> Fixed:
    """`x / y` as a `kind`, or zero where `y` is zero. `size` and `positive` are what the caller knows."""
    inverse = await (reciprocal if positive else _signed_reciprocal)(p, y, kind)
    if not isinstance(x, Fixed):
        # An inverse may be tiny, and is likely to meet something large next.
        precision = kind.fraction + (kind.inverse_bits if size is None else 0)
        inverse = replace(inverse, kind=kind, precision=precision)
        if x.size == 1 and abs(x.item()) == 1 and x.ndim <= len(y.shape):
            return await finish(p, round_to(p, inverse.holding(inverse.share * int(x.item())), precision))
        return await scale_by(p, inverse, x)
    extra = np.clip((x.precision - x.kind.fraction) - (y.precision - y.kind.fraction), 0, MAX_EXTRA_BITS)
    return await multiply_to(p, await confine(p, x, slack=32), inverse, kind, kind.fraction + int(extra), size)


def _own_scale(values: Words, kind: Kind) -> int:
    return max(0, exact_scale(values, kind.fraction + MAX_EXTRA_BITS))


async def _as_integers(p: Party, operands: list[Operand], kind: Kind) -> tuple[list[Fixed], int]:
    """The operands as integers with one scale taken out, which is returned too. Public ones are exact."""
    known = [x if isinstance(x, Fixed) else from_public(p, x, kind, _own_scale(x, kind)) for x in operands]
    fixed = [await confine(p, x, slack=32) for x in known]
    scale = max(x.scale for x in fixed)
    bits = ring_for(4 * sum(x.top << scale - x.scale for x in fixed)) + 2
    aligned = await p.together(*[refine(p, x, scale, bits) for x in fixed])
    return [plain(x.share, WIDE, 0, x.top) for x in aligned], scale


@elementwise
async def _long_division(p: Party, x: Fixed, y: Fixed, inverse: Fixed, remainder_wanted: bool) -> Fixed:
    """For `y > 0`: estimate the quotient, subtract, and repeat on the remainder, which is exact."""
    bits, remainder, quotient = x.share.bits, x, x.share * 0
    size = x.top.bit_length()
    while True:
        step = await in_ring(p, await raw_product(p, remainder, inverse, 0, size + 1), bits)
        taken = await reshare(p, exact_product(p, step.share, y.share))
        size -= _STEP_BITS
        remainder = x.holding(remainder.share - taken, top=(remainder.top >> _STEP_BITS) + 2 * y.top)
        quotient += step.share
        if size < 0:
            break
        size = max(size, 1) + 1
    # The remainder is now within two divisors of zero.
    shifted = concatenate([remainder.share + y.share, remainder.share, remainder.share - y.share])
    below = (await comparisons.is_negative(p, x.holding(shifted, top=3 * y.top))).reshape((3, x.size))
    counts = await (select(p, below, y.share) if remainder_wanted else to_number(p, below, bits))
    count = counts[0] + counts[1] + counts[2]
    if remainder_wanted:
        return y.holding(remainder.share + count - y.share)
    return x.holding((quotient - count).plus(p, 1), top=x.top + 1)


async def floor_divide(p: Party, x: Operand, y: Operand, kind: Kind, remainder_wanted: bool) -> Fixed:
    """`x // y` or `x % y`, exactly, with NumPy's signs."""
    (x, divisor), scale = await _as_integers(p, [x, y], kind)
    negative = await comparisons.is_negative(p, divisor) if isinstance(y, Fixed) else np.asarray(y < 0)
    x, divisor = await p.together(_flip(p, negative, x), _flip(p, negative, divisor))
    if isinstance(y, Fixed):
        inverse = await reciprocal(p, divisor, FLOAT64)
    else:
        sizes = np.rint(np.abs(y.astype(float)) * 2.0 ** _own_scale(y, kind)) * 2.0 ** (scale - _own_scale(y, kind))
        inverses = np.asarray(1 / np.where(sizes == 0, np.inf, sizes))
        inverse = from_public(p, inverses, FLOAT64, divisor.top.bit_length() + FLOAT64.accuracy + 4)
    if divisor.size < x.size:
        inverse = await with_room(p, inverse, x.top.bit_length() + inverse.scale + 6)
    result = await _long_division(p, x, divisor, inverse, remainder_wanted)
    if remainder_wanted:
        result = await _flip(p, negative, result)
    return await finish(p, plain(result.share, kind, scale if remainder_wanted else 0, result.top))
