"""The links between the parties for one client's line of jobs.

Each party pulls from the other two. What it sends waits in an outbox, which the peer's call drains on a
thread of its own, so parties that send before they receive cannot deadlock.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Lock, Semaphore

import grpc

from mpctensor.ring.words import Words
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials
from mpctensor.transport.streams import Reader, frames

# How far P0, which rarely waits for anyone, may run ahead.
_FRAMES_AHEAD = 48


class LostPeer(Exception):
    def __init__(self, peer: int) -> None:
        self.peer = peer


class Outbox:
    def __init__(self) -> None:
        self.closed = False
        self.room = Semaphore(_FRAMES_AHEAD)
        self.limited = False
        self.ends: set[str] = set()
        self._frames: SimpleQueue[bytes | None] = SimpleQueue()
        self.put = self._frames.put

    def drain(self) -> Iterator[bytes]:
        for frame in iter(self._frames.get, None):
            yield frame
            if self.limited:
                self.room.release()

    def close(self) -> None:
        self.closed = True
        self.put(None)
        self.room.release()


class Switchboard:
    """Pairs each outbox with the peer's call for it, whichever comes first."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._outboxes: dict[tuple[str, bytes, int], Outbox] = {}
        # A peer's call may arrive after its line has ended here, and must not wait for that to begin.
        self._ended: deque[tuple[str, bytes, int]] = deque(maxlen=4096)

    def outbox(self, client: str, line: bytes, peer: int, end: str) -> Outbox:
        """Each end is had only once. Two calls on one outbox would mix the messages of different jobs."""
        with self._lock:
            if (client, line, peer) not in self._ended:
                outbox = self._outboxes.setdefault((client, line, peer), Outbox())
                if end in outbox.ends:
                    raise ValueError("another call has this line's name")
                outbox.ends.add(end)
                return outbox
        outbox = Outbox()
        outbox.close()
        return outbox

    def finish(self) -> bool:
        """End each link after what it has queued. Returns whether all have ended."""
        with self._lock:
            for outbox in self._outboxes.values():
                outbox.put(None)
            return not self._outboxes

    def hang_up(self, client: str, line: bytes, peer: int) -> None:
        with self._lock:
            outbox = self._outboxes.pop((client, line, peer), None)
            self._ended.append((client, line, peer))
        if outbox is not None:
            outbox.close()


class Links:
    """The `Network` of a party."""

    def __init__(
        self, role: int, cluster: Cluster, credentials: Credentials, switchboard: Switchboard, client: str, line: bytes
    ) -> None:
        self.peers = [peer for peer in range(3) if peer != role]
        self._switchboard, self._name = switchboard, (client, line)
        self._outboxes = {peer: switchboard.outbox(client, line, peer, "writer") for peer in self.peers}
        self._guard, self._shielded, self._interrupted = Lock(), False, False
        request = wire_pb2.Link(client=client, line=line)
        self._calls = {peer: rpc.PolledCall(cluster, peer, credentials, "Link", request) for peer in self.peers}
        self._readers = {peer: Reader(self._pull(call.frames)) for peer, call in self._calls.items()}
        for outbox in self._outboxes.values():
            outbox.limited = role == 0
        self._pending: dict[int, list[Words]] = {peer: [] for peer in self.peers}
        self._pending_bytes = 0

    def _pull(self, call: Iterator[bytes]) -> Iterator[bytes]:
        while True:
            if any(self._pending.values()):
                self.flush()
            frame = next(call, None)
            if frame is None:
                return
            yield frame

    def send(self, peer: int, raw: Words) -> None:
        self._pending[peer].append(raw)
        self._pending_bytes += raw.size
        if self._pending_bytes >= rpc.FRAME_BYTES:
            self.flush()

    def receive(self, peer: int, size: int) -> Words:
        try:
            return self._readers[peer].read(size)
        except (grpc.RpcError, EOFError):
            raise LostPeer(peer) from None

    def flush(self) -> None:
        queued = []
        for peer, outbox in self._outboxes.items():
            if outbox.closed:
                raise LostPeer(peer)
            if self._pending[peer]:
                for frame in frames(self._pending[peer]):
                    outbox.put(frame)
                    queued.append(outbox)
                self._pending[peer].clear()
        self._pending_bytes = 0
        # Wait only once everything is on its way, since the slow peer may be waiting for the other.
        for outbox in queued:
            if outbox.limited and not outbox.closed:
                outbox.room.acquire()

    def interrupt(self) -> None:
        """Make the job's next send or receive fail. Any thread may call this."""
        with self._guard:
            self._interrupted = True
            for peer in () if self._shielded else self.peers:
                self.cut(peer)

    def cut(self, peer: int) -> None:
        """Give up on a peer, even in the middle of a write."""
        self._switchboard.hang_up(*self._name, peer)
        self._calls[peer].interrupt()

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """For the last steps of a write, which a client that leaves must not cut in half."""
        with self._guard:
            self._shielded = True
        try:
            yield
        finally:
            self._shielded = False
            if self._interrupted:
                self.interrupt()

    def close(self) -> None:
        self.interrupt()
        for call in self._calls.values():
            call.close()
