"""`exp` and `log(2)` in integers, so that every processor gets the same bits."""

from decimal import Context
from fractions import Fraction
from functools import cache

import numpy as np

from mpctensor.ring.arithmetic import resize
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.words import U64, Words, word_dtype

# Decimal's exp and ln are correctly rounded. These digits are more than any scale asks for.
_DECIMAL = Context(prec=80)
LN2 = Fraction(_DECIMAL.ln(2))
# Three factors below 4 at this scale multiply within 128 bits, and their product errs by less than 2**-37.
_FACTOR_SCALE = 40
MAX_SCALE = 36
# Each entry of a table is the one before times a constant. This scale keeps the error of that far below its own.
_WORKING_SCALE = 96


def exp(x: Fraction | int) -> Fraction:
    x = Fraction(x)
    return Fraction(_DECIMAL.exp(_DECIMAL.divide(x.numerator, x.denominator)))


@cache
def _powers(step: Fraction, count: int) -> Words:
    factor, entries = round(exp(step) * 2**_WORKING_SCALE), [1 << _WORKING_SCALE]
    for _ in range(count - 1):
        entries.append(entries[-1] * factor >> _WORKING_SCALE)
    return np.array([((entry >> _WORKING_SCALE - _FACTOR_SCALE - 1) + 1) >> 1 for entry in entries], U64)


@fused
def _rounded_product(a: Word, b: Word, c: Word, shift: Word) -> Word:
    return ((a * b * c >> (shift - 1)) + 1) >> 1


def exp_of_fractions(offsets: Words, scale: int, sign: int, bits: int) -> Words:
    """`exp(sign * offsets / 2**scale)` at that scale, for flat offsets below `2**scale`, in a ring of `bits` bits."""
    assert scale <= MAX_SCALE
    width, offsets = -(-scale // 3), offsets.view(np.int64)
    factors = [
        _powers(Fraction(sign << start, 1 << scale), 1 << min(width, scale - start)).take(
            offsets >> start & (1 << width) - 1
        )
        for start in (0, width, 2 * width)
    ]
    return resize(_rounded_product(*factors, 3 * _FACTOR_SCALE - scale, out=word_dtype(max(128, bits))), bits)
