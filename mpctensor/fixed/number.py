"""A shared fixed-point array, and the ways to change its ring, scale and bound.

Every value carries a public bound that comes from its dtype and the program. Each step picks a ring in
which the bound proves that nothing wraps, and a check brings a bound that outgrew the dtype back down.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpctensor.graph.kinds import INT, Kind
from mpctensor.graph.special import peak
from mpctensor.protocol import arithmetic, comparison
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Elements, Shared, elementwise
from mpctensor.protocol.widening import widen
from mpctensor.ring.encoding import encode
from mpctensor.ring.words import Words, word_bits

FULL_INTEGER = 1 << 63
# How much finer than its dtype's resolution a value may be kept.
MAX_EXTRA_BITS = 64
# Bounds this many bits past the dtype's limit are left alone, so that sums of a few terms need no check.
SLACK_BITS = 8
# Extra bits of scale that a matrix product has room for, and those that it may round away.
_FREE_BITS, _MODERATE_BITS = 2, 10


def ring_for(top: int) -> int:
    """The smallest ring from which integers up to `top` can be widened."""
    return top.bit_length() + 2


@dataclass(slots=True)
class Fixed(Elements):
    """The numbers `share / 2**scale`, where `|share| <= top`.

    `precision` is the scale that the value is owed: its dtype's, plus what small public factors added.
    Bits of `scale` beyond it may be rounded away.
    """

    share: Shared
    kind: Kind
    scale: int
    top: int
    precision: int

    @property
    def arrays(self) -> tuple[Words, ...]:
        return self.share.term, self.share.pad

    def like(self, *arrays: Words) -> "Fixed":
        return self.holding(self.share.like(*arrays))

    def holding(self, share: Shared, top: int | None = None, scale: int | None = None) -> "Fixed":
        top, scale = self.top if top is None else top, self.scale if scale is None else scale
        return Fixed(share, self.kind, scale, top, self.precision)

    @property
    def signed_bits(self) -> int:
        return max(2, self.top.bit_length() + 1)

    @property
    def fills_ring(self) -> bool:
        return ring_for(self.top) > self.share.bits


class Layout(NamedTuple):
    """The public facts of a `Fixed`, for a value that is not yet a share."""

    kind: Kind
    scale: int
    top: int
    precision: int


Operand = Fixed | Words


def plain(share: Shared, kind: Kind, scale: int, top: int) -> Fixed:
    return Fixed(share, kind, scale, top, kind.fraction)


def largest(values: Words, scale: int) -> int:
    """A bound on public values once they are encoded."""
    if values.dtype.kind != "f":
        return max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return round(peak(values) * 2.0**scale)


def exact_scale(values: Words, limit: int) -> int:
    """The smallest scale that encodes public values exactly, if that is below `limit`, and else `limit`."""
    if values.dtype.kind != "f" or not values.any():
        return min(0, limit)
    # The first few of most arrays reach the limit already.
    if values.size > 64 and (first := values.flat[:64]).any() and exact_scale(first, limit) == limit:
        return limit
    fraction, exponent = np.frexp(values[values != 0])
    mantissa = (fraction * 2.0**53).astype(np.int64)
    return min(limit, int((54 - exponent - np.frexp(mantissa & -mantissa)[1]).max()))


def from_public(p: Party, values: Words, kind: Kind, scale: int, bits: int = 0) -> Fixed:
    """Public values as a share with no mask."""
    top = largest(values, scale)
    bits = bits or (64 if kind is INT else word_bits(max(ring_for(top), kind.ring)))
    return plain(Shared.public(p, encode(values, scale, bits), bits), kind, scale, top)


async def in_ring(p: Party, x: Fixed, bits: int) -> Fixed:
    if bits <= x.share.bits:
        return x.holding(x.share.narrow(bits))
    return x.holding(await (comparison.widen_exactly if x.fills_ring else widen)(p, x.share, bits))


async def with_room(p: Party, x: Fixed, bits: int) -> Fixed:
    """`x` in a ring of at least `bits` bits, in the smallest words that hold those."""
    return await in_ring(p, x, max(bits, min(x.share.bits, word_bits(bits))))


async def confine_to(p: Party, x: Fixed, size: int, slack: int = 0) -> Fixed:
    """Check that `x` is about `2**size` at most, unless its bound shows that, give or take `slack` bits."""
    size = max(0, size + x.scale)
    if x.top <= 4 << size + slack:
        return x
    await comparison.expect_small(p, x.share.narrow(min(x.share.bits, x.signed_bits + 1)), size)
    return x.holding(x.share, top=3 << size)


async def confine(p: Party, x: Fixed, slack: int = 0) -> Fixed:
    """Check that a float is within its dtype's range."""
    return await confine_to(p, x, x.kind.limit, slack) if x.kind.is_float else x


async def rest(p: Party, x: Fixed) -> Fixed:
    """`x` in its dtype's ring, or in a larger one if it needs that."""
    if x.kind is INT:
        x = await in_ring(p, x, 64)
        return x.holding(x.share, top=min(x.top, FULL_INTEGER))
    return await with_room(p, x, max(x.kind.ring, ring_for(x.top)))


async def finish(p: Party, x: Fixed) -> Fixed:
    """The last step of an op that can leave the range."""
    return await rest(p, await confine(p, x))


async def finish_view(p: Party, view: Words, bits: int, like: Layout, shift: int) -> Fixed:
    """`finish` for flat views that are yet to lose `shift` bits. Only the bits that stay are shared again."""
    size, top = max(0, like.kind.limit + like.scale - shift), -(-like.top >> shift)
    if top > 4 << size:
        # Rounding stays within the bounds of the check, which are whole numbers.
        comparison.expect_small_view(p, view, min(bits, like.top.bit_length() + 2), size + shift)
        top = 3 << size
    kept = min(bits - shift, word_bits(max(like.kind.ring, ring_for(top))))
    share = arithmetic.from_view(p, view, kept + shift, shift)
    return await rest(p, Fixed(share, like.kind, like.scale - shift, top, like.precision))


def truncated(x: Fixed, share: Shared, shift: int) -> Fixed:
    return x.holding(share, top=-(-x.top >> shift), scale=x.scale - shift)


def round_to(p: Party, x: Fixed, scale: int) -> Fixed:
    """`x` at a scale of at most `scale`. The ring shrinks by as many bits."""
    shift = x.scale - scale
    return truncated(x, arithmetic.from_view(p, x.share.view(), x.share.bits, shift), shift) if shift > 0 else x


@elementwise
async def _coarsen(p: Party, x: Fixed, scale: int) -> Fixed:
    x = await with_room(p, x, max(ring_for(x.top) + 1, x.scale - scale + 4))
    return await rest(p, round_to(p, x, scale))


async def coarsen(p: Party, x: Fixed, scale: int) -> Fixed:
    """`x` at rest, at a scale of at most `scale`."""
    return await (_coarsen(p, x, scale) if x.scale > scale else rest(p, x))


async def settle(p: Party, x: Fixed) -> Fixed:
    """`x` as an operand of a matrix product: with a bound near its dtype's range, and no needless bits.

    Bits owed to a moderate factor, as in `pixels / 255`, are not worth a product in a larger ring.
    """
    x, fraction = await confine(p, x, SLACK_BITS), x.kind.fraction
    if x.precision <= fraction + _MODERATE_BITS:
        x = Fixed(x.share, x.kind, x.scale, x.top, min(x.precision, fraction + _FREE_BITS))
    return await coarsen(p, x, x.scale if x.scale <= fraction + _FREE_BITS else x.precision)


async def refine(p: Party, x: Fixed, scale: int, bits: int) -> Fixed:
    """`x` at a scale that is no smaller, in the ring of `bits` bits."""
    x, shift = await in_ring(p, x, bits), scale - x.scale
    return x.holding(x.share * (1 << shift), top=x.top << shift, scale=scale)
