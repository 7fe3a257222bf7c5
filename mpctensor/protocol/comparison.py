"""Signs, equality, leading bits and range checks: all compare `m`, at P1 and P2, with `r`, at P0."""

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.boolean import and_first_with_rest, bit_summand, reshare_packed
from mpctensor.protocol.digits import all_equal, pairs, top_bit
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, Shared, Summand, elementwise
from mpctensor.protocol.widening import carry_of_mask, join
from mpctensor.ring import bitslice
from mpctensor.ring.arithmetic import resize
from mpctensor.ring.encoding import pack
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.words import Words, constant, word_dtype


@fused
def _view_bits(term: Word, pad: Word, offset: Word, start: Word, bits: Word) -> Word:
    return ((term + 2 * pad + offset) >> start).low(bits)


def _field(p: Party, x: Shared, start: int, bits: int, offset: int = 0) -> Words:
    """`bits` bits from `start` of the view of `x + offset`."""
    assert start + bits <= x.bits
    added = constant(offset if p.role else 0, x.bits)
    return np.asarray(_view_bits(x.term, x.pad, added, start, bits, out=word_dtype(bits)))


@elementwise
async def is_negative(p: Party, x: Shared, bits: int, ignored: int = 0, offset: int = 0) -> Bits:
    """The sign of `x + offset`, of `bits` signed bits. About `5 * bits` bits and `log2(bits / 3) + 1` rounds.

    Few elements take two or three rounds, and more bytes.
    With `ignored` low bits it is cheaper, and may be false for `-2**ignored < x < 0`.
    """
    return await top_bit(p, _field(p, x, ignored, bits - ignored, offset), bits - ignored)


@elementwise
async def is_zero(p: Party, x: Shared, bits: int) -> Bits:
    """Whether the low `bits` bits are all zero. About `4 * bits` bits and `log2(bits / 3) + 1` rounds."""
    return await all_equal(p, _field(p, x, 0, bits), bits)


@elementwise
async def widen_exactly(p: Party, x: Shared, bits: int) -> Shared:
    """`widen` for a signed value that may fill its ring: the wrap of `m - r` comes from a comparison."""
    added, quarter = bits - x.bits, 1 << (x.bits - 2)
    wrap = await top_bit(p, resize(_field(p, x, 0, x.bits, offset=2 * quarter), x.bits + 1), x.bits + 1)
    part = bit_summand(p, wrap, added).part
    high = await reshare(p, Summand(part if p.role else carry_of_mask(x, added), added, three=True))
    return join(p, x.plus(p, quarter), high).plus(p, -quarter)


async def leading_position(p: Party, x: Shared, bits: int) -> Words:
    """XOR views of `e` with `1/2 < x / 2**(e - 1) < 2`, or of 0 for zero, for flat `0 <= x < 2**(bits - 1)`.

    No carries are computed. Above the leading bit of `m - r`, the two differ in a bit exactly when the
    bit below borrows, so the first bit that breaks this rule is within one place of it. A tree then
    finds that bit's index. About `9 * bits` bits and `log2(bits) + 1` rounds.
    """
    m = bitslice.to_planes(_field(p, x, 0, bits), bits)
    r = p.split_bits(m)
    # One row for each position. Its first column says "found here", and the others where.
    rows = np.zeros((bits + 1, 1, m.shape[1]), m.dtype)
    rows[1:, 0] = r ^ m if p.role == 1 else r
    rows[2:, 0] ^= (~m & r)[:-1]
    while len(rows) > 1:
        low, high, top = pairs(rows)
        found = high[:, :1]
        stack = np.concatenate([found, low[:, :1], (low ^ high)[:, 1:]], axis=1)
        merged = low ^ (await and_first_with_rest(p, stack.swapaxes(0, 1))).swapaxes(0, 1)
        merged[:, :1] ^= found
        top = np.concatenate([top, np.zeros_like(top[:, :1])], axis=1)
        rows = np.concatenate([np.concatenate([merged, found], axis=1), top])
    return bitslice.from_planes((await reshare_packed(p, rows[0, 1:], three=False)).view, x.size)


@fused
def _broken_rule(m: Word, r: Word, is_first: Word, bits: Word) -> Word:
    return (((m * is_first) ^ r ^ ((~m & r) << 1)) >> 1).low(bits - 1)


def expect_small_view(p: Party, view: Words, ring: int, size: int) -> None:
    """From flat views, a check that passes if `|x| <= 2**size` and fails if `|x| >= 3 * 2**size`. No round.

    It is the rule of `leading_position`, on the bits above `size` only. P0 splits those bits of `r`,
    and P1 and P2 get XOR shares of a word that is zero exactly when the check passes.
    """
    bits = ring - size - 1
    high = _view_bits(view, 0, constant((p.role > 0) << size, ring), size + 1, bits, out=word_dtype(bits))
    r = p.split_bits(high, bits)
    p.expect_same(pack(_broken_rule(high, r, int(p.role == 1), bits), bits) if p.role else r)


@elementwise
async def expect_small(p: Party, x: Shared, size: int) -> None:
    expect_small_view(p, x.view(), x.bits, size)
