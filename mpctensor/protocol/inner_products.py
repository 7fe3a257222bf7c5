"""Long sums of products in a larger ring, with no message for each term.

Shifting the parts of a share right by `s` bits is local, and gives a coarse copy of the value in a ring that
is `s` bits smaller. The products of such copies are known modulo `2**(bits + s)`, but only roughly. So take
a ladder of shifts, from none up to one whose sum cannot wrap. The sums on neighbouring rungs differ by so
little that their difference cannot wrap either, and those differences, widened, add up to the exact sum.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared, Summand
from mpctensor.protocol.widening import widen
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.coarse import coarse_sums
from mpctensor.ring.words import Words, constant


@dataclass(frozen=True)
class Ladder:
    block: int
    """Terms that are added up before widening. Longer blocks send less, and need more rungs."""
    shifts: tuple[int, ...]


def ladder_for(bits: int, x_top: int, y_top: int, block: int) -> Ladder | None:
    """The fewest rungs for operands with these bounds, or None if their ring needs no step or has no room for one."""

    def fits(x: int, y: int, shift: int) -> bool:
        return 2 * block * x * y < 1 << (bits - 2 + shift)

    # A coarse copy errs by less than two of its units, and so does one rung against the one below.
    shifts = [0]
    while not fits(x_top + (error := 2 << shifts[-1]), y_top + error, shifts[-1]):
        shift = shifts[-1]
        while fits(error := 4 << shift, x_top + y_top + 2 * error, shifts[-1]):
            shift += 1
        if shift == shifts[-1]:
            return None
        shifts.append(shift)
    return Ladder(block, tuple(shifts)) if len(shifts) > 1 else None


async def doubled_inner_products(p: Party, x: Shared, y: Shared, ladder: Ladder, bits: int) -> Shared:
    """Twice the inner product of each row of `x[batch]` with each of `y[batch]`, in the ring of `bits` bits.

    Two rounds. Each block of each result costs a `reshare` and a `widen` on each rung.
    """
    # The terms of the copies, whose products are summands as in `doubled_product`.
    shifts = ladder.shifts
    sums = ring.times(coarse_sums(x.arrays, y.arrays, 2 if p.role else 1, shifts, ladder.block), 1 if p.role else -2)

    def powers(exponents: Iterable[int], of: int) -> Words:
        return np.stack([constant(1 << exponent, of) for exponent in exponents])[:, None, None]

    # Each rung's sum less the next one's, shifted to fill the ring.
    steps = ring.multiply(sums, powers(shifts, x.bits))
    following = ring.multiply(sums[:, :, 1:], powers([2 * high - low for low, high in pairwise(shifts)], x.bits))
    steps[:, :, :-1] = ring.subtract(steps[:, :, :-1], following)
    wide = await widen(p, await reshare(p, Summand(steps, x.bits, three=True)), bits)
    return wide.map(lambda array: ring.total(ring.multiply(ring.total(array, 1), powers(shifts, bits)), 1))
