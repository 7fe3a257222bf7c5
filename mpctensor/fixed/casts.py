"""Rounding down, and conversions between kinds."""

import numpy as np

from mpctensor.fixed.comparisons import below_integers
from mpctensor.fixed.number import (
    FULL_INTEGER,
    Fixed,
    coarsen,
    confine,
    in_ring,
    rest,
    ring_for,
    with_room,
)
from mpctensor.graph.kinds import INT, WIDE, Kind
from mpctensor.protocol import boolean, comparison
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits


async def from_bits(p: Party, x: Bits, kind: Kind) -> Fixed:
    return Fixed(await boolean.to_number(p, x, kind.ring), kind, 0, 1, kind.fraction)


async def floor(p: Party, x: Fixed) -> Fixed:
    """Round either way, then step down where the remainder is negative."""
    if x.scale <= 0:
        return x
    x = await with_room(p, x, max(x.share.bits, x.scale + 4))
    nearby = await coarsen(p, x, 0)
    remainder = x.share.narrow(x.scale + 1) - (await in_ring(p, nearby, x.scale + 1)).share * (1 << x.scale)
    excess = await boolean.to_number(p, await comparison.is_negative(p, remainder, x.scale + 1), nearby.share.bits)
    return Fixed(nearby.share - excess, x.kind, 0, nearby.top, x.kind.fraction)


async def cast(p: Party, x: Fixed, kind: Kind, extra_bits: int = 0) -> Fixed:
    """Between numeric kinds. A float that becomes an integer must be whole."""
    if kind is INT:
        x = await coarsen(p, x, 0)
        if x.top >= FULL_INTEGER:
            edge = np.array(2.0**63)
            below, inside = await p.together(below_integers(p, x, np.asarray(-edge)), below_integers(p, x, edge))
            boolean.expect_false(p, below)
            boolean.expect_false(p, inside.inverted(p))
        return await rest(p, Fixed(x.share, INT, 0, x.top, 0))
    if x.kind is INT:
        x = await with_room(p, x, ring_for(x.top))
    extra = extra_bits if x.kind is WIDE else x.precision - x.kind.fraction
    x = Fixed(x.share, kind, x.scale, x.top, max(kind.fraction, min(kind.fraction, x.kind.fraction) + extra))
    return await coarsen(p, await confine(p, x), x.precision)
