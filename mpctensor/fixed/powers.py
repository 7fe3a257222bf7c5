"""Functions of a positive number's mantissa and exponent: log, roots and the reciprocal."""

from collections.abc import Callable
from functools import cache
from math import isqrt

from mpctensor.fixed import curves
from mpctensor.fixed.number import Fixed, coarsen, confine, finish, in_ring, plain, rest, ring_for
from mpctensor.fixed.products import raw_product
from mpctensor.graph.kinds import Kind
from mpctensor.protocol.arithmetic import doubled_product, reshare, to_view, weigh
from mpctensor.protocol.comparison import leading_position
from mpctensor.protocol.lookup import look_up
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, elementwise
from mpctensor.ring.arithmetic import resize
from mpctensor.ring.exponential import LN2
from mpctensor.ring.table import Table

# A position must index a table of 256 rows.
_MAX_BITS = 254
# Each function of `2**e` is the square root of 2 to this multiple of `e`.
_HALF_POWERS = {"sqrt": 1, "rsqrt": -1, "reciprocal": -2}


def _exponent_entry(name: str, exponent: int, scale: int) -> int:
    """The function of `2**exponent`, rounded at `scale`."""
    if name == "log":
        return round(exponent * LN2 * 2**scale)
    halves = _HALF_POWERS[name] * exponent + 2 * scale
    return (isqrt(4 << halves) + 1) // 2 if halves >= 0 else int(halves == -1)


@cache
def _exponent_table(name: str, bits: int, input_scale: int, scale: int) -> tuple[Table, int]:
    """For each leading position, the factor that normalises the input and the function of the power of two."""
    spare = [0] * (max(32, 1 << bits.bit_length()) - bits - 1)
    entries = [_exponent_entry(name, position - input_scale, scale) for position in range(bits)]
    factors = [1 << (bits - 1 - position) for position in range(bits)]
    return Table([[0, *factors, *spare], [0, *entries, *spare]]), max(map(abs, entries))


async def _decompose(
    p: Party, x: Fixed, name: str, accuracy: int, scale: int, ring_of: Callable[[int, int], int]
) -> tuple[Fixed, Fixed]:
    """The function of the mantissa of flat `x`, and of its power of two at `scale`.

    `ring_of` maps their two bounds to the ring that the caller wants the second in. For a negative `x`
    both are arbitrary but within their bounds, and for zero the second is zero.
    """
    bits = x.signed_bits
    curve = curves.named(name, accuracy)
    table, top = _exponent_table(name, bits, x.scale, scale)
    # The product with the factor is doubled, and `split_view` reads two bits above the mantissa's point.
    point = max(bits, curve.step_bits + curve.offset_bits)
    rings = point + 2, ring_of(curve.top, top)
    position, x = await p.together(leading_position(p, x.share, bits), in_ring(p, x, rings[0]))
    columns, sign = look_up(p, position, table, max(rings), by_xor=True)

    async def unsigned(column: int) -> Shared:
        ring = rings[column]
        return await reshare(p, await weigh(p, [resize(columns[column], ring)], [resize(sign, ring)], ring))

    factor, power = await p.together(unsigned(0), unsigned(1))
    mantissa = await to_view(p, doubled_product(p, x.share, factor * (1 << point - bits)))
    return await curves.evaluate(p, curve, mantissa, point, x.kind), plain(power, x.kind, scale, top)


async def _bounded(p: Party, x: Fixed) -> Fixed:
    x = await confine(p, x, slack=32)
    return await coarsen(p, x, x.scale - max(0, x.signed_bits - _MAX_BITS))


@elementwise
async def logarithm(p: Party, x: Fixed) -> Fixed:
    kind = x.kind
    scale = kind.accuracy + 4
    mantissa, power = await _decompose(
        p, await _bounded(p, x), "log", kind.accuracy, scale, lambda a, b: ring_for(a + b) + 1
    )
    share = (await in_ring(p, mantissa, power.share.bits)).share + power.share
    return await rest(p, plain(share, kind, scale, mantissa.top + power.top))


async def _product_form(p: Party, x: Fixed, name: str, accuracy: int, power_scale: int, scale: int) -> Fixed:
    mantissa, power = await _decompose(p, x, name, accuracy, power_scale, lambda a, b: ring_for(2 * a * b) + 1)
    return await raw_product(p, mantissa, power, scale)


@elementwise
async def root(p: Party, x: Fixed, name: str, accuracy: int) -> Fixed:
    """`sqrt` or `rsqrt`. The square root of a value that is owed extra bits is owed half of them.

    An inverse root holds more bits than it is owed, for the product that it usually goes into.
    """
    kind = x.kind
    precision = kind.fraction + (x.precision - kind.fraction) // 2 * (name == "sqrt")
    scale = precision + kind.inverse_bits // 2 * (name == "rsqrt")
    result = await _product_form(p, await _bounded(p, x), name, accuracy, scale + 1, scale)
    return await finish(p, Fixed(result.share, kind, result.scale, result.top, precision))


@elementwise
async def reciprocal(p: Party, x: Fixed, kind: Kind) -> Fixed:
    """`1 / x` for positive `x`, to the relative accuracy of `kind` however small it is. It is not at rest."""
    x = await _bounded(p, x)
    power_scale = x.signed_bits - 1 - x.scale
    return await _product_form(p, x, "reciprocal", kind.accuracy, power_scale, power_scale + kind.accuracy + 4)
