"""Matrix products and their relatives, each by the cheapest way that notices an overflow."""

from functools import partial
from math import inf, prod
from typing import NamedTuple

from mpctensor.fixed.number import (
    Fixed,
    Operand,
    finish,
    in_ring,
    rest,
    ring_for,
    settle,
    truncated,
)
from mpctensor.fixed.products import integer_product, product_precision, working_ring
from mpctensor.fixed.spot_check import check_contraction
from mpctensor.fixed.weights import weights_of
from mpctensor.graph.kinds import INT, WIDE, Kind
from mpctensor.protocol.arithmetic import Bilinear, doubled_product, from_view, reshare
from mpctensor.protocol.inner_products import Ladder, doubled_inner_products, ladder_for
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand, elementwise
from mpctensor.protocol.widening import widen
from mpctensor.ring import matmul
from mpctensor.ring.arithmetic import resize_signed
from mpctensor.ring.words import Words, word_bits

# Up to this many multiply-adds, rounds matter most, and widening the operands takes the fewest.
_SMALL_CONTRACTION = 1 << 14
_BLOCKS = (64, 256, 1024)
Known = tuple[Words | None, Words | None]


class _Sizes(NamedTuple):
    """The estimates are in bytes sent, with computing counted as the bytes that would take as long."""

    batches: int
    rows: int
    terms: int
    columns: int

    def _computing(self, bits: int, tiled: bool = True) -> float:
        tiled = tiled and min(self.rows, self.columns) > 12
        return prod(self) * (word_bits(bits) / 64) ** 3 * (0.04 if tiled else 0.15)

    def widening(self, held: int, bits: int, secret_rows: bool, secret_columns: bool) -> float:
        lines = self.rows * secret_rows + self.columns * secret_columns
        return self.batches * self.terms * lines * max(0, bits - held) / 2 + self._computing(bits)

    def spot_checking(self, bits: int) -> float:
        return self.batches * (2 * self.terms + self.columns) * bits * 3 / 4 + self._computing(bits)

    def climbing(self, ladder: Ladder, held: int, bits: int) -> float:
        sums = self.batches * self.rows * self.columns * -(-self.terms // ladder.block)
        shifting = self.batches * self.terms * (self.rows + self.columns) * (word_bits(held) / 64) ** 2 / 2
        return len(ladder.shifts) * (sums * (bits - held / 4) / 2 + shifting + self._computing(held, tiled=False))


def _cheaper_ladder(sizes: _Sizes, a: Fixed, b: Fixed, bits: int, budget: float) -> Ladder | None:
    held = min(a.share.bits, b.share.bits)
    if held >= bits or sizes.climbing(Ladder(sizes.terms, (0, 1)), held, bits) >= budget:
        return None
    # Blocks of equal length are as short as their number allows, and shorter ones may need fewer rungs.
    blocks = sorted({-(-sizes.terms // -(-sizes.terms // block)) for block in _BLOCKS})
    ladders = [ladder for block in blocks if (ladder := ladder_for(held, a.top, b.top, block))]
    best = min(ladders, key=lambda ladder: sizes.climbing(ladder, held, bits), default=None)
    return best if best and sizes.climbing(best, held, bits) < budget else None


async def _climb(p: Party, a: Shared, b: Shared, sizes: _Sizes, ladder: Ladder, bits: int) -> Words:
    """The views of twice the product."""
    held = min(a.bits, b.bits)
    rows = a.narrow(held).reshape(sizes[:3])
    columns = b.narrow(held).reshape((sizes.batches, *sizes[2:])).map(lambda array: array.swapaxes(1, 2))
    return (await doubled_inner_products(p, rows, columns, ladder, bits)).view()


async def _prepared(p: Party, x: Operand, kind: Kind, summed_axes: range) -> tuple[Fixed, Words | None]:
    """An operand as a share, and if it is public its encoded values."""
    if isinstance(x, Fixed):
        return await settle(p, x), None
    weights = weights_of(x, kind, summed_axes)
    return weights.as_share(p), weights.words


async def _local_product(p: Party, a: Fixed, b: Fixed, known: Known, bits: int, product: Bilinear) -> Summand:
    """Summands of twice the product of two secrets, or else views of the product."""
    if any(words is not None for words in known):
        left, right = [
            (await in_ring(p, z, bits)).share.view() if words is None else resize_signed(words, bits)
            for z, words in zip((a, b), known, strict=True)
        ]
        return Summand(product(left, right), bits, three=False)
    widened = await p.together(*[in_ring(p, z, bits) for z in (a, b)[: 1 if a is b else 2]])
    return doubled_product(p, widened[0].share, widened[-1].share, product)


async def _truncated(p: Party, z: Summand, shift: int) -> Shared:
    return await reshare(p, z, shift) if z.three else from_view(p, z.part, z.bits, shift)


@elementwise
async def _truncated_in_place(p: Party, z: Summand, shift: int) -> Shared:
    return await widen(p, await _truncated(p, z, shift), z.bits)


async def contract(p: Party, x: Operand, y: Operand, kind: Kind, batched: int, summed: int) -> Fixed:
    """`ring.matmul.contract` on numbers."""
    product, split = partial(matmul.contract, batched=batched, summed=summed), len(x.shape) - summed
    groups = x.shape[:batched], x.shape[batched:split], x.shape[split:], y.shape[batched + summed :]
    sizes = _Sizes(*map(prod, groups))
    if kind is INT:
        return await integer_product(p, x, y, product, sizes.terms)

    (a, a_words), (b, b_words) = await p.together(
        _prepared(p, x, kind, range(split, split + summed)), _prepared(p, y, kind, range(batched, batched + summed))
    )
    b, known = a if x is y else b, (a_words, b_words)
    precision, doubled = product_precision(a, b), isinstance(x, Fixed) and isinstance(y, Fixed)
    scale, top = a.scale + b.scale + doubled, a.top * b.top * sizes.terms << doubled
    shift = scale - precision if scale > precision + 1 else 0
    bits = working_ring(top, shift, kind.ring, a, b)

    widening = sizes.widening(min(a.share.bits, b.share.bits), bits, isinstance(x, Fixed), isinstance(y, Fixed))
    large = prod(sizes) > _SMALL_CONTRACTION
    checkable = (
        max(ring_for(top) + 1, shift + 4) > kind.ring == a.share.bits == b.share.bits
        and kind is not WIDE
        and shift > 0
        and scale + kind.promised + 3 <= kind.ring
    )
    checking = sizes.spot_checking(kind.ring) if large and checkable else inf

    if large and (ladder := _cheaper_ladder(sizes, a, b, bits, min(widening, checking))):
        # The ladder doubles a product with a public operand too.
        extra, shape = int(not doubled), groups[0] + groups[1] + groups[3]
        view = await _climb(p, a.share, b.share, sizes, ladder, bits + extra)
        share = from_view(p, view.reshape(shape), bits + extra, shift + extra)
    elif checking < widening:
        share = await _truncated_in_place(p, await _local_product(p, a, b, known, kind.ring, product), shift)
        result = Fixed(share, kind, scale - shift, 3 << (kind.ring - shift - 2), precision)
        p.scheduler.start(check_contraction(p, a, b, result, batched, summed))
        return result
    else:
        share = await _truncated(p, await _local_product(p, a, b, known, bits, product), shift)
    result = truncated(Fixed(share, kind, scale, top, precision), share, shift)
    return await (rest if kind is WIDE else finish)(p, result)
