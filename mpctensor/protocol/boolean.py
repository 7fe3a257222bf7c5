"""Protocols on shared bits, and between bits and ring elements. Costs are for all parties together."""

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import next_round
from mpctensor.protocol.shares import Bits, Shared, Summand, concatenate, elementwise
from mpctensor.ring.arithmetic import resize
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.words import Words, flat


async def reshare_packed(p: Party, part: Words, three: bool) -> Bits:
    """Replicated shares from XOR shares of packed bits. One round; two bits, or three if P0 has a share."""
    if p.role == 0:
        pad = p.pad(1, part.shape, part.dtype)
        view = p.pad(2, part.shape, part.dtype)
        view ^= pad
        await next_round()
    else:
        pad = p.pad(0, part.shape, part.dtype)
        padded = part ^ pad
        view = await p.swap(padded)
        view ^= padded
    if three:
        view = view if p.role else view ^ part
        pad = p.split_bits(view)
    return Bits(view, pad)


def and_summand(p: Party, x: Bits, y: Bits) -> Words:
    """Three XOR shares of `x & y`, locally."""
    if p.role == 0:
        return np.asarray(x.view & y.view)
    return np.asarray((x.view & (y.view ^ y.pad if p.role == 1 else y.pad)) ^ (x.pad & y.view))


async def and_first_with_rest(p: Party, stack: Words) -> Words:
    """From P1's and P2's XOR shares of a stack of packed bits, theirs of `stack[0] & stack[1:]`.

    One round; two bits for each operand and one for each result.
    """
    operands = await reshare_packed(p, stack, three=False)
    part = and_summand(p, operands[0], operands[1:])
    return np.asarray(part ^ p.split_bits(part))


async def logical_and(p: Party, x: Bits, y: Bits) -> Bits:
    """One round, three bits."""
    part = and_summand(p, x, y)
    packed = await reshare_packed(p, np.packbits(part), three=True)
    return packed.map(lambda array: np.unpackbits(array, count=part.size).reshape(part.shape))


async def logical_all(p: Party, x: Bits) -> Bits:
    """The AND along the first axis, by halving."""
    if not x.shape[0]:
        return Bits.public(p, np.ones(x.shape[1:], bool))
    while (half := x.shape[0] // 2) > 0:
        x = concatenate([await logical_and(p, x[:half], x[half : 2 * half]), x[2 * half :]])
    return x[0]


async def open_bits(p: Party, x: Bits) -> Words:
    """Tell all three parties a flat array of bits. Only for bits that are independent of every secret."""
    own = np.packbits(x.summand(p))
    if p.role == 1:
        p.send(0, np.packbits(x.view))
    other = await p.swap(own)
    value = own ^ other if p.role else p.receive(1, own) ^ np.packbits(x.view)
    return np.unpackbits(value, count=x.size).astype(bool)


@fused
def _mask_times_bit(term: Word, pad: Word, bit: Word) -> tuple[Word, Word]:
    return bit, bit * (term + 2 * pad)


@fused
def _selected(term: Word, pad: Word, h: Word, beta: Word, beta_r: Word, is_first: Word) -> Word:
    m = term + 2 * pad
    return h * (m * is_first - pad) + (1 - 2 * h) * (beta * m - beta_r)


def select_summand(p: Party, bit: Bits, x: Shared) -> Summand:
    """Summands of `bit * x`, for flat arrays. No round, two words.

    The bit is `h ^ beta`, with `h` at P1 and P2 and `beta` at P0, so `bit * x = hx + (1 - 2h)(beta m - beta r)`.
    P0 splits `beta` and `beta r`; the rest is linear.
    """
    if p.role == 0:
        for words in _mask_times_bit(x.term, x.pad, bit.view):
            p.split(words, x.bits)
        return Summand(x.term, x.bits, three=False)
    beta, beta_r = p.split(x.term, x.bits), p.split(x.term, x.bits)
    return Summand(_selected(x.term, x.pad, bit.view, beta, beta_r, int(p.role == 1)), x.bits, three=False)


@fused
def _bit_value(beta: Word, h: Word, is_first: Word) -> Word:
    return h * is_first + (1 - 2 * h) * beta


def bit_summand(p: Party, bit: Bits, bits: int) -> Summand:
    """Summands of a flat array of bits as numbers. No round, one word."""
    beta = p.split(bit.view if p.role else resize(bit.view, bits), bits)
    return Summand(_bit_value(beta, bit.view, int(p.role == 1)) if p.role else beta, bits, three=False)


@elementwise
async def select(p: Party, bit: Bits, x: Shared) -> Shared:
    """`bit * x`. One round, four words."""
    return await reshare(p, select_summand(p, bit, x))


@elementwise
async def to_number(p: Party, bit: Bits, bits: int) -> Shared:
    """A bit as a ring element. One round, three words."""
    return await reshare(p, bit_summand(p, bit, bits))


def expect_false(p: Party, x: Bits) -> None:
    """Check that no bit is set, for free: P1's and P2's XOR shares are then the same."""
    p.expect_same(np.packbits(flat(x.summand(p))))
