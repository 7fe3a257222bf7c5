"""Comparing `m`, at P1 and P2, with `r`, at P0, digit by digit.

P0 splits a table for each digit of `r`, and P1 and P2 each index their share with their digit of `m`. Many
elements are bit-sliced and their verdicts merged in a tree, which sends the fewest bytes. A few are condensed
to a single digit, which takes the fewest rounds.
"""

from functools import cache

import numpy as np

from mpctensor.protocol.boolean import and_first_with_rest, reshare_packed
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits
from mpctensor.ring import bitslice
from mpctensor.ring.words import U64, Words

_TREE_DIGIT_BITS = 3
_SINGLE_DIGIT_BITS = 9
# Condensing sends about 24 bytes for each bit. Up to this many bits, that costs less than the rounds it saves.
_FEW_BITS_NEAR, _FEW_BITS_DISTANT = 1 << 14, 1 << 17
# The weights of a wider number's digits would not fit a word.
_MAX_CONDENSED_BITS = 240


@cache
def _weighted_signs(digits: int, digit_bits: int) -> Words:
    """`2**i * sign(m - r)` for digit `i`, in a row for each `i` and `r`."""
    values = np.arange(1 << digit_bits)
    signs = np.sign(values - values[:, None]) << np.arange(digits)[:, None, None]
    return np.asarray(signs.reshape(-1, len(values)).astype(np.min_scalar_type(1 << digits)))


async def _condense(p: Party, view: Words, bits: int) -> tuple[Words, int]:
    """Views of a shorter number that has the same top bit, and is zero for the same elements. One round.

    It is the sum of `2**i * sign(m - r)` over the digits, in which the highest digit that differs outweighs
    the rest. So its sign is the borrow into the top bit.
    """
    digit_bits = -(-(bits - 1) // (_SINGLE_DIGIT_BITS - 1)) if bits <= 57 else 4
    count, size = -(-(bits - 1) // digit_bits), len(view)
    flags = np.unpackbits(view.view(np.uint8).reshape(size, -1), 1, count * digit_bits + 1, bitorder="little")
    top = flags[:, bits - 1].astype(U64) << count
    flags[:, bits - 1 :] = 0
    digits = flags[:, :-1].reshape(size, count, digit_bits) @ (1 << np.arange(digit_bits))
    signs = _weighted_signs(count, digit_bits)
    if p.role:
        tables = p.split(np.empty((size, count, 1 << digit_bits), signs.dtype))
        part = tables.take(digits + (np.arange(size * count).reshape(size, count) << digit_bits)).sum(1, U64)
    else:
        p.split(signs.take(digits + (np.arange(count) << digit_bits), 0))
        part = top
    return (await p.mask(part, count + 1))[0] + top, count + 1


async def _sliced(p: Party, view: Words, bits: int) -> tuple[Words, int]:
    """The planes to compare, and the size of a digit."""
    if bits > _MAX_CONDENSED_BITS or not 0 < len(view) * bits <= (_FEW_BITS_DISTANT if p.distant else _FEW_BITS_NEAR):
        return bitslice.to_planes(view, bits), _TREE_DIGIT_BITS
    while bits > _SINGLE_DIGIT_BITS:
        view, bits = await _condense(p, view, bits)
    return bitslice.to_planes(view, bits), bits


def verdicts(p: Party, planes: Words, digit_bits: int) -> tuple[Words, Words]:
    """XOR shares of (less, equal) for each digit, from P0's tables of "my digit exceeds j"."""
    digit_bits = min(digit_bits, len(planes))
    if p.role == 0:
        unused = p.split_bits(bitslice.greater_tables(planes, digit_bits))[:, 0]
        return unused, unused
    tables = p.split_bits(np.empty(bitslice.table_shape(planes, digit_bits), planes.dtype))
    return bitslice.index_tables(tables, planes, digit_bits, holds_ones=p.role == 1)


def pairs(rows: Words) -> tuple[Words, Words, Words]:
    """The lower and the higher of each pair of neighbours, and the top row if it has no partner."""
    end = len(rows) // 2 * 2
    return rows[0:end:2], rows[1:end:2], rows[end:]


def _unpacked(packed: Bits, count: int) -> Bits:
    return packed.map(lambda planes: bitslice.from_planes(planes, count))


async def top_bit(p: Party, view: Words, bits: int) -> Bits:
    """The top bit of `m - r`, from flat views of `bits` bits."""
    planes, digit_bits = await _sliced(p, view, bits)
    less, equal = verdicts(p, planes[:-1], digit_bits)
    while len(less) > 1:
        (less_low, less_high, less_top), (equal_low, equal_high, equal_top) = pairs(less), pairs(equal)
        last = len(less) == 2
        products = await and_first_with_rest(p, np.array([equal_high, less_low, equal_low][: 3 - last]))
        less = np.concatenate([less_high ^ products[0], less_top])
        equal = np.concatenate([products[-1], equal_top])
    part = (planes[-1:], less ^ planes[-1:], less)[p.role]
    return _unpacked(await reshare_packed(p, part, three=True), len(view))


async def all_equal(p: Party, view: Words, bits: int) -> Bits:
    """Whether `m` equals `r`, from flat views of `bits` bits."""
    _, equal = verdicts(p, *await _sliced(p, view, bits))
    while len(equal) > 1:
        low, high, top = pairs(equal)
        equal = np.concatenate([(await and_first_with_rest(p, np.array([high, low])))[0], top])
    return _unpacked(await reshare_packed(p, equal, three=False), len(view))
