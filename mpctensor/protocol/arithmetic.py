"""Products and truncation. Costs are per element, for all parties together."""

from collections.abc import Callable

import numpy as np

from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.words import Words, flat, word_dtype

Bilinear = Callable[[Words, Words], Words]


def doubled_product(p: Party, x: Shared, y: Shared, product: Bilinear = ring.multiply) -> Summand:
    """Summands of `2xy` from one local product: `2xy = (m-2a)(m'-2a') + (m-2b)(m'-2b') - 2(a-b)(a'-b')`."""
    part = product(x.term, y.term)
    return Summand(part if p.role else ring.times(part, -2), min(x.bits, y.bits), three=True)


def exact_product(p: Party, x: Shared, y: Shared, product: Bilinear = ring.multiply) -> Summand:
    """Summands of `xy`, for integers that use the whole ring: `mm' - m(a'+b') - (a+b)m' + rr'`."""
    m, n = x.view(), y.view()
    if p.role == 0:
        part = product(m, n)
    else:
        own = ring.subtract(n, y.pad) if p.role == 1 else ring.times(y.pad, -1)
        part = ring.subtract(product(m, own), product(x.pad, n))
    return Summand(part, min(x.bits, y.bits), three=True)


async def to_view(p: Party, z: Summand) -> Words:
    """P1 and P2 learn `z + r`, where only P0 knows `r`. One round, two words."""
    view, _ = await p.mask(z.part, z.bits)
    return ring.subtract(view, z.part) if p.role == 0 and z.three else view


def from_view(p: Party, view: Words, bits: int, shift: int = 0) -> Shared:
    """A share of `(m - r) / 2**shift`, in a ring `shift` bits smaller than `bits`. No round, one word.

    It rounds up or down with the probability that makes it unbiased, and never errs by a whole unit.
    """
    bits -= shift
    if shift or view.dtype != word_dtype(bits):
        view = ring.shift_right(flat(view), shift, out=word_dtype(bits)).reshape(view.shape)
    return Shared.from_view(view, p.split(view, bits), bits)


@elementwise
async def reshare(p: Party, z: Summand, shift: int = 0) -> Shared:
    """Replicated shares from summands, truncated as by `from_view`. One round, two or three words."""
    if z.three or shift:
        return from_view(p, await to_view(p, z), z.bits, shift)
    return Shared.from_view(*await p.mask(z.part, z.bits), z.bits)


async def weigh(p: Party, summands: list[Words], weights: list[Words], bits: int) -> Summand:
    """The sum of products of values that P1 and P2 share with weights that P0 knows.

    The values are padded and traded, and P0 splits the weights. One round, three words a product.
    """
    views, _ = await p.mask(np.stack(summands), bits)
    stacked = np.stack(weights)
    shares = p.split(stacked, bits)
    factors = shares if p.role else ring.times(stacked, -1)
    total = ring.multiply(views[0], factors[0])
    for view, factor in zip(views[1:], factors[1:], strict=True):
        total = ring.add_product(total, view, factor)
    return Summand(total, bits, three=True)
