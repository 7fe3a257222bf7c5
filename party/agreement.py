"""What the three parties settle among themselves: that they run the same job, its keys, and the version of a write."""

import os
import time
from collections.abc import Iterable

import numpy as np

from mpctensor.protocol.party import Party
from mpctensor.ring.prg import KEY_BYTES
from mpctensor.transport.links import Links


def _trade(links: Links, messages: dict[int, bytes]) -> dict[int, bytes]:
    for peer in links.peers:
        links.send(peer, np.frombuffer(messages[peer], np.uint8))
    links.flush()
    return {peer: links.receive(peer, len(messages[peer])).tobytes() for peer in links.peers}


def agree_on_job(role: int, links: Links, digest: bytes, distant: bool) -> Party:
    """Confirm that all three accepted the same job, and make fresh keys for it."""
    keys = {peer: os.urandom(KEY_BYTES) for peer in range(3)}
    for peer, greeting in _trade(links, {peer: digest + keys[peer] + keys[role] for peer in links.peers}).items():
        if greeting[: len(digest)] != digest:
            raise ValueError(f"party{peer} was sent a different job, or has other cluster settings")
        for key, theirs in ((peer, greeting[-2 * KEY_BYTES : -KEY_BYTES]), (role, greeting[-KEY_BYTES:])):
            keys[key] = bytes(a ^ b for a, b in zip(keys[key], theirs, strict=True))
    return Party(role, links, keys, distant)


def agree_on_version(p: Party, links: Links, existing: Iterable[str]) -> str:
    """A version that is later than any that a party has."""
    later = max([time.time_ns(), *(int(version[:20]) + 1 for version in existing)]).to_bytes(8, "big")
    stamp = int.from_bytes(max(later, *_trade(links, dict.fromkeys(links.peers, later)).values()), "big")
    return f"{stamp:020d}-{p.common.key().hex()}"


def wait_for_peers(links: Links) -> None:
    _trade(links, dict.fromkeys(links.peers, b"!"))
