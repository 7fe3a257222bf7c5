"""Integers taken apart into bits, and put together again. Costs are for all parties together."""

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.boolean import and_first_with_rest, and_summand, bit_summand, reshare_packed
from mpctensor.protocol.digits import verdicts
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, Shared, Summand, elementwise
from mpctensor.ring import bitslice
from mpctensor.ring.words import U64

_BITS = 64


async def _planes_of(p: Party, x: Shared) -> Bits:
    """The bits of `m - r`. Each level doubles the run of lower bits that a borrow is known for (Sklansky's adder)."""
    planes = bitslice.to_planes(x.view(), _BITS)
    less, equal = (np.array(rows) for rows in verdicts(p, planes, 1))
    for level in range(_BITS.bit_length() - 1):
        high = np.flatnonzero(np.arange(_BITS) >> level & 1)
        low = (high >> level << level) - 1
        products = await and_first_with_rest(p, np.array([equal[high], less[low], equal[low]]))
        less[high] ^= products[0]
        equal[high] = products[1]
    borrows = np.concatenate([np.zeros_like(less[:1]), less[:-1]])
    return await reshare_packed(p, (planes, planes ^ borrows, borrows)[p.role], three=True)


@elementwise
async def bitwise_and(p: Party, x: Shared, y: Shared) -> Shared:
    """`x & y` in the ring of 64 bits. Nine rounds, and about 780 bytes."""
    a, b = await p.together(_planes_of(p, x), _planes_of(p, y))
    both, total = await reshare_packed(p, and_summand(p, a, b), three=True), np.zeros(x.size, U64)
    for place in range(_BITS):
        bit = both[place : place + 1].map(lambda plane: bitslice.from_planes(plane, x.size))
        total += bit_summand(p, bit, _BITS - place).part << np.uint64(place)
    return await reshare(p, Summand(total, _BITS, three=False))
