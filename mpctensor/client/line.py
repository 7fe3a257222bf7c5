"""One call to each party, and working out which party is to blame when they fail."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from mpctensor.errors import PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import Cluster
from mpctensor.transport.diagnosis import blamed, error_of
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited, frames

# When a party reports a lost peer, the time for that peer's own, more telling, error to arrive.
_GRACE_SECONDS = 2
# How a party ends a busy line and an idle one when it loses a peer.
_SECONDARY = grpc.StatusCode.ABORTED, grpc.StatusCode.CANCELLED


class Line:
    """It carries requests until one fails."""

    def __init__(self, cluster: Cluster, channels: Sequence[Any], method: str, session: bytes) -> None:
        self._cluster = cluster
        self._queues: list[SimpleQueue[Iterable[Any] | None]] = [SimpleQueue() for _ in channels]
        self._failed: list[int] = []
        self._silent: int | None = None
        self._settled = threading.Event()
        self._calls = [
            channel.stream_stream(rpc.method(method))(_requests(queue))
            for channel, queue in zip(channels, self._queues, strict=True)
        ]
        self.readers = [Reader(call) for call in self._calls]
        opening = delimited(wire_pb2.Open(session=session, line=os.urandom(16)))
        for role, call in enumerate(self._calls):
            self.send(role, [opening])
            call.add_done_callback(lambda _, role=role: self._ended(role))

    @property
    def alive(self) -> bool:
        return self._silent is None and not any(call.done() for call in self._calls)

    def send(self, role: int, pieces: Iterable[Any]) -> None:
        """Queue byte buffers. They are produced as the party takes them, on gRPC's thread."""
        self._queues[role].put(pieces)

    def _close_soon(self, seconds: float) -> None:
        """On another thread, as gRPC's own must not wait for a call."""

        def close() -> None:
            self._settled.wait(seconds)
            self.close()

        threading.Thread(target=close, daemon=True).start()

    def _ended(self, role: int) -> None:
        if not self._settled.is_set():
            self._failed.append(role)
            secondary = self._calls[role].code() in _SECONDARY and len(self._failed) < 3
            self._close_soon(_GRACE_SECONDS * secondary)

    def lose(self, role: int) -> None:
        """A party has stopped answering pings."""
        if not self._settled.is_set():
            self._silent = role
            self._close_soon(0)

    def failure(self) -> Exception:
        """The cause of the line's failure: a party's own error, or else the one that the others lost."""
        self._settled.wait(2 * _GRACE_SECONDS)
        lost = {}
        for role in list(self._failed):
            call = self._calls[role]
            if call.code() not in _SECONDARY:
                return error_of(role, call, self._cluster)
            if call.code() == grpc.StatusCode.ABORTED:
                lost[role] = blamed(call)
        if self._silent is not None:
            return PartyError(self._silent, f"at {self._cluster.parties[self._silent].address} is down or frozen")
        witness = next((role for role, peer in lost.items() if peer not in lost), next(iter(lost), None))
        if witness is None and self._failed:
            return PartyError(
                self._failed[0], "has lost another party, or is down or frozen; `mpctensor status` says why"
            )
        if witness is None:
            return RuntimeError("the connection was closed during the job")
        return PartyError(
            lost[witness], f"is down or frozen, or party{witness} cannot reach it; `mpctensor status` says why"
        )

    def close(self) -> None:
        self._settled.set()
        for queue, call in zip(self._queues, self._calls, strict=True):
            call.cancel()
            queue.put(None)


def _requests(queue: "SimpleQueue[Iterable[Any] | None]") -> Iterator[bytes]:
    for pieces in iter(queue.get, None):
        yield from frames(pieces)
