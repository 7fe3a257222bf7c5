"""Functions that are read from a table directly: exp, the saturating curves, and the periodic ones."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import ceil, floor

from mpctensor.fixed import curves
from mpctensor.fixed.comparisons import is_negative
from mpctensor.fixed.number import Fixed, in_ring, plain, refine, rest, ring_for, with_room
from mpctensor.graph.kinds import FLOAT32, Kind
from mpctensor.protocol.arithmetic import reshare, weigh
from mpctensor.protocol.boolean import bit_summand, expect_false, select, select_summand
from mpctensor.protocol.lookup import look_up
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, Summand, concatenate, elementwise
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.exponential import LN2, exp, exp_of_fractions
from mpctensor.ring.table import Table

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459230781640628620899862803482534")
_QUARTER = Fraction(1, 4)


async def _indexable(p: Party, x: Fixed, step_bits: int, offset_bits: int) -> Fixed:
    """`x` with enough bits on both sides of the point for `curves.split_view`."""
    scale = max(x.scale, step_bits + offset_bits)
    needed = max(ring_for((x.top << scale - x.scale) + (256 << scale)), scale + 10)
    x = await with_room(p, x, needed)
    return await refine(p, x, scale, x.share.bits)


async def _below_each(p: Party, x: Fixed, thresholds: list[Fraction]) -> list[Bits]:
    """Whether flat `x` is below each threshold. It may say no up to a quarter below, which spares the low bits."""
    raw = [int(threshold * 2**x.scale) for threshold in thresholds]
    shifted = concatenate([x.share.plus(p, -threshold) for threshold in raw])
    below = await is_negative(p, x.holding(shifted, top=x.top + max(map(abs, raw))), ignored=x.scale - 2)
    return [below[i * x.size : (i + 1) * x.size] for i in range(len(raw))]


@dataclass(frozen=True)
class _Saturating:
    left: int
    right: int | None
    """The value far to the right, or None if that is `x` itself."""
    reach: tuple[int, int]
    """Where the tails begin, as a power of two, for float32 and for finer kinds."""


SATURATING = {
    "sigmoid": _Saturating(0, 1, (4, 5)),
    "tanh": _Saturating(-1, 1, (3, 4)),
    "erf": _Saturating(-1, 1, (2, 3)),
    "gelu": _Saturating(0, None, (3, 3)),
    "gelu_tanh": _Saturating(0, None, (3, 3)),
    "softplus": _Saturating(0, None, (4, 5)),
}


def reach_of(name: str, kind: Kind) -> int:
    return SATURATING[name].reach[kind is not FLOAT32]


@elementwise
async def saturating(p: Party, x: Fixed, name: str) -> Fixed:
    """A curve in the middle, and its tails outside."""
    shape, kind = SATURATING[name], x.kind
    curve, edge = curves.named(name, kind.accuracy), 2 ** reach_of(name, kind) - Fraction(1, 2)
    wide = await _indexable(p, x, curve.step_bits, curve.offset_bits)
    middle, (left, not_right) = await p.together(
        curves.evaluate(p, curve, wide.share.view(), wide.scale, kind), _below_each(p, wide, [-edge, edge])
    )
    inside, right = left ^ not_right, not_right.inverted(p)
    if shape.right is None:
        scale = max(x.scale, middle.scale)
        top = max(x.top << scale - x.scale, middle.top << scale - middle.scale)
        bits = max(kind.ring, ring_for(top))
        x, middle = await p.together(refine(p, x, scale, bits), refine(p, middle, scale, bits))
        tail, floor_value = select_summand(p, right, x.share).part, 0
    else:
        scale, top, bits, floor_value = middle.scale, middle.top, middle.share.bits, shape.left << middle.scale
        tail = ring.times(bit_summand(p, right, bits).part, (shape.right - shape.left) << scale)
    part = ring.add(select_summand(p, inside, middle.share.plus(p, -floor_value)).part, tail)
    share = await reshare(p, Summand(part, bits, three=False))
    return await rest(p, plain(share.plus(p, floor_value), kind, scale, top))


@elementwise
async def arctan(p: Party, x: Fixed) -> Fixed:
    """For `|x| < 1.9`."""
    curve = curves.named("arctan", x.kind.accuracy)
    x = await _indexable(p, x, curve.step_bits, curve.offset_bits)
    return await rest(p, await curves.evaluate(p, curve, x.share.view(), x.scale, x.kind))


@elementwise
async def periodic(p: Party, x: Fixed, name: str) -> Fixed:
    """Sine or cosine. In turns the whole part does not matter, so the ring may wrap it away."""
    curve = curves.named(name, x.kind.accuracy)
    scale = max(x.top.bit_length(), x.scale) + x.kind.accuracy + 6
    turns = (await in_ring(p, x, scale)).share * round(2 ** (scale - x.scale) / (2 * _PI))
    return await rest(p, await curves.evaluate(p, curve, turns.view(), scale, x.kind))


def _exp_table(low: int, high: int, scale: int) -> Table:
    rows = max(32, 1 << (high - low).bit_length())
    entries = {i % rows: round(exp(i) * 2**scale) for i in range(low, high + 1)}
    return Table([[entries.get(row, 0) for row in range(rows)]])


@cache
def _exp_range(scale: int, limit: int | None) -> tuple[Fraction, Fraction, Table, int]:
    """Where the result rounds to zero and where it passes `2**limit`, the table between those, and its bound."""
    low, high = -(scale + 1) * LN2, Fraction(0) if limit is None else limit * LN2 + _QUARTER
    # A thousandth covers the error of the two factors.
    top = int(exp(high) * Fraction(1001, 1000) * 2**scale) + 2
    return low, high, _exp_table(floor(low - _QUARTER), ceil(high), scale + 3), top


@elementwise
async def exponential(p: Party, x: Fixed, extra_bits: int, at_most_zero: bool) -> Fixed:
    """`exp(m - r) = exp(i) exp(m's offset) exp(-r's offset)`: a table row, and one factor known to each side."""
    kind, scale = x.kind, x.kind.fraction + extra_bits
    factor_scale = kind.accuracy + (3 if at_most_zero else 6)
    low, high, table, top = _exp_range(scale, None if at_most_zero else kind.limit)
    shift = 3 + 2 * factor_scale
    x = await _indexable(p, x, 0, factor_scale)

    async def in_range() -> Fixed:
        bits = shift + ring_for(top)
        index, offset = curves.split_view(x.share.view(), x.scale, 0, factor_scale)
        (row,), sign = look_up(p, index, table, bits)
        factor = exp_of_fractions(offset, factor_scale, 1 if p.role else -1, bits)
        scaled = ring.multiply(row if p.role else sign, factor)
        return plain(await reshare(p, await weigh(p, [scaled], [scaled], bits), shift), kind, scale, top)

    result, below = await p.together(in_range(), _below_each(p, x, [low] if at_most_zero else [low, high]))
    if not at_most_zero:
        expect_false(p, below[1].inverted(p))
    return await rest(p, result.holding(await select(p, below[0].inverted(p), result.share)))
