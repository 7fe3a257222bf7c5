"""What a party holds in memory for one connection."""

from collections.abc import Iterable
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

from mpctensor.graph.primitives import Type
from mpctensor.ring.words import Words
from party.limits import share_bytes
from party.policy import Lineage


@dataclass(repr=False)
class Secret:
    value: Any
    type: Type
    evidence: bytes
    lineage: Lineage
    identity: bytes = b""
    """Drawn by the three parties together when they keep it. A handle is only the client's word for it."""


@dataclass(repr=False)
class Constant:
    value: Words
    type: Type
    identity: bytes
    """A digest of the values."""
    peak: float


K = TypeVar("K", Secret, Constant)


class Session:
    def __init__(self, certificate: bytes) -> None:
        self.certificate, self.busy = certificate, Lock()
        self.held_bytes = 0
        self._tensors: dict[int, Secret | Constant] = {}
        self._lock, self._ended = Lock(), False

    def get(self, sort: type[K], handle: int, type: Type) -> K:
        kept = self._tensors.get(handle)
        if not isinstance(kept, sort) or kept.type != type:
            raise ValueError("it does not hold one of the job's tensors; a restart loses those that are not stored")
        return kept

    def keep(self, handle: int, kept: Secret | Constant) -> None:
        self.release([handle])
        with self._lock:
            if not self._ended:
                self._tensors[handle] = kept
                self.held_bytes += share_bytes(kept.type)

    def release(self, handles: Iterable[int]) -> None:
        with self._lock:
            for handle in handles:
                if (kept := self._tensors.pop(handle, None)) is not None:
                    self.held_bytes -= share_bytes(kept.type)

    def end(self) -> None:
        with self._lock:
            self._tensors, self._ended, self.held_bytes = {}, True, 0
