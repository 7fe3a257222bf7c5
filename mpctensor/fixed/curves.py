"""Smooth functions on a bounded range: a table of polynomials, read at a secret index."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from numpy.polynomial import polynomial

from mpctensor.fixed.number import Fixed, plain, ring_for
from mpctensor.graph.kinds import Kind
from mpctensor.protocol.arithmetic import reshare, weigh
from mpctensor.protocol.lookup import look_up
from mpctensor.protocol.party import Party
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.table import Table
from mpctensor.ring.words import U64, Words

Function = Callable[[Words], Words]
_GUARD_BITS = 5


@dataclass(frozen=True)
class Curve:
    """Row `i` holds a polynomial in `d` for `function((i + d) / 2**step_bits)`, with `|d| < 1`."""

    table: Table
    step_bits: int
    offset_bits: int
    scale: int
    top: int


def fit(function: Function, low: float, step_bits: int, rows: int, accuracy: int, scale: int) -> Curve:
    """Interpolate at Chebyshev nodes from `low` on, with the lowest degree that reaches the accuracy."""
    indices = round(low * 2**step_bits) + np.arange(rows)

    def sample(offsets: Words) -> Words:
        return function((indices + offsets[:, None]) / 2**step_bits)

    probes = np.linspace(-1, 1, 17)
    for degree in range(1, 12):
        nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        coefficients = np.linalg.solve(polynomial.polyvander(nodes, degree), sample(nodes))
        if np.abs(polynomial.polyvander(probes, degree) @ coefficients - sample(probes)).max() < 2.0**-accuracy:
            break
    else:
        raise ValueError("no polynomial of a low degree fits the function")
    columns = np.roll(coefficients, indices[0], axis=1) * 2.0 ** (scale + _GUARD_BITS)
    offset_bits = accuracy + 2 + ceil(log2(np.abs(coefficients[1]).max()))
    top = int(np.abs(coefficients).sum(0).max() * 2.0**scale * 1.001) + 2
    return Curve(Table([[round(c) for c in column] for column in columns]), step_bits, offset_bits, scale, top)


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
    shift = _GUARD_BITS + degree * curve.offset_bits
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
