"""Shares at rest: rebuilding one party's from the other two, and giving all three fresh masks."""

from typing import TypeVar

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.evidence import replicated
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import next_round
from mpctensor.protocol.shares import Bits, Shared, Summand, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.words import Words

S = TypeVar("S", Shared, Bits)


def _common_part(p: Party, x: Shared | Bits, peer: int) -> Words:
    """What this party and a peer both hold: `a` for P0 and P1, `b` for P0 and P2, and `m` for P1 and P2."""
    if isinstance(x, Bits):
        return x.view if p.role and peer else np.asarray(x.view ^ x.pad) if peer == 2 else x.pad
    part = x.view() if p.role and peer else ring.add(x.term, x.pad) if peer == 2 else x.pad
    # What lies above the ring is this party's own.
    return np.asarray(ring.bit_field(part, 0, x.bits))


@elementwise
async def rebuild(p: Party, x: S, lost: int) -> S:
    """The party `lost`, whose `x` is only a pattern, is sent the two parts that it held before. One round."""
    if p.role != lost:
        p.send(lost, _common_part(p, x, lost))
    await next_round()
    if p.role != lost:
        return x
    lower, higher = (p.receive(peer, x.pad) for peer in range(3) if peer != lost)
    if isinstance(x, Bits):
        return Bits(higher if lost else lower ^ higher, lower)
    return Shared.from_view(higher if lost else ring.add(lower, higher), lower, x.bits)


async def remask(p: Party, x: S) -> S:
    """The same value under new masks, which are independent of the old. One round, two words."""
    if isinstance(x, Bits):
        return await replicated(p, x.summand(p))
    part = ring.add(x.term, x.pad) if p.role == 1 else ring.times(x.pad, -1)
    return await reshare(p, Summand(part, x.bits, three=False))
