"""Element-wise products, of two secrets or of a secret and a public array."""

from math import prod

import numpy as np

from mpctensor.fixed.number import (
    FULL_INTEGER,
    MAX_EXTRA_BITS,
    SLACK_BITS,
    Fixed,
    Layout,
    Operand,
    confine,
    exact_scale,
    finish,
    finish_view,
    in_ring,
    largest,
    ring_for,
    truncated,
    with_room,
)
from mpctensor.graph.kinds import INT, Kind
from mpctensor.graph.special import peak
from mpctensor.protocol.arithmetic import Bilinear, doubled_product, exact_product, reshare, to_view
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand, elementwise
from mpctensor.protocol.widening import widened_product
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.encoding import encode
from mpctensor.ring.words import Words, word_bits


def product_precision(x: Fixed, y: Fixed) -> int:
    return min(x.precision + y.precision - x.kind.fraction, x.kind.fraction + MAX_EXTRA_BITS)


def working_ring(top: int, shift: int, result_bits: int, *operands: Fixed) -> int:
    """A ring for integers up to `top`. Bits that the operands already have spare the result a widening."""
    needed = max(ring_for(top + (1 << max(0, shift))), shift + 4)
    return max(needed, min(word_bits(needed), shift + result_bits, *(x.share.bits for x in operands)))


def _plan(x: Fixed, y: Fixed, scale: int, size: int | None, result_bits: int) -> tuple[int, int, int]:
    """The bound on the doubled product, the bits to round away, and the ring to work in."""
    full_scale, top = x.scale + y.scale + 1, 2 * x.top * y.top
    if size is not None:
        top = min(top, 1 << max(0, size + full_scale))
    shift = full_scale - scale if full_scale > scale + 1 else 0
    return top, shift, working_ring(top, shift, result_bits, x, y)


async def _doubled_in_ring(p: Party, x: Fixed, y: Fixed, bits: int) -> Summand:
    same, lacking = x.share is y.share, bits > x.share.bits + y.share.bits

    async def fitted(z: Fixed) -> Shared:
        return (await in_ring(p, z, bits if lacking or z.fills_ring else min(bits, z.share.bits))).share

    a, b = [await fitted(x)] * 2 if same else await p.together(fitted(x), fitted(y))
    return doubled_product(p, a, b) if a.bits == b.bits == bits else widened_product(p, a, b, bits)


async def raw_product(p: Party, x: Fixed, y: Fixed, scale: int, size: int | None = None) -> Fixed:
    """`x * y` for flat arrays, at a scale of at most `scale`, in a ring in which it cannot wrap. It is not at rest.

    `size` is the caller's knowledge that the result is at most `2**size`.
    """
    top, shift, bits = _plan(x, y, scale, size, x.kind.ring)
    share = await reshare(p, await _doubled_in_ring(p, x, y, bits), shift)
    return truncated(x.holding(share, top, x.scale + y.scale + 1), share, shift)


@elementwise
async def _multiply_chunks(p: Party, x: Fixed, y: Fixed | None, kind: Kind, precision: int, size: int | None) -> Fixed:
    y = y or x
    top, shift, bits = _plan(x, y, precision, size, kind.ring)
    view = await to_view(p, await _doubled_in_ring(p, x, y, bits))
    return await finish_view(p, view, bits, Layout(kind, x.scale + y.scale + 1, top, precision), shift)


async def multiply_to(p: Party, x: Fixed, y: Fixed, kind: Kind, precision: int, size: int | None = None) -> Fixed:
    """The checked element-wise product of two secrets."""
    if x is y:
        return await _multiply_chunks(p, x, None, kind, precision, size)
    if min(x.size, y.size) < (count := prod(np.broadcast_shapes(x.shape, y.shape))):
        # Widen an operand before it is repeated.
        bits = _plan(x, y, precision, size, kind.ring)[2]
        x, y = await p.together(*[with_room(p, z, bits if z.size < count else z.share.bits) for z in (x, y)])
    return await _multiply_chunks(p, x, y, kind, precision, size)


async def integer_product(p: Party, x: Operand, y: Operand, product: Bilinear, terms: int) -> Fixed:
    tops = [z.top if isinstance(z, Fixed) else largest(z, 0) for z in (x, y)]
    if not isinstance(y, Fixed):
        assert isinstance(x, Fixed)
        share = x.share.map(lambda array: product(array, encode(y, 0, 64)))
    elif not isinstance(x, Fixed):
        share = y.share.map(lambda array: product(encode(x, 0, 64), array))
    else:
        share = await reshare(p, exact_product(p, x.share, y.share, product))
    return Fixed(share, INT, 0, min(FULL_INTEGER, tops[0] * tops[1] * terms), 0)


def shrinkage(values: Words) -> int:
    """The whole bits by which public factors shrink what they multiply."""
    return max(0, -int(np.frexp(peak(values))[1]))


def _factor_scale(x: Fixed, values: Words, precision: int) -> int:
    """A scale for public factors: exact if that is cheap, and else fine enough for the smallest of them."""
    if not (greatest := peak(values)):
        return 0
    relative = x.kind.accuracy + 2 - int(np.frexp(np.abs(values).min() or np.abs(values[values != 0]).min())[1])
    absolute = precision + max(0, x.top.bit_length() - x.scale)
    room = x.share.bits - 3 - x.top.bit_length() - int(np.frexp(greatest)[1])
    return exact_scale(values, max(0, min(max(relative, room), absolute)))


@elementwise
async def _scale_chunks(p: Party, x: Fixed, factor: Fixed, precision: int) -> Fixed:
    x = await in_ring(p, x, factor.share.bits)
    product = Layout(x.kind, x.scale + factor.scale, x.top * factor.top, precision)
    if product.scale <= precision:
        return await finish(p, Fixed(x.share.map(lambda array: ring.multiply(array, factor.share.term)), *product))
    view = ring.multiply(x.share.view(), factor.share.term)
    return await finish_view(p, view, x.share.bits, product, product.scale - precision)


async def scale_by(p: Party, x: Fixed, values: Words, keep_precision: bool = True) -> Fixed:
    """`x` times public values. A small factor moves into the scale, so that no digits are lost."""
    precision = min(x.precision + keep_precision * shrinkage(values), x.kind.fraction + MAX_EXTRA_BITS)
    scale = _factor_scale(x, values, precision)
    scale = max(scale, -x.scale)
    top = largest(values, scale)
    if values.ndim == 0 and top == 1 and x.scale + scale <= precision + 8:
        share = x.share * int(np.sign(values))
        return await finish(p, Fixed(share, x.kind, x.scale + scale, x.top, precision))
    shift = max(0, x.scale + scale - precision)
    bits = working_ring(x.top * top, shift, x.kind.ring, x)
    words = encode(values, scale, bits)
    # Every party multiplies by the factor, so here it is no share: all three hold it in `term`.
    return await _scale_chunks(p, x, Fixed(Shared(words, words, bits), x.kind, scale, top, 0), precision)


async def multiply(p: Party, x: Operand, y: Operand, kind: Kind) -> Fixed:
    if kind is INT:
        return await integer_product(p, x, y, ring.multiply, 1)
    if not isinstance(x, Fixed):
        x, y = y, x
    assert isinstance(x, Fixed)
    if not isinstance(y, Fixed):
        return await scale_by(p, x, y)
    same, x = x is y, await confine(p, x, SLACK_BITS)
    y = x if same else await confine(p, y, SLACK_BITS)
    return await multiply_to(p, x, y, kind, product_precision(x, y))
