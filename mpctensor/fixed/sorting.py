"""Stable sorting of numbers."""

import numpy as np

from mpctensor.fixed.number import Fixed, in_ring, ring_for
from mpctensor.protocol.party import Party
from mpctensor.protocol.permutation import Permutation, sorting_permutation
from mpctensor.protocol.shares import Shared
from mpctensor.ring.encoding import encode


async def stable_order(p: Party, x: Fixed) -> Permutation:
    """The permutation that sorts each row. Appending the index makes keys distinct, so that ties do not leak.

    Widening bounds the keys even if they overflowed or a client lied, so the opened comparisons always
    describe a uniformly random order.
    """
    length = x.shape[1]
    index_bits = max(0, length - 1).bit_length()
    x = await in_ring(p, x, min(x.share.bits, ring_for(x.top)))
    bits = x.share.bits + index_bits + 2
    keys = (await in_ring(p, x, bits)).share * (1 << index_bits)
    return await sorting_permutation(p, keys + Shared.public(p, encode(np.arange(length), 0, bits), bits), bits)
