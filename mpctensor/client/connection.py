"""A session on three running parties."""

import hmac
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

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
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import NOT_LISTED, load_client
from mpctensor.transport.copies import path_of
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited

Inputs = Sequence[tuple[Array, Kind]]
_OVERFLOW = (
    "a value behind this result left its dtype's range (1e6 for float32, 1e18 for float64). "
    "Use float64 or scale the data down; mt.compare(fn, *arrays) finds the op."
)


class Answer(NamedTuple):
    outputs: list[Array]
    loaded: wire_pb2.Entry


class Connection(Session):
    def __init__(self, config_path: str | os.PathLike[str], lane: int = 0) -> None:
        self._cluster, self._credentials = load_client(Path(config_path), lane)
        self.lanes, self.clients = self._cluster.lanes, list(self._cluster.clients)
        self.identity = self._credentials.certificate, self._cluster.parties[0].address
        self._id = os.urandom(16)
        self._lock = threading.RLock()
        self._next_handle = 1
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

    def mark(self, digest: str) -> bytes:
        """A value that only this client can make of a job's digest, and that tells nothing of its key."""
        return hmac.digest(self._credentials.key, f"author of {digest}".encode(), "sha256")

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        with self._lock:
            draft = Draft(order := in_order([*keep, *reveal]))
            request = wire_pb2.Request(compute=wire_pb2.Compute(reveal=draft.places(reveal)))
            return self._run_draft(request, request.compute.graph, draft, to_keep(order), reveal)

    def store(self, request: wire_pb2.Request, nodes: Sequence[Node]) -> None:
        """Complete a `store` or `publish` request with these tensors. Returns once all three have them on disk."""
        body = request.store if request.HasField("store") else request.publish
        with self._lock:
            draft = Draft(order := in_order(nodes))
            body.positions.extend(draft.places(nodes))
            self._run_draft(request, body.graph, draft, to_keep(order), ())

    def load(self, name: wire_pb2.Name) -> tuple[wire_pb2.Entry, range]:
        """The header of a stored entry, and the handles under which the parties now hold its tensors."""
        with self._lock:
            entry = self.submit(wire_pb2.Request(load=wire_pb2.Load(entry=name, first_handle=self._next_handle))).loaded
            return entry, self._new_handles(len(entry.tensors))

    def _new_handles(self, count: int) -> range:
        self._next_handle += count
        return range(self._next_handle - count, self._next_handle)

    def _run_draft(
        self, request: wire_pb2.Request, graph: wire_pb2.Graph, draft: Draft, keep: list[Node], reveal: Sequence[Node]
    ) -> list[Array]:
        self.check_open()
        self._open_line()
        graph.program, publics = draft.program, []
        graph.held.extend(draft.values("held"))
        for node in draft.leaves("public"):
            if handle := self._constants.handle_of(node):
                graph.constants.add(position=draft.positions[node], handle=handle)
            else:
                publics.append(node)
        keep += self._constants.worth_keeping(publics)
        handles = dict(zip(keep, self._new_handles(len(keep)), strict=True))
        graph.keep.extend(wire_pb2.Keep(position=draft.positions[node], handle=h) for node, h in handles.items())
        inputs = [(node.value, node.kind) for node in draft.leaves("input")]
        try:
            return self.submit(request, raw_values(publics), inputs, [n.type for n in reveal], draft.labels).outputs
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
        self,
        request: wire_pb2.Request,
        publics: Sequence[Any] = (),
        inputs: Inputs = (),
        types: Sequence[Type] = (),
        labels: Sequence[str] = (),
    ) -> Answer:
        """Send a request, and rebuild its outputs, which have these types."""
        with self._lock:
            self.check_open()
            request.release.extend([self._released.popleft() for _ in range(len(self._released))])
            request.profile = bool(profile.active.get())
            try:
                results, outputs = self._exchange(request, publics, inputs, types)
            except BaseException:
                self._released.extend(request.release)
                raise
        for active in profile.active.get():
            active.add(results, labels)
        if results[1].outputs != results[2].outputs:
            raise RangeError(_OVERFLOW)
        return Answer(outputs, results[1].loaded)

    def _exchange(
        self, request: wire_pb2.Request, publics: Sequence[Any], inputs: Inputs, types: Sequence[Type]
    ) -> tuple[list[wire_pb2.Result], list[Array]]:
        line, header = self._open_line(), delimited(request)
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

    def catalog(self, key: wire_pb2.Key) -> dict[str, list[list[wire_pb2.Copy]]]:
        """For each `owner/name` that matches the key, each party's copies."""
        with self._lock:
            self.check_open()
            self._open_line()
            found: dict[str, list[list[wire_pb2.Copy]]] = {}
            calls = [self._attachments[role].call("Catalog", key) for role in range(3)]
            for role, call in enumerate(calls):
                try:
                    for listing in Reader(call).messages(wire_pb2.Listing):
                        found.setdefault(path_of(listing.copies[0].entry.key), [[], [], []])[role] += listing.copies
                except grpc.RpcError:
                    raise error_of(role, call, self._cluster) from None
            return found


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
