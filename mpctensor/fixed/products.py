"""Element-wise products and contractions, of two secrets or of a secret and a public array."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from mpctensor.fixed.number import (
    FULL_INTEGER,
    MAX_EXTRA_BITS,
    SLACK_BITS,
    Fixed,
    Operand,
    confine,
    exact_scale,
    finish,
    from_public,
    in_ring,
    largest,
    rest,
    ring_for,
    round_to,
    settle,
    truncated,
    with_room,
)
from mpctensor.fixed.spot_check import check_contraction
from mpctensor.graph.kinds import INT, WIDE, Kind
from mpctensor.protocol.arithmetic import Bilinear, doubled_product, exact_product, from_view, reshare, widen
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring import matmul
from mpctensor.ring.encoding import encode
from mpctensor.ring.words import Words, word_bits

# Up to this many multiply-adds, a contraction in a ring too large to wrap is cheaper than a spot check.
_SMALL_CONTRACTION = 1 << 14


def _product_precision(x: Fixed, y: Fixed) -> int:
    return min(x.precision + y.precision - x.kind.fraction, x.kind.fraction + MAX_EXTRA_BITS)


def _working_ring(top: int, shift: int, result_bits: int, *operands: Fixed) -> int:
    """A ring for integers up to `top`. Bits that the operands already have spare the result a widening."""
    needed = max(ring_for(top + (1 << max(0, shift))), shift + 4)
    return max(needed, min(word_bits(needed), shift + result_bits, *(x.share.bits for x in operands)))


async def _widen_all(p: Party, operands: tuple[Fixed, ...], bits: int) -> list[Fixed]:
    if all(x.share.bits >= bits for x in operands):
        return [x.holding(x.share.narrow(bits)) for x in operands]
    if len(operands) == 2 and operands[0].share is operands[1].share:
        return [await in_ring(p, operands[0], bits)] * 2
    return await p.together(*[in_ring(p, x, bits) for x in operands])


async def raw_product(
    p: Party, x: Fixed, y: Fixed, scale: int, size: int | None = None, product: Bilinear = ring.multiply, terms: int = 1
) -> Fixed:
    """`x * y` at a scale of at most `scale`, in a ring in which it cannot wrap. It is not yet at rest.

    `size` is the caller's knowledge that the result is at most `2**size`.
    """
    full_scale, top = x.scale + y.scale + 1, 2 * x.top * y.top * terms
    if size is not None:
        top = min(top, 1 << max(0, size + full_scale))
    shift = full_scale - scale if full_scale > scale + 1 else 0
    x, y = await _widen_all(p, (x, y), _working_ring(top, shift, x.kind.ring, x, y))
    share = await reshare(p, doubled_product(p, x.share, y.share, product), shift)
    return truncated(x.holding(share, top, full_scale), share, shift)


@elementwise
async def _multiply_chunks(p: Party, x: Fixed, y: Fixed | None, kind: Kind, precision: int, size: int | None) -> Fixed:
    z = await raw_product(p, x, y or x, precision, size)
    return await finish(p, replace(z, kind=kind, precision=precision))


async def multiply_to(p: Party, x: Fixed, y: Fixed, kind: Kind, precision: int, size: int | None = None) -> Fixed:
    """The checked element-wise product of two secrets."""
    if x is y:
        return await _multiply_chunks(p, x, None, kind, precision, size)
    if x.size != y.size:
        # Widen an operand before it is repeated.
        top = 2 * x.top * y.top if size is None else 1 << max(0, size + x.scale + y.scale + 1)
        bits = _working_ring(min(top, 2 * x.top * y.top), x.scale + y.scale + 1 - precision, kind.ring, x, y)
        count = prod(np.broadcast_shapes(x.shape, y.shape))
        x, y = await p.together(*[with_room(p, z, bits if z.size < count else z.share.bits) for z in (x, y)])
    return await _multiply_chunks(p, x, y, kind, precision, size)


async def _integer_product(p: Party, x: Operand, y: Operand, product: Bilinear, terms: int) -> Fixed:
    tops = [z.top if isinstance(z, Fixed) else largest(z, 0) for z in (x, y)]
    if not isinstance(y, Fixed):
        assert isinstance(x, Fixed)
        share = x.share.map(lambda array: product(array, encode(y, 0, 64)))
    elif not isinstance(x, Fixed):
        share = y.share.map(lambda array: product(encode(x, 0, 64), array))
    else:
        share = await reshare(p, exact_product(p, x.share, y.share, product))
    return Fixed(share, INT, 0, min(FULL_INTEGER, tops[0] * tops[1] * terms), 0)


def _shrinkage(values: Words) -> int:
    """The whole bits by which public factors shrink what they multiply."""
    return max(0, -int(np.frexp(np.abs(values).max(initial=0))[1]))


def _factor_scale(x: Fixed, values: Words, precision: int) -> int:
    """A scale for public factors: exact if that is cheap, and else fine enough for the smallest of them."""
    magnitudes = np.abs(values[values != 0])
    if not magnitudes.size:
        return 0
    relative = x.kind.accuracy + 2 - int(np.frexp(magnitudes.min())[1])
    absolute = precision + max(0, x.top.bit_length() - x.scale)
    room = x.share.bits - 3 - x.top.bit_length() - int(np.frexp(magnitudes.max())[1])
    return min(exact_scale(values), max(0, min(max(relative, room), absolute)))


@elementwise
async def _scale_chunks(p: Party, x: Fixed, factor: Fixed, precision: int) -> Fixed:
    x = await in_ring(p, x, factor.share.bits)
    share = x.share.map(lambda array: ring.multiply(array, factor.share.term))
    z = Fixed(share, x.kind, x.scale + factor.scale, x.top * factor.top, precision)
    return await finish(p, round_to(p, z, precision))


async def scale_by(p: Party, x: Fixed, values: Words, keep_precision: bool = True) -> Fixed:
    """`x` times public values. A small factor moves into the scale, so that no digits are lost."""
    precision = min(x.precision + keep_precision * _shrinkage(values), x.kind.fraction + MAX_EXTRA_BITS)
    scale = _factor_scale(x, values, precision)
    scale = max(scale, -x.scale)
    top = largest(values, scale)
    if values.ndim == 0 and top == 1 and x.scale + scale <= precision + 8:
        share = x.share * int(np.sign(values))
        return await finish(p, Fixed(share, x.kind, x.scale + scale, x.top, precision))
    shift = max(0, x.scale + scale - precision)
    bits = _working_ring(x.top * top, shift, x.kind.ring, x)
    words = encode(values, scale, bits)
    # Every party multiplies by the factor, so here it is no share: all three hold it in `term`.
    return await _scale_chunks(p, x, Fixed(Shared(words, words, bits), x.kind, scale, top, 0), precision)


async def multiply(p: Party, x: Operand, y: Operand, kind: Kind) -> Fixed:
    if kind is INT:
        return await _integer_product(p, x, y, ring.multiply, 1)
    if not isinstance(x, Fixed):
        x, y = y, x
    assert isinstance(x, Fixed)
    if not isinstance(y, Fixed):
        return await scale_by(p, x, y)
    same, x = x is y, await confine(p, x, SLACK_BITS)
    y = x if same else await confine(p, y, SLACK_BITS)
    return await multiply_to(p, x, y, kind, _product_precision(x, y))


def _weights_scale(values: Words, kind: Kind, summed_axes: tuple[int, ...]) -> int:
    """A scale for a public matrix at which the largest entry of each row and column keeps its leading bits."""
    magnitudes = np.abs(values)
    other_axes = tuple(axis for axis in range(values.ndim) if axis not in summed_axes)
    peaks = np.concatenate([np.ravel(magnitudes.max(axes, initial=0)) for axes in (summed_axes, other_axes)])
    smallest = int(np.frexp(peaks[peaks > 0].min(initial=1))[1])
    wanted = min(max(kind.fraction, kind.accuracy + 1 - smallest), kind.fraction + MAX_EXTRA_BITS)
    return max(0, min(exact_scale(values), wanted))


@elementwise
async def _truncate_chunks(p: Party, z: Summand, shift: int, is_view: bool) -> Shared:
    share = from_view(p, z.part, z.bits, shift) if is_view else await reshare(p, z, shift)
    return await widen(p, share, z.bits) if shift else share


async def contract(p: Party, x: Operand, y: Operand, kind: Kind, batched: int, summed: int) -> Fixed:
    """`ring.matmul.contract` on numbers."""
    product = partial(matmul.contract, batched=batched, summed=summed)
    split = len(x.shape) - summed
    terms = prod(x.shape[split:])
    if kind is INT:
        return await _integer_product(p, x, y, product, terms)

    async def prepare(z: Operand, axes: range) -> Fixed:
        if isinstance(z, Fixed):
            return await settle(p, z)
        known = from_public(p, z, kind, _weights_scale(z, kind, tuple(axes)))
        return replace(known, precision=kind.fraction + max(0, _shrinkage(z) - kind.accuracy // 2))

    a, b = await p.together(prepare(x, range(split, split + summed)), prepare(y, range(batched, batched + summed)))
    precision = _product_precision(a, b)
    secret = isinstance(x, Fixed) and isinstance(y, Fixed)
    scale, top = a.scale + b.scale + secret, a.top * b.top * terms << secret
    shift = scale - precision if scale > precision + 1 else 0
    provable = max(ring_for(top) + 1, shift + 4)
    spot_checked = (
        provable > kind.ring == a.share.bits == b.share.bits
        and kind is not WIDE
        and shift > 0
        and scale + kind.promised + 3 <= kind.ring
        and a.size * prod(y.shape[batched + summed :]) > _SMALL_CONTRACTION
    )
    bits = kind.ring if spot_checked else _working_ring(top, shift, kind.ring, a, b)
    if isinstance(x, Fixed) and isinstance(y, Fixed):
        a, b = await _widen_all(p, (a, b), bits)
        z = doubled_product(p, a.share, b.share, product)
    elif isinstance(x, Fixed):
        assert not isinstance(y, Fixed)
        a = await in_ring(p, a, bits)
        z = Summand(product(a.share.view(), encode(y, b.scale, bits)), bits, three=False)
    else:
        b = await in_ring(p, b, bits)
        z = Summand(product(encode(x, a.scale, bits), b.share.view()), bits, three=False)
    if spot_checked:
        share = await _truncate_chunks(p, z, shift, not secret)
        result = Fixed(share, kind, scale - shift, 3 << (bits - shift - 2), precision)
        p.scheduler.start(check_contraction(p, a, b, result, batched, summed))
        return result
    share = await reshare(p, z, shift) if secret else from_view(p, z.part, bits, shift)
    result = truncated(Fixed(share, kind, scale, top, precision), share, shift)
    return await (rest if kind is WIDE else finish)(p, result)
