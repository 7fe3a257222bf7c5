"""What the three parties tell each other outside a protocol, beginning with that they were sent the same request."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np

from mpctensor.protocol.party import Party
from mpctensor.ring.prg import KEY_BYTES
from mpctensor.transport.links import Links


def _trade(links: Links, messages: dict[int, bytes]) -> dict[int, bytes]:
    for peer in links.peers:
        links.send(peer, np.frombuffer(len(messages[peer]).to_bytes(4, "little") + messages[peer], np.uint8))
    links.flush()
    sizes = {peer: int.from_bytes(links.receive(peer, 4).data, "little") for peer in links.peers}
    return {peer: links.receive(peer, size).tobytes() for peer, size in sizes.items()}


def announce(links: Links, message: bytes = b"") -> list[bytes]:
    """Each party's message, once all have sent theirs."""
    heard = _trade(links, dict.fromkeys(links.peers, message))
    return [heard.get(role, message) for role in range(3)]


def odd_one(values: Sequence[object]) -> int | None:
    """A party whose value differs from the others'."""
    if values[0] == values[1] == values[2]:
        return None
    return next((role for role in range(3) if values[role - 1] == values[role - 2]), 0)


def agree_on_request(role: int, links: Links, digest: bytes, distant: bool) -> tuple[Party, bytes]:
    """Confirm that all three mean the same, and make fresh keys. Also gives a name that no other request has."""
    keys = {peer: os.urandom(KEY_BYTES) for peer in range(3)}
    for peer, greeting in _trade(links, {peer: digest + keys[peer] + keys[role] for peer in links.peers}).items():
        if greeting[: len(digest)] != digest:
            raise ValueError(f"party{peer} was sent a different job, holds other tensors for it, or has other settings")
        for key, theirs in ((peer, greeting[-2 * KEY_BYTES : -KEY_BYTES]), (role, greeting[-KEY_BYTES:])):
            keys[key] = bytes(a ^ b for a, b in zip(keys[key], theirs, strict=True))
    return Party(role, links, keys, distant), hashlib.sha256(keys[role]).digest()
