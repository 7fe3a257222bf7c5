"""A client's calls to the three parties, and working out which party is to blame when they fail."""

import os
import threading
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import Any

from google.protobuf.message import Message

from mpctensor.display import printable
from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials
from mpctensor.transport.diagnosis import diagnose
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited, frames

# When a party reports a lost peer, the time for that peer's own, more telling, error to arrive.
_GRACE_SECONDS = 2


def _blamed(call: Any) -> int:
    return int(dict(call.trailing_metadata())[rpc.BLAMED])


def error_of(role: int, call: Any, cluster: Cluster) -> Exception:
    code, details = call.code(), printable(call.details())
    if code == grpc.StatusCode.PERMISSION_DENIED:
        return AccessError(f"party{role} refused: {details}")
    if code == grpc.StatusCode.FAILED_PRECONDITION:
        return PartyError(_blamed(call), details)
    if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.INTERNAL):
        return PartyError(role, f"refused the job: {details}")
    return PartyError(role, f"at {cluster.parties[role].address} is down or frozen ({details})")


class Attachment:
    """Keeps a session open at one party."""

    def __init__(self, cluster: Cluster, role: int, credentials: Credentials, session: bytes) -> None:
        self._cluster, self._role = cluster, role
        self.channel = rpc.open_channel(cluster, role, credentials)
        self._call = self.call("Attach", wire_pb2.Attach(version=rpc.VERSION, session=session))

    def call(self, method: str, request: Message) -> Any:
        return self.channel.stream_stream(rpc.method(method))(iter([request.SerializeToString()]))

    def confirm(self) -> None:
        try:
            next(self._call)
        except grpc.RpcError:
            if self._call.code() == grpc.StatusCode.UNAVAILABLE:
                raise diagnose(self._cluster, self._role) from None
            raise error_of(self._role, self._call, self._cluster) from None

    @property
    def alive(self) -> bool:
        return not self._call.done()

    def close(self) -> None:
        self.channel.close()


class Line:
    """One `Run` call to each party. It carries jobs until one fails."""

    def __init__(self, cluster: Cluster, attachments: list[Attachment], session: bytes) -> None:
        self._cluster = cluster
        self._queues: list[SimpleQueue[Iterable[Any] | None]] = [SimpleQueue() for _ in attachments]
        self._failed: list[int] = []
        self._settled = threading.Event()
        self._calls = [
            attachment.channel.stream_stream(rpc.method("Run"))(_requests(queue))
            for attachment, queue in zip(attachments, self._queues, strict=True)
        ]
        self.readers = [Reader(call) for call in self._calls]
        opening = delimited(wire_pb2.Open(session=session, line=os.urandom(16)))
        for role, call in enumerate(self._calls):
            self.send(role, [opening])
            call.add_done_callback(lambda _, role=role: self._ended(role))

    @property
    def alive(self) -> bool:
        return not any(call.done() for call in self._calls)

    def send(self, role: int, pieces: Iterable[Any]) -> None:
        """Queue byte buffers. They are produced as the party takes them, on gRPC's thread."""
        self._queues[role].put(pieces)

    def _ended(self, role: int) -> None:
        if self._settled.is_set():
            return
        self._failed.append(role)
        secondary = self._calls[role].code() == grpc.StatusCode.ABORTED and len(self._failed) < 3
        timer = threading.Timer(_GRACE_SECONDS if secondary else 0, self.close)
        timer.daemon = True
        timer.start()

    def failure(self) -> Exception:
        """The cause of the line's failure: a party's own error, or else the peer that the others lost."""
        self._settled.wait(2 * _GRACE_SECONDS)
        lost = {}
        for role in list(self._failed):
            call = self._calls[role]
            if call.code() != grpc.StatusCode.ABORTED:
                return error_of(role, call, self._cluster)
            lost[role] = _blamed(call)
        witness = next((role for role, peer in lost.items() if peer not in lost), next(iter(lost), None))
        if witness is None:
            return RuntimeError("the connection was closed during the job")
        return PartyError(lost[witness], f"is down or frozen, or party{witness} cannot reach it")

    def close(self) -> None:
        self._settled.set()
        for queue, call in zip(self._queues, self._calls, strict=True):
            call.cancel()
            queue.put(None)


def _requests(queue: "SimpleQueue[Iterable[Any] | None]") -> Iterator[bytes]:
    for pieces in iter(queue.get, None):
        yield from frames(pieces)
