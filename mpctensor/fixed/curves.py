"""Smooth functions on a bounded range: a table of polynomials, read at a secret index."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from mpctensor.fixed.number import Fixed, plain, ring_for
from mpctensor.graph.kinds import Kind
from mpctensor.protocol.arithmetic import reshare, weigh
from mpctensor.protocol.lookup import look_up
from mpctensor.protocol.party import Party
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.table import Table
from mpctensor.ring.words import U64, Words

FILE = Path(__file__).with_suffix(".npz")
GUARD_BITS = 5


@dataclass(frozen=True)
class Curve:
    """Row `i` holds a polynomial in `d` for `function((i + d) / 2**step_bits)`, with `|d| < 1`."""

    table: Table
    step_bits: int
    offset_bits: int
    scale: int
    top: int


@cache
def named(name: str, accuracy: int) -> Curve:
    """`accuracy` is that of a kind. `fitting.py` writes the tables."""
    with np.load(FILE) as curves:
        return Curve(Table(curves[f"{name}.{accuracy}"].tolist()), *curves[f"{name}.{accuracy}.numbers"].tolist())


def split_view(view: Words, scale: int, step_bits: int, offset_bits: int) -> tuple[Words, Words]:
    """A view's index into a table with steps of `2**-step_bits`, and the `offset_bits` bits below that.

    Each party cuts its own view, so no carry is needed: the offsets just differ by up to a step either way.
    """
    view = ring.times(view, 1 << max(0, step_bits + offset_bits - scale))
    point = max(scale - step_bits, offset_bits)
    offset = ring.bit_field(view, point - offset_bits, offset_bits, out=U64)
    return ring.bit_field(view, point, 8, out=U64), offset


async def evaluate(p: Party, curve: Curve, view: Words, scale: int, kind: Kind) -> Fixed:
    """The curve at the value whose flat views these are, in the smallest ring that holds it. Two rounds.

    The offset is `m - r`. P1 and P2 rewrite their summands of the polynomial as one in `-r`, which is
    linear for them, and P0 knows the powers of `-r`.
    """
    degree = curve.table.columns - 1
    shift = GUARD_BITS + degree * curve.offset_bits
    bits = -(-(shift + ring_for(curve.top) + 1) // 8) * 8
    index, offset = split_view(view, scale, curve.step_bits, curve.offset_bits)
    offset = ring.resize(offset, bits)
    coefficients, sign = look_up(p, index, curve.table, bits)
    powers = [sign] * (degree + 1)
    if p.role:
        coefficients = [ring.times(c, 1 << (degree - e) * curve.offset_bits) for e, c in enumerate(coefficients)]
        for low in range(degree):
            for e in range(degree - 1, low - 1, -1):
                coefficients[e] = ring.add_product(coefficients[e], coefficients[e + 1], offset)
    else:
        offset = ring.times(offset, -1)
        for e in range(degree):
            powers[e + 1] = ring.multiply(powers[e], offset)
    return plain(await reshare(p, await weigh(p, coefficients, powers, bits), shift), kind, curve.scale, curve.top)
