"""Finding overflow in a matrix product without computing it in a larger ring (Freivalds' check)."""

from fractions import Fraction
from math import ceil, isqrt, prod

import numpy as np

from mpctensor.fixed.number import Fixed
from mpctensor.protocol.arithmetic import doubled_product, reshare
from mpctensor.protocol.comparison import expect_small
from mpctensor.protocol.party import Party, Shape
from mpctensor.protocol.shares import Summand
from mpctensor.protocol.widening import widen
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.matmul import contract
from mpctensor.ring.words import U64, Words

_MAX_WEIGHT_BITS = 16
# Signed weights keep a sum of n terms below this many times sqrt(n), but for a chance of 1e-12.
_DEVIATIONS = Fraction(15, 2)


def _weight_bits(count: int, *operands: Fixed) -> int:
    """The most bits for which a weighted sum of `count` values in the promised range cannot wrap."""
    size = max(min(x.top.bit_length(), x.kind.promised + x.scale) for x in operands)
    # The bits of the lesser of n and _DEVIATIONS * sqrt(n), from its square.
    growth = ((min(count**2, ceil(_DEVIATIONS**2 * count)) - 1).bit_length() + 1) // 2
    return max(1, min(_MAX_WEIGHT_BITS, operands[0].share.bits - 3 - size - growth))


def _weights(p: Party, shape: Shape, bits: int) -> Words:
    """Random odd integers below `2**bits` in size, which all parties know and the client does not."""
    return np.asarray((p.common.draw(shape, U64).view(np.int64) >> (63 - bits)) | 1)


async def check_contraction(p: Party, x: Fixed, y: Fixed, z: Fixed, batched: int, summed: int) -> None:
    """Check `(ux)(yv) = (uz)v` for random `u` and `v`, in a ring of twice the bits.

    An entry that wrapped moves the right side by an odd multiple of half the ring, and rounding by far
    less. `ux`, `yv` and `uz` are local, and only those short vectors are sent.
    """
    bits, split = z.share.bits, len(x.shape) - summed
    batch, rows, columns = x.shape[:batched], x.shape[batched:split], y.shape[batched + summed :]
    u_bits, v_bits = _weight_bits(prod(rows), x, z), _weight_bits(prod(columns), y)
    # Keep the rounding noise, at most one unit for each entry, below the signal.
    shift = x.scale + y.scale - z.scale
    entries = prod(rows + columns)
    noise = bits - 5 - shift - min(entries, isqrt(int(16 * _DEVIATIONS**4) * entries)).bit_length()
    while u_bits + v_bits > max(noise, 2):
        u_bits, v_bits = (u_bits - 1, v_bits) if u_bits > v_bits else (u_bits, v_bits - 1)
    u, v = _weights(p, rows, u_bits), _weights(p, columns, v_bits)

    def project(term: Words, first: int, weights: Words) -> Words:
        """P1's and P2's terms are summands of twice the value, so P0 has nothing to add."""
        axes = range(first, first + weights.ndim)
        moved = np.moveaxis(term, axes, range(-weights.ndim, 0))
        if p.role == 0:
            return np.zeros(term.size // weights.size, term.dtype)
        return contract(moved, ring.resize(weights, bits), 0, weights.ndim).ravel()

    left = project(x.share.term, batched, u)
    parts = [left, project(y.share.term, batched + summed, v), project(z.share.term, batched, u)]
    vectors = await widen(p, await reshare(p, Summand(np.concatenate(parts), bits, three=False)), 2 * bits)
    spans = slice(left.size), slice(left.size, 2 * left.size), slice(2 * left.size, None)
    ux, yv, uz = (vectors[span].reshape((prod(batch), -1)) for span in spans)
    # For each matrix of the batch, `expected` sums to 8 (ux)(yv), and P1's and P2's terms of `uz` to 4 uz.
    expected = doubled_product(p, ux, yv, lambda a, b: contract(a, b, 1, 1)).part
    found = contract(uz.term, ring.resize(v.ravel(), 2 * bits), 0, 1)
    difference = ring.subtract(expected, ring.times(found, 2 << shift)) if p.role else expected
    await expect_small(p, await reshare(p, Summand(difference, 2 * bits, three=True)), bits - 1)
