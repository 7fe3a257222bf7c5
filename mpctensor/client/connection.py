"""A session on three running parties."""

import hmac
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mpctensor.client import profile
from mpctensor.client.constants import Constants
from mpctensor.client.draft import Draft, raw_values
from mpctensor.client.remote import Remote
from mpctensor.client.session import Session
from mpctensor.errors import AccessError, PartyError, RangeError
from mpctensor.fixed import boundary
from mpctensor.graph.kinds import Kind
from mpctensor.graph.node import Node, in_order, to_keep
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import Array
from mpctensor.ring.prg import KEY_BYTES, Stream
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import NOT_LISTED, load_client
from mpctensor.transport.copies import Copies, Place
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import delimited

Inputs = Sequence[tuple[Array, Kind]]
_OVERFLOW = (
    "a value behind this result left its dtype's range (1e6 for float32, 1e18 for float64). "
    "Use float64 or scale the data down; mt.compare(fn, *arrays) finds the op."
)
_DROPPED = (
    f"this client lost its connection, or was paused or offline for more than {rpc.PATIENCE_MINUTES} minutes, so its "
    "tensors from before then are gone. Stored data is safe, and new tensors work."
)
_IN_DOUBT = "The write may or may not have taken effect; when all three parties are up, check, or repeat it."
_IDLE_SECONDS = 0.25


def _writes(request: wire_pb2.Request) -> bool:
    return request.WhichOneof("kind") in ("store", "publish", "delete", "approve") or bool(request.run_job.job.writes)


class Answer(NamedTuple):
    outputs: list[Array]
    loaded: wire_pb2.Entry


class Connection(Session):
    def __init__(self, config_path: str | os.PathLike[str], lane: int = 0) -> None:
        self.remote = Remote(partial(load_client, Path(config_path).absolute(), lane), os.urandom(16))
        cluster, credentials = self.remote.cluster, self.remote.credentials
        self.lanes, self.clients = cluster.lanes, list(cluster.clients)
        self.identity = credentials.certificate, cluster.parties[0].address
        self._name = cluster.name_of(credentials.certificate)
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._was_busy = False
        self._next_handle = self._first_valid_handle = 1
        self._released: deque[int] = deque()
        self._constants = Constants(self._released.extend)
        self.remote.on_dropped = self._forget_tensors
        try:
            self.remote.line()
        except BaseException:
            self.remote.close()
            raise
        threading.Thread(target=self._release_when_idle, daemon=True).start()
        super().__init__()

    @property
    def name(self) -> str:
        """This client's name in the cluster file."""
        if self._name is None:
            raise AccessError(NOT_LISTED)
        return self._name

    def check_open(self) -> None:
        super().check_open()
        rpc.check_process()

    def close(self) -> None:
        """End the session. The parties drop its tensors."""
        super().close()
        self._closing.set()
        self._constants.clear()
        self.remote.close()

    def _line(self) -> None:
        if not self.remote.is_ready:
            # A party may have restarted.
            self._constants.clear()
        self.remote.line()

    def _forget_tensors(self) -> None:
        self._first_valid_handle = self._next_handle

    def _take_released(self) -> list[int]:
        return [self._released.popleft() for _ in range(len(self._released))]

    def _release_when_idle(self) -> None:
        """Releases go with the next request. If none comes, other clients should not have to wait for the memory."""
        while not self._closing.wait(_IDLE_SECONDS):
            was_busy, self._was_busy = self._was_busy, False
            if self._released and not was_busy and self._lock.acquire(blocking=False):
                try:
                    handles, channels = self._take_released(), list(self.remote.channels.values())
                finally:
                    self._lock.release()
                request = wire_pb2.Unhold(session=self.remote.session, handles=handles)
                try:
                    for channel in channels:
                        list(rpc.call(channel, "Release", request))
                except (grpc.RpcError, ValueError):
                    self._released.extend(handles)

    def release(self, handle: int) -> None:
        self._released.append(handle)

    def mark(self, digest: str) -> bytes:
        """A value that only this client can make of a job's digest, and that tells nothing of its key."""
        return hmac.digest(self.remote.credentials.key, f"author of {digest}".encode(), "sha256")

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
        self._line()
        if min(draft.values("held"), default=self._first_valid_handle) < self._first_valid_handle:
            raise ConnectionError(_DROPPED)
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
            # Before anything is sent, so that a failure here leaves no write in doubt.
            self._line()
            request.release.extend(self._take_released())
            request.profile = bool(profile.active.get())
            try:
                results, outputs = self._exchange(request, publics, inputs, types)
            except BaseException as error:
                self._released.extend(request.release)
                if isinstance(error, PartyError) and error.is_absent and _writes(request):
                    raise PartyError(error.party, f"{error.problem}. {_IN_DOUBT}") from None
                raise
            finally:
                self._was_busy = True
        for active in profile.active.get():
            active.add(results, labels)
        if results[1].outputs != results[2].outputs:
            raise RangeError(_OVERFLOW)
        return Answer(outputs, results[1].loaded)

    def _exchange(
        self, request: wire_pb2.Request, publics: Sequence[Any], inputs: Inputs, types: Sequence[Type]
    ) -> tuple[list[wire_pb2.Result], list[Array]]:
        with self.remote.exchange() as line:
            header = delimited(request)
            for role, secrets in enumerate(_shared_inputs(inputs)):
                line.send(role, chain([header], publics, secrets))
            results = [reader.read_message(wire_pb2.Result) for reader in line.readers]
            reads = [reader.read for reader in line.readers[1:]]
            return results, [
                boundary.rebuild_output(type, boundary.Format(output.bits, output.scale, output.tag), *reads)
                for type, output in zip(types, results[1].outputs, strict=True)
            ]

    def catalog(self, key: wire_pb2.Key) -> dict[Place, Copies]:
        """Each party's copies of the entries that match the key."""
        with self._lock:
            self.check_open()
            self._line()
            return self.remote.listings("Catalog", key, key, key)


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
