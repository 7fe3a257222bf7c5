"""The gRPC service: who is calling, their sessions, and their lines of jobs."""

import logging
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Lock
from typing import Any, NoReturn

from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster, Credentials, load_cluster
from mpctensor.transport.identity import canonical
from mpctensor.transport.links import Links, LostPeer, Switchboard
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited, frames, parse
from party.job import Held, run_job

MAX_CALLS = 256
log = logging.getLogger("party")


@dataclass
class Session:
    tensors: dict[int, Held] = field(default_factory=dict)
    busy: Lock = field(default_factory=Lock)


class Server:
    def __init__(self, cluster_file: Path, role: int, key: bytes) -> None:
        self.role = role
        self._cluster_file = cluster_file
        self._cluster = load_cluster(cluster_file)
        self._credentials = Credentials(key, self._cluster.parties[role].certificate)
        self._switchboard = Switchboard()
        self._sessions: dict[tuple[str, bytes], Session] = {}
        handlers = {
            "Attach": grpc.unary_stream_rpc_method_handler(self._attach),
            "Run": grpc.stream_stream_rpc_method_handler(self._run),
            "Link": grpc.unary_stream_rpc_method_handler(self._link),
        }
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_CALLS),
            [grpc.method_handlers_generic_handler(rpc.SERVICE, handlers)],
            options=rpc.OPTIONS,
            maximum_concurrent_rpcs=MAX_CALLS,
        )

    def start(self) -> int:
        """Listen, and return the port."""
        members = [*self._cluster.parties, *self._cluster.clients.values()]
        tls = grpc.ssl_server_credentials(
            [(self._credentials.key, self._credentials.certificate)],
            b"".join(member.certificate for member in members),
            require_client_auth=True,
        )
        port = self._server.add_secure_port(self._cluster.parties[self.role].listen, tls)
        self._server.start()
        return int(port)

    def _current_cluster(self) -> Cluster:
        self._cluster = load_cluster(self._cluster_file)
        return self._cluster

    def _caller(self, context: Any, party: bool) -> str:
        (certificate,) = context.auth_context()["x509_pem_cert"]
        name = self._current_cluster().name_of(canonical(certificate))
        if name is None or (name in PARTIES) != party:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, f"this is not a {'party' if party else 'client'} it knows")
        assert name is not None
        return name

    def _attach(self, request: bytes, context: Any) -> Iterator[bytes]:
        client, ended = self._caller(context, party=False), Event()
        try:
            attach = parse(wire_pb2.Attach, request)
            if attach.version != rpc.VERSION:
                raise ValueError(f"it speaks protocol {rpc.VERSION}, and the client {attach.version}")
        except ValueError as error:
            _fail(context, error)
        key, session = (client, attach.session), Session()
        self._sessions[key] = session
        try:
            if context.add_callback(ended.set):
                yield delimited(wire_pb2.Attached())
                ended.wait()
        finally:
            if self._sessions.get(key) is session:
                del self._sessions[key]
            session.tensors.clear()

    def _link(self, request: bytes, context: Any) -> Iterator[bytes]:
        peer = PARTIES.index(self._caller(context, party=True))
        link = parse(wire_pb2.Link, request)
        outbox = self._switchboard.outbox(link.client, link.line, peer)
        try:
            if context.add_callback(outbox.close):
                yield from outbox.drain()
        finally:
            self._switchboard.hang_up(link.client, link.line, peer)

    def _run(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        client, reader, links = self._caller(context, party=False), Reader(requests), None
        try:
            opened = reader.read_message(wire_pb2.Open)
            session = self._sessions.get((client, opened.session))
            if session is None:
                raise ValueError("the session has ended")
            links = Links(self.role, self._cluster, self._credentials, self._switchboard, client, opened.line)
            context.add_callback(links.interrupt)
            while context.is_active():
                job = reader.read_message(wire_pb2.Job)
                with session.busy:
                    answer = run_job(job, self.role, reader, links, session.tensors, self._cluster.distant)
                yield from frames(answer)
        except (EOFError, grpc.RpcError):
            return
        except Exception as error:
            _fail(context, error)
        finally:
            if links is not None:
                links.close()


def _fail(context: Any, error: Exception) -> NoReturn:
    if isinstance(error, LostPeer):
        context.set_trailing_metadata([(rpc.LOST_PEER, str(error.peer))])
        context.abort(grpc.StatusCode.ABORTED, f"lost its link to party{error.peer}")
    if isinstance(error, MemoryError):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "it ran out of memory")
    if type(error) is ValueError:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
    # The type and the place say enough, and unlike a message they cannot hold a share.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    context.abort(grpc.StatusCode.INTERNAL, f"it failed with {type(error).__name__}; see its log")
    raise AssertionError("abort raises")
