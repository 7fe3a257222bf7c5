"""The evidence of a value's range checks: a digest that is the same at P1 and P2 unless a check failed.

Where it differs, it does so in a way that either of them could guess. So it never leaves a party as it is.
"""

from collections.abc import Sequence

import numpy as np

from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import next_round
from mpctensor.protocol.shares import Bits
from mpctensor.ring.words import Words

EVIDENCE_BYTES = 32
# So close to a power of two that random bytes reduce to a uniform element.
_PRIME = 2**255 - 19
_BYTE = np.dtype(np.uint8)


def _rows(digests: Sequence[bytes]) -> Words:
    return np.frombuffer(b"".join(digests), _BYTE).reshape(-1, EVIDENCE_BYTES)


def _elements(rows: Words) -> Words:
    return np.array([int.from_bytes(row.tobytes(), "little") for row in rows], object)


def _encoded(elements: Words) -> list[bytes]:
    return [(element % _PRIME).to_bytes(EVIDENCE_BYTES, "little") for element in elements]


async def blinded(p: Party, digests: Sequence[bytes]) -> list[bytes]:
    """Digests that are still equal where they were, and elsewhere differ by a uniform amount. One round.

    P1 and P2 get summands of `w * (e1 - e2)` in a prime field, for a random `w` that only P0 knows.
    """
    rows = _rows(digests)

    def draw(peer: int) -> Words:
        return _elements(p.pad(peer, rows.shape, _BYTE))

    if p.role == 0:
        pad, weight = draw(1) + draw(2), draw(1) + draw(2)
        p.send(2, _rows(_encoded(weight * pad - draw(1))))
        await next_round()
        return list(digests)
    sign, pad, weight = 1 if p.role == 1 else -1, draw(0), draw(0)
    weighted_pad = draw(0) if p.role == 1 else _elements(p.receive(0, rows))
    own = sign * _elements(rows) + pad
    padded_difference = own + _elements(await p.swap(_rows(_encoded(own))))
    return _encoded(sign * (weight * padded_difference - weighted_pad))


async def replicated(p: Party, summand: Words) -> Bits:
    """A share with fresh pads of the XOR of P1's and P2's bytes. One round."""
    if p.role == 0:
        pad = p.pad(1, summand.shape, _BYTE)
        view = pad ^ p.pad(2, summand.shape, _BYTE)
        await next_round()
        return Bits(np.asarray(view), pad)
    pad = p.pad(0, summand.shape, _BYTE)
    own = np.asarray(summand ^ pad)
    return Bits(np.asarray(own ^ await p.swap(own)), pad)


async def for_storage(p: Party, digests: Sequence[bytes]) -> Bits:
    """A share of each difference, a row each, so that a lost disk does not lose the fact that a check failed."""
    return await replicated(p, _rows([digest.ljust(EVIDENCE_BYTES, b"\0") for digest in digests]))
