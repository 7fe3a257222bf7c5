"""Words to and from numbers, and to and from the bytes on the wire."""

import numpy as np

from mpctensor.ring.arithmetic import resize
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.jit import kernel
from mpctensor.ring.words import U64, Words, copy_word, flat, word_dtype


@fused
def _from_mantissa(mantissa: Word, up: Word, down: Word) -> Word:
    return mantissa.shift_signed(down) << up


@fused
def _magnitude_and_sign(x: Word, bits: Word) -> tuple[Word, Word]:
    sign = (x >> (bits - 1)) & 1
    return (x.signed(bits) ^ (0 - sign)) + sign, sign


def encode(values: Words, scale: int, bits: int) -> Words:
    """`values * 2**scale`, rounded. Floats must fit the ring; integers wrap and take no scale."""
    if values.dtype.kind != "f":
        return resize(values.astype(np.int64), bits)
    scaled = np.rint(np.multiply(values, 2.0**scale, dtype=np.float64))
    if bits <= 64 or -(2.0**63) < scaled.min(initial=0) <= scaled.max(initial=0) < 2.0**63:
        return resize(np.asarray(scaled).astype(np.int64), bits)
    fraction, exponent = np.frexp(np.ravel(scaled))
    mantissa = (fraction * 2.0**53).astype(np.int64)
    up, down = np.maximum(exponent - 53, 0), np.maximum(53 - exponent, 0)
    return np.asarray(_from_mantissa(mantissa, up, down, out=word_dtype(bits))).reshape(values.shape)


def decode(words: Words, scale: int, bits: int) -> Words:
    """The float64 values of a flat array of signed ring elements."""
    if bits <= 64:
        return ((words.view(np.int64) << (64 - bits)) >> (64 - bits)) * 2.0**-scale
    magnitude, sign = _magnitude_and_sign(words, bits)
    limbs = magnitude.view(U64).reshape(len(words), words.itemsize // 8)
    value = sum(limbs[:, i] * 2.0 ** (64 * i - scale) for i in range(limbs.shape[1]))
    return np.where(resize(sign, 64), -value, value)


@kernel
def _pack(raw: Words, words: Words, size: int) -> None:
    for i in range(words.size):
        copy_word(raw, i * size, words, i)


@kernel
def _unpack(words: Words, raw: Words, size: int) -> None:
    for i in range(words.size):
        copy_word(words, i, raw, i * size)


def wire_size(bits: int) -> int:
    return (bits + 7) // 8


def pack(words: Words, bits: int) -> Words:
    """The low bytes of each word, enough to hold `bits` bits."""
    size, words = wire_size(bits), flat(words)
    if size == words.itemsize:
        return words.view(np.uint8)
    raw = np.empty(words.size * size + words.itemsize, np.uint8)
    _pack(raw, words, size)
    return raw[: words.size * size]


def unpack(raw: Words, bits: int) -> Words:
    """The inverse of `pack`."""
    size, dtype = wire_size(bits), word_dtype(bits)
    if size == dtype.itemsize:
        return raw.view(dtype)
    words = np.empty(raw.size // size, dtype)
    # A load takes a whole word, so the last few elements come from a padded copy.
    body = max(0, words.size - dtype.itemsize)
    tail = np.zeros(raw.size - body * size + dtype.itemsize, np.uint8)
    tail[: -dtype.itemsize] = raw[body * size :]
    if body:
        _unpack(words[:body], raw, size)
    _unpack(words[body:], tail, size)
    return words
