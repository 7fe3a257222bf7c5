"""Reading a public table at a secret index."""

import numpy as np

from mpctensor.protocol.party import Party
from mpctensor.ring.arithmetic import resize, times
from mpctensor.ring.table import Table
from mpctensor.ring.words import Words


def look_up(p: Party, index: Words, table: Table, bits: int, by_xor: bool = False) -> tuple[list[Words], Words]:
    """From views of an index, P1's and P2's summands of `sign * row`, and at P0 that random sign.

    P0 splits a one-hot vector of its view into XOR shares. Read as integers they differ by 1 or -1 in
    that place alone, so each of P1 and P2 shifts its share by `m` and sums the rows that it picks.
    No round, and one bit for each row of the table.
    """
    index = index.astype(np.int64)
    if p.role:
        vectors = p.split_bits(np.empty((len(index), table.rows // 8), np.uint8))
        summands = table.select(vectors, index, by_xor, bits)
        return (summands if p.role == 1 else [times(summand, -1) for summand in summands]), summands[0]
    place = (index if by_xor else -index) & (table.rows - 1)
    byte, bit = np.arange(len(index)) * (table.rows // 8) + (place >> 3), (1 << (place & 7)).astype(np.uint8)
    one_hot = np.zeros(len(index) * (table.rows // 8), np.uint8)
    one_hot[byte] = bit
    sign = resize(2 * (p.split_bits(one_hot)[byte] & bit != 0).astype(np.int64) - 1, bits)
    return [sign] * table.columns, sign
