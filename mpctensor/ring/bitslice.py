"""Bit-sliced arrays, in which one word holds the same bit of 64 elements.

With `w` words to a plane, element `e` is bit `e // w` of word `e % w`. That order makes every loop
here a vertical vector loop.
"""

import numpy as np

from mpctensor.ring.jit import kernel
from mpctensor.ring.words import U64, Words, load, store

_BLOCK = 32


@kernel
def _transpose(planes: Words, values: Words) -> None:
    words = planes.shape[1]
    block = np.zeros(64 * _BLOCK, np.uint64)
    for left in range(0, words, _BLOCK):
        width = min(_BLOCK, words - left)
        for row in range(64):
            source = row * words + left
            for j in range(min(width, values.size - source)):
                store(block, row * _BLOCK + j, load(values, source + j))
        distance, mask = 32, np.uint64(0xFFFFFFFF)
        while distance:
            shift = np.uint64(distance)
            for group in range(0, 64, 2 * distance):
                upper, lower = group * _BLOCK, (group + distance) * _BLOCK
                for j in range(distance * _BLOCK):
                    x, y = load(block, upper + j), load(block, lower + j)
                    moved = ((x >> shift) ^ y) & mask
                    store(block, upper + j, x ^ (moved << shift))
                    store(block, lower + j, y ^ moved)
            distance //= 2
            mask ^= mask << np.uint64(distance)
        for row in range(planes.shape[0]):
            for j in range(width):
                store(planes, row * words + left + j, load(block, row * _BLOCK + j))
        block[:] = 0


def to_planes(values: Words, bits: int) -> Words:
    """The low `bits` bits of a flat array of words, as one row for each bit."""
    planes = np.empty((bits, (len(values) + 63) // 64), U64)
    limbs = values.view(U64).reshape(len(values), values.itemsize // 8)
    for start in range(0, bits, 64):
        _transpose(planes[start : start + 64], np.ascontiguousarray(limbs[:, start // 64]))
    return planes


@kernel
def _gather_bits(out: Words, planes: Words) -> None:
    words = planes.shape[1]
    for bit in range(planes.shape[0]):
        for row in range(64):
            for j in range(min(words, out.size - row * words)):
                value = (load(planes, bit * words + j) >> np.uint64(row)) & np.uint64(1)
                store(out, row * words + j, np.uint8(load(out, row * words + j) | (value << np.uint64(bit))))


def from_planes(planes: Words, count: int) -> Words:
    """The inverse of `to_planes`, for up to eight planes, as bytes."""
    out = np.zeros(count, np.uint8)
    _gather_bits(out, np.ascontiguousarray(planes))
    return out


@kernel
def _fill_greater(tables: Words, planes: Words, digit_bits: int) -> None:
    digits, entries, words = tables.shape
    for digit in range(digits):
        for entry in range(entries):
            target = (digit * entries + entry) * words
            for bit in range(min(digit_bits, planes.shape[0] - digit * digit_bits)):
                source = (digit * digit_bits + bit) * words
                if entry >> bit & 1:
                    for j in range(words):
                        store(tables, target + j, load(tables, target + j) & load(planes, source + j))
                else:
                    for j in range(words):
                        store(tables, target + j, load(tables, target + j) | load(planes, source + j))


def table_shape(planes: Words, digit_bits: int) -> tuple[int, int, int]:
    return -(-len(planes) // digit_bits), (1 << digit_bits) - 1, planes.shape[1]


def greater_tables(planes: Words, digit_bits: int) -> Words:
    """For each digit of the sliced numbers and each `j`, whether the digit exceeds `j`.

    Entries for a `j` that a short top digit cannot reach are arbitrary.
    """
    tables = np.zeros(table_shape(planes, digit_bits), U64)
    _fill_greater(tables, planes, digit_bits)
    return tables


@kernel
def _index_tables(out: Words, tables: Words, planes: Words, digit_bits: int, one: np.uint64) -> None:
    digits, entries, words = tables.shape
    chosen = np.empty(words, np.uint64)
    for digit in range(digits):
        bits = min(digit_bits, planes.shape[0] - digit * digit_bits)
        less, at_most = digit * words, (digits + digit) * words
        for entry in range(1 << bits):
            chosen[:] = ~np.uint64(0)
            for bit in range(bits):
                source = (digit * digit_bits + bit) * words
                flip = np.uint64(entry >> bit & 1) - np.uint64(1)
                for j in range(words):
                    store(chosen, j, load(chosen, j) & (load(planes, source + j) ^ flip))
            row = (digit * entries + entry) * words
            if entry < entries:
                for j in range(words):
                    store(out, less + j, load(out, less + j) ^ (load(chosen, j) & load(tables, row + j)))
            for j in range(words):
                below = load(tables, row - words + j) if entry else one
                store(out, at_most + j, load(out, at_most + j) ^ (load(chosen, j) & below))


def index_tables(tables: Words, planes: Words, digit_bits: int, holds_ones: bool) -> tuple[Words, Words]:
    """XOR shares of (less, equal) for each known digit, from XOR shares of the other number's tables."""
    if tables.shape != table_shape(planes, digit_bits):
        raise ValueError("the digit tables do not match the planes")
    out = np.zeros((2, len(tables), planes.shape[1]), U64)
    _index_tables(out, tables, planes, digit_bits, ~np.uint64(0) if holds_ones else np.uint64(0))
    return out[0], out[0] ^ out[1]
