"""How values enter and leave the parties: the client's side and the parties' side of each step."""

import hmac
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from mpctensor.fixed.number import FULL_INTEGER, Fixed, plain, ring_for, with_room
from mpctensor.graph.kinds import BOOL, INT, Kind
from mpctensor.graph.primitives import Type
from mpctensor.protocol.comparison import expect_small
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Bits, Shared
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.encoding import decode, encode, pack, unpack, wire_size
from mpctensor.ring.prg import KEY_BYTES, Stream
from mpctensor.ring.words import U64, Words, word_dtype

_PIECE = 1 << 16
_BYTE = np.dtype(np.uint8)
Read = Callable[[int], Words]


def _piece_sizes(count: int) -> Iterator[tuple[slice, int]]:
    for start in range(0, count, _PIECE):
        yield slice(start, start + _PIECE), min(_PIECE, count - start)


def masked_input(values: Words, kind: Kind, a: Stream, b: Stream) -> Iterator[Words]:
    """The client's `m = x + a + b`, in pieces."""
    values = values.ravel()
    for span, count in _piece_sizes(values.size):
        if kind is BOOL:
            yield values[span].view(np.uint8) ^ a.draw(count, _BYTE) ^ b.draw(count, _BYTE)
        else:
            dtype = word_dtype(kind.ring)
            masks = ring.add(a.draw(count, dtype), b.draw(count, dtype))
            yield ring.add(encode(values[span], kind.fraction, kind.ring), masks).view(np.uint8)


def spread_seeds(p: Party, from_client: Read) -> list[Stream]:
    """The streams of the input masks that this party holds.

    The client sends both seeds to P0 and each `m` to P1, and they pass them on. So it cannot give the
    parties shares that disagree.
    """
    if p.role:
        return [Stream(p.receive(0, np.empty(KEY_BYTES, _BYTE)).tobytes())]
    seeds = [from_client(KEY_BYTES) for _ in range(2)]
    for peer, seed in enumerate(seeds, 1):
        p.send(peer, seed)
    return [Stream(seed.tobytes()) for seed in seeds]


def accept_input(p: Party, type: Type, masks: list[Stream], from_client: Read) -> Fixed | Bits:
    kind = type.kind
    dtype = _BYTE if kind is BOOL else word_dtype(kind.ring)
    first, pads = np.empty(prod(type.shape), dtype), np.empty(prod(type.shape), dtype)
    for span, count in _piece_sizes(first.size):
        pad = masks[0].draw(count, dtype)
        if p.role == 0:
            b = masks[1].draw(count, dtype)
            view = pad ^ b if kind is BOOL else ring.add(pad, b)
        elif p.role == 1:
            view = from_client(count * dtype.itemsize).view(dtype)
            p.send(2, view)
        else:
            view = p.receive(1, pad)
        first[span], pads[span] = (view & 1, pad & 1) if kind is BOOL else Shared.from_view(view, pad, 64).arrays
    if kind is BOOL:
        return Bits(first, pads).reshape(type.shape)
    top = 1 << (kind.limit + kind.fraction)
    return plain(Shared(first, pads, kind.ring).reshape(type.shape), kind, kind.fraction, top)


async def distrusted(p: Party, x: Fixed | Bits) -> Fixed | Bits:
    """`x` with its bound checked. A client could break it with crafted shares, to learn more of another's data."""
    if isinstance(x, Bits) or not x.size or (x.kind is INT and x.top >> 58):
        return x.holding(x.share, top=FULL_INTEGER) if isinstance(x, Fixed) and x.kind is INT else x
    size = max(x.top - 1, 0).bit_length()
    x = await with_room(p, x, ring_for(3 << size))
    await expect_small(p, x.share, size)
    return x.holding(x.share, top=3 << size)


class Format(NamedTuple):
    """How an output is encoded. P1's and P2's tags are equal unless a range check behind it failed."""

    bits: int
    scale: int
    tag: bytes


def output_part(p: Party, x: Fixed | Bits, evidence: bytes) -> tuple[Format, Iterator[Words]]:
    """P1's or P2's summand of an output, for the client alone.

    Both pad theirs with a stream keyed by the evidence of the range checks. If a check failed, the
    pads do not cancel, and the client gets noise rather than a wrapped value.
    """
    secret = hmac.digest(p.streams[3 - p.role].key(), evidence, "sha256")
    stream, tag = Stream(secret[:KEY_BYTES]), secret[KEY_BYTES:]
    if isinstance(x, Bits):
        packed = np.packbits(x.summand(p))
        return Format(1, 0, tag), iter([packed ^ stream.draw(packed.size, _BYTE)])
    share = x.share.map(np.ravel)
    bits = 64 if x.kind is INT else min(share.bits, 8 * wire_size(x.signed_bits + 1))

    def pieces() -> Iterator[Words]:
        for span, count in _piece_sizes(share.size):
            part = share[span].narrow(bits)
            padded = ring.add(part.pad, stream.draw(count, part.pad.dtype))
            summand = ring.add(part.term, padded) if p.role == 1 else padded
            # The spare bits of the last byte are left over from earlier steps, and are no part of the result.
            yield pack(ring.bit_field(summand, 0, bits) if bits % 8 else summand, bits)

    return Format(bits, x.scale, tag), pieces()


def rebuild_output(type: Type, format: Format, first: Read, second: Read) -> Words:
    count, bits = prod(type.shape), format.bits
    if type.kind is BOOL:
        size = wire_size(count)
        return (
            np.unpackbits(np.asarray(first(size) ^ second(size), np.uint8), count=count)
            .astype(bool)
            .reshape(type.shape)
        )
    out = np.empty(count, type.kind.dtype)
    for span, size in _piece_sizes(count):
        words = ring.subtract(*[unpack(read(size * wire_size(bits)), bits) for read in (first, second)])
        with np.errstate(over="ignore"):
            out[span] = words.view(U64).view(np.int64) if type.kind is INT else decode(words, format.scale, bits)
    return out.reshape(type.shape)
