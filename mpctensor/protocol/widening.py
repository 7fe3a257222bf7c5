"""From a ring to a larger one. Costs are per element, for all parties together.

Read as integers, the parts of a share give `x = m - a - b + 2**bits * wrap`. For `|x| < 2**(bits - 2)`, and
with that much added to `m`, the wrap is `c + h * t`. P0 knows `c`, the carry of `r = a + b`, and `t`, the top
bit of `r`. P1 and P2 know `h`, that the top bit of `m` is 0.
"""

import numpy as np

from mpctensor.protocol.arithmetic import from_view, to_view
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand, elementwise
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.words import Words, constant, word_dtype


def _c_and_t(term: Word, pad: Word, top_bit: Word) -> tuple[Word, Word]:
    a, b, r = pad, term + pad, term + 2 * pad
    return ((a & b) ^ ((a ^ b) & ~r)).any_of(top_bit), r.any_of(top_bit)


def _h(term: Word, pad: Word, top_bit: Word) -> Word:
    return 1 - (term + 2 * pad + (top_bit >> 1)).any_of(top_bit)


def _integer_term(term: Word, pad: Word, bits: Word, holds_m: Word) -> Word:
    """The term of the parts as integers: `b - a` at P0, and `m` less twice the pad at the others."""
    offset, with_m = holds_m << (bits - 2), 0 - holds_m
    other = (term + pad + (pad & with_m) + offset).low(bits) - offset
    return other - pad.low(bits) - (pad.low(bits) & with_m)


def _top_bit(x: Shared) -> Words:
    return constant(1 << (x.bits - 1), x.bits)


@fused
def _mask_bits(term: Word, pad: Word, top_bit: Word) -> tuple[Word, Word]:
    return _c_and_t(term, pad, top_bit)


@fused
def _times_h(term: Word, pad: Word, top_bit: Word, t: Word) -> Word:
    return t * _h(term, pad, top_bit)


@fused
def _join(
    term: Word, pad: Word, high_term: Word, high_pad: Word, bits: Word, unit: Word, holds_m: Word
) -> tuple[Word, Word]:
    return _integer_term(term, pad, bits, holds_m) + high_term * unit, pad.low(bits) + high_pad * unit


def join(p: Party, low: Shared, high: Shared) -> Shared:
    """`low`, with its parts read as integers, plus `high` above its top bit."""
    bits = low.bits + high.bits
    unit = constant(1 << low.bits, bits)
    term, pad = _join(*low.arrays, *high.arrays, low.bits, unit, int(p.role > 0), out=word_dtype(bits))
    return Shared(term, pad, bits)


def carry_of_mask(x: Shared, bits: int) -> Words:
    """At P0, `c` as an element of the ring of `bits` bits."""
    return np.asarray(_mask_bits(*x.arrays, _top_bit(x), out=word_dtype(bits))[0])


@elementwise
async def widen(p: Party, x: Shared, bits: int) -> Shared:
    """The same value in a larger ring, for `|x| < 2**(x.bits - 2)`. One round, four times the added bits.

    P0 splits `t`, which makes the wrap linear. Whatever `x` is, the result is below `0.75 * 2**x.bits` in size.
    """
    added = bits - x.bits
    if p.role == 0:
        part, t = _mask_bits(*x.arrays, _top_bit(x), out=word_dtype(added))
        p.split(t, added)
    else:
        part = _times_h(*x.arrays, _top_bit(x), p.split(x.term, added), out=word_dtype(added))
    return join(p, x, from_view(p, await to_view(p, Summand(part, added, three=True)), added))


@fused
def _mask_products(term: Word, pad: Word, top_bit: Word, y_term: Word, y_pad: Word) -> tuple[Word, Word, Word, Word]:
    (c, t), r = _c_and_t(term, pad, top_bit), y_term + 2 * y_pad
    return c, t, r & (0 - t), 0 - (r & (0 - c))


@fused
def _wrap_summand(term: Word, pad: Word, top_bit: Word, y_term: Word, y_pad: Word, c: Word, t: Word, tr: Word) -> Word:
    m = y_term + 2 * y_pad
    return c * m + ((t * m - tr) & (0 - _h(term, pad, top_bit)))


def _wrap_times(p: Party, x: Shared, y: Shared, bits: int) -> Words:
    """Summands of `y` times the wrap of `x`, which is `(c + ht) m' - h t r' - c r'`. P0 splits `c`, `t` and `t r'`."""
    operands = *x.arrays, _top_bit(x), *y.arrays
    if p.role:
        shares = [p.split(x.term, bits) for _ in range(3)]
        return np.asarray(_wrap_summand(*operands, *shares, out=word_dtype(bits)))
    *known, own = _mask_products(*operands, out=word_dtype(bits))
    for words in known:
        p.split(words, bits)
    return np.asarray(own)


@fused
def _product(
    x_term: Word, x_pad: Word, x_bits: Word, y_term: Word, y_pad: Word, y_bits: Word, holds_m: Word,
    x_wraps: Word, x_unit: Word, y_wraps: Word, y_unit: Word,
) -> Word:  # fmt: skip
    product = _integer_term(x_term, x_pad, x_bits, holds_m) * _integer_term(y_term, y_pad, y_bits, holds_m)
    return (product & (0 - holds_m)) - (2 * product & (holds_m - 1)) + x_wraps * x_unit + y_wraps * y_unit


def widened_product(p: Party, x: Shared, y: Shared, bits: int) -> Summand:
    """`doubled_product` of flat arrays in a ring that is larger than theirs, but no larger than both together.

    An operand in a smaller ring must be fit for `widen`. No round, and three times the bits that it lacks.
    """
    assert max(x.bits, y.bits) <= bits <= x.bits + y.bits

    def wraps(first: Shared, second: Shared, weight: int) -> tuple[Words, Words]:
        added, unit = bits - first.bits - 1, constant(weight << first.bits, bits)
        return _wrap_times(p, first, second, added) if weight and added > 0 else constant(0, 64), unit

    corrections = (*wraps(x, x, 4), *wraps(x, x, 0)) if x is y else (*wraps(x, y, 2), *wraps(y, x, 2))
    part = _product(*x.arrays, x.bits, *y.arrays, y.bits, int(p.role > 0), *corrections, out=word_dtype(bits))
    return Summand(part, bits, three=True)
