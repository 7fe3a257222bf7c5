"""A session on three running parties."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from mpctensor.client import profile
from mpctensor.client.constants import Constants
from mpctensor.client.draft import Draft, raw_values
from mpctensor.client.line import Attachment, Line, error_of
from mpctensor.client.session import Session
from mpctensor.errors import AccessError, RangeError
from mpctensor.fixed import boundary
from mpctensor.graph.kinds import Kind
from mpctensor.graph.node import Node, in_order, to_keep
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import Array
from mpctensor.ring.prg import KEY_BYTES, Stream
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import NOT_LISTED, load_client
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited

Inputs = Sequence[tuple[Array, Kind]]
_OVERFLOW = (
    "a value behind this result left its dtype's range (1e6 for float32, 1e18 for float64). "
    "Use float64 or scale the data down; mt.compare(fn, *arrays) finds the op."
)


class Connection(Session):
    def __init__(self, config_path: str | os.PathLike[str], lane: int = 0) -> None:
        self._cluster, self._credentials = load_client(Path(config_path), lane)
        self.lanes, self.clients = self._cluster.lanes, list(self._cluster.clients)
        self._id = os.urandom(16)
        self._lock = threading.RLock()
        self._handles = count(1)
        self._released: deque[int] = deque()
        self._attachments: dict[int, Attachment] = {}
        self._line: Line | None = None
        self._constants = Constants(self._released.extend)
        try:
            self._open_line()
        except BaseException:
            self._disconnect()
            raise
        super().__init__()

    @property
    def name(self) -> str:
        """This client's name in the cluster file."""
        name = self._cluster.name_of(self._credentials.certificate)
        if name is None:
            raise AccessError(NOT_LISTED)
        return name

    def _open_line(self) -> Line:
        """The current line, or a new one. A party that has restarted is attached to again."""
        if self._line is None or not self._line.alive:
            self._constants.clear()
            gone = [role for role in range(3) if role not in self._attachments or not self._attachments[role].alive]
            for role in gone:
                if role in self._attachments:
                    self._attachments[role].close()
                self._attachments[role] = Attachment(self._cluster, role, self._credentials, self._id)
            for role in gone:
                self._attachments[role].confirm()
            self._line = Line(self._cluster, [self._attachments[role] for role in range(3)], self._id)
        return self._line

    def _disconnect(self) -> None:
        self._constants.clear()
        if self._line is not None:
            self._line.close()
        for attachment in self._attachments.values():
            attachment.close()

    def close(self) -> None:
        """End the session. The parties drop its tensors."""
        super().close()
        self._disconnect()

    def release(self, handle: int) -> None:
        self._released.append(handle)

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        with self._lock:
            order = in_order([*keep, *reveal])
            return self.run_draft(Draft(order), to_keep(order), reveal)

    def run_draft(self, draft: Draft, keep: Sequence[Node] = (), reveal: Sequence[Node] = ()) -> list[Array]:
        with self._lock:
            self.check_open()
            self._open_line()
            job, publics = draft.job, []
            for node in draft.leaves("public"):
                if handle := self._constants.handle_of(node):
                    job.constants.add(position=draft.positions[node], handle=handle)
                else:
                    publics.append(node)
            handles = {node: next(self._handles) for node in (*keep, *self._constants.worth_keeping(publics))}
            job.keep.extend(wire_pb2.Keep(position=draft.positions[node], handle=h) for node, h in handles.items())
            job.reveal.extend(draft.positions[node] for node in reveal)
            inputs = [(node.value, node.kind) for node in draft.leaves("input")]
            try:
                return self.submit(job, raw_values(publics), inputs, [node.type for node in reveal], draft.labels)
            except BaseException as error:
                if not isinstance(error, RangeError):
                    # Some parties may have run the job.
                    self._released.extend(handles.values())
                    handles = {}
                raise
            finally:
                for node, handle in handles.items():
                    if node.is_public:
                        self._constants.add(node, handle)
                    else:
                        node.become_held(handle)

    def submit(
        self, job: wire_pb2.Job, publics: Sequence[Any], inputs: Inputs, types: Sequence[Type], labels: Sequence[str]
    ) -> list[Array]:
        """Run a job, and rebuild its outputs, which have these types."""
        with self._lock:
            self.check_open()
            job.release.extend([self._released.popleft() for _ in range(len(self._released))])
            job.profile = bool(profile.active.get())
            try:
                results, outputs = self._exchange(job, publics, inputs, types)
            except BaseException:
                self._released.extend(job.release)
                raise
        for active in profile.active.get():
            active.add(results, labels)
        if results[1].outputs != results[2].outputs:
            raise RangeError(_OVERFLOW)
        return outputs

    def _exchange(
        self, job: wire_pb2.Job, publics: Sequence[Any], inputs: Inputs, types: Sequence[Type]
    ) -> tuple[list[wire_pb2.Result], list[Array]]:
        line, header = self._open_line(), delimited(job)
        try:
            for role, secrets in enumerate(_shared_inputs(inputs)):
                line.send(role, chain([header], publics, secrets))
            results = [reader.read_message(wire_pb2.Result) for reader in line.readers]
            reads = [reader.read for reader in line.readers[1:]]
            return results, [
                boundary.rebuild_output(type, boundary.Format(output.bits, output.scale, output.tag), *reads)
                for type, output in zip(types, results[1].outputs, strict=True)
            ]
        except (grpc.RpcError, EOFError):
            raise line.failure() from None
        except BaseException:
            line.close()
            raise

    def catalog(self, key: wire_pb2.Key) -> list[list[wire_pb2.Entry]]:
        """Each party's versions of the entries that match the key."""
        with self._lock:
            self.check_open()
            self._open_line()
            request, listings = wire_pb2.Catalog(key=key).SerializeToString(), []
            for role in range(3):
                try:
                    frames = self._attachments[role].channel.unary_stream(rpc.method("Catalog"))(request)
                    listings.append(list(Reader(frames).read_message(wire_pb2.Entries).entries))
                except grpc.RpcError as call:
                    raise error_of(role, call, self._cluster) from None
            return listings


def _shared_inputs(inputs: Inputs) -> list[Iterator[Any]]:
    """What each party is sent of the secret inputs: fresh seeds for P0, and masked values for P1."""
    if not inputs:
        return [iter(())] * 3
    seeds = [os.urandom(KEY_BYTES) for _ in range(2)]
    a, b = map(Stream, seeds)
    masked = [boundary.masked_input(values, kind, a, b) for values, kind in inputs]
    return [iter(seeds), chain(*masked), iter(())]


def connect(config_path: str | os.PathLike[str], lane: int = 0) -> Connection:
    """Connect to three running parties, as the client that the config file describes."""
    return Connection(config_path, lane)
