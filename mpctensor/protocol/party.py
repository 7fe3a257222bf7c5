"""One party's side of one job: its role, its links and the random streams that it shares."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from mpctensor.protocol.scheduler import Scheduler, next_round
from mpctensor.ring.arithmetic import add, add_to, subtract
from mpctensor.ring.encoding import pack, unpack, wire_size
from mpctensor.ring.prg import Stream
from mpctensor.ring.words import Words, flat, word_dtype

Shape = tuple[int, ...]

# P0 runs ahead and rarely ends a round by waiting, so it sends on a timer to keep the others fed.
_FLUSH_SECONDS = 0.002


class Network(Protocol):
    """Ordered byte streams to and from the other two parties."""

    def send(self, peer: int, raw: Words) -> None: ...
    def receive(self, peer: int, size: int) -> Words: ...
    def flush(self) -> None: ...


class Party:
    def __init__(self, role: int, network: Network, keys: Mapping[int, bytes], distant: bool = False) -> None:
        """`keys` holds a fresh key for each peer, and under `role` one that all three know."""
        self.role = role
        self.distant = distant
        self.streams = {peer: Stream(key) for peer, key in keys.items()}
        self.common = self.streams[role]
        self.scheduler = Scheduler(self._flush_if_due, self._flush_if_due if role == 0 else network.flush)
        self.together = self.scheduler.together
        self._network = network
        self._flushed = 0.0

    def _flush_if_due(self) -> None:
        if self.role == 0 and perf_counter() - self._flushed > _FLUSH_SECONDS:
            self._network.flush()
            self._flushed = perf_counter()

    def run(self) -> None:
        self.scheduler.run()
        self._network.flush()

    def pad(self, peer: int, shape: Shape, dtype: np.dtype[Any]) -> Words:
        """Random words that only this party and `peer` know."""
        return self.streams[peer].draw(shape, dtype)

    def send(self, peer: int, words: Words, bits: int | None = None) -> None:
        """Send ring elements of `bits` bits, or whole words."""
        raw = flat(words).view(np.uint8) if bits is None else pack(words, bits)
        self.scheduler.account.sent += raw.size
        self._network.send(peer, raw)

    def receive(self, peer: int, like: Words, bits: int | None = None) -> Words:
        """What `peer` sent of an array `like` this one."""
        if bits is None:
            return self._network.receive(peer, like.nbytes).view(like.dtype).reshape(like.shape)
        return unpack(self._network.receive(peer, like.size * wire_size(bits)), bits).reshape(like.shape)

    async def swap(self, words: Words, bits: int | None = None) -> Words:
        """P1 and P2 trade arrays in one round. P0 only keeps step, and gets its own array back."""
        if self.role:
            self.send(3 - self.role, words, bits)
        await next_round()
        return self.receive(3 - self.role, words, bits) if self.role else words

    def split(self, words: Words, bits: int | None = None) -> Words:
        """Share P0's ring elements, or whole words, between P1 and P2. P0 gets P1's share back.

        P1's share is drawn, so only P2's is sent, and their `words` are only a pattern. It takes no round,
        as P0 is already ahead.
        """
        if self.role == 2:
            return self.receive(0, words, bits)
        drawn = self.pad(1 - self.role, words.shape, words.dtype if bits is None else word_dtype(bits))
        if self.role == 0:
            self.send(2, subtract(words, drawn), bits)
        return drawn

    def split_bits(self, words: Words, bits: int | None = None) -> Words:
        """`split` with XOR shares."""
        if self.role == 2:
            return self.receive(0, words, bits)
        drawn = self.pad(1 - self.role, words.shape, words.dtype)
        if self.role == 0:
            self.send(2, (words.view(np.uint8) ^ drawn.view(np.uint8)).view(words.dtype), bits)
        return drawn

    async def mask(self, words: Words, bits: int) -> tuple[Words, Words]:
        """P1 and P2 pad their summands and trade them. Gives the view of the sum, and a party's own pad.

        P0's view is the sum of both pads, and its own pad is P1's.
        """
        if self.role == 0:
            pad = self.pad(1, words.shape, words.dtype)
            view = add_to(self.pad(2, words.shape, words.dtype), pad)
            await next_round()
            return view, pad
        pad = self.pad(0, words.shape, words.dtype)
        padded = add(words, pad)
        return add_to(await self.swap(padded, bits), padded), pad

    def expect_same(self, words: Words) -> None:
        """Record a check that holds if P1 and P2 pass the same words. Neither learns whether it does."""
        self.scheduler.account.add_evidence(flat(words).view(np.uint8) if self.role else b"")
