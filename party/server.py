"""The gRPC service: who is calling, their sessions, and their lines of jobs."""

import logging
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from threading import Event, Lock
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES, load_cluster, load_credentials
from mpctensor.transport.diagnosis import ask_health
from mpctensor.transport.identity import canonical
from mpctensor.transport.links import Links, LostPeer, Switchboard
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited, frames, is_all_known, parse
from party import monitoring, policy, requests
from party.entries import erase_orphans
from party.limits import Admission, Exhausted
from party.roster import Roster
from party.sessions import Session
from party.store import Store
from party.visit import Caller, State, Visit

MAX_CALLS = 1024
# A connection is two calls here, and one from each other party.
MAX_CALLS_OF_A_CLIENT = 128
log = logging.getLogger("party")
Handler = Callable[[Any, Any, str], Iterator[bytes]]


class Server:
    def __init__(self, cluster_file: Path, role: int, key_file: Path, folder: Path, lane: int) -> None:
        self._role, self._lane = role, lane
        self._credentials = load_credentials(key_file, load_cluster(cluster_file, lane).parties[role].certificate)
        folder.mkdir(parents=True, exist_ok=True)
        store, audit = Store(folder, role), monitoring.Audit(folder / "audit.log")
        owners = {key.owner for key in store.keys(wire_pb2.TENSORS, wire_pb2.MODELS, wire_pb2.APPROVALS)}
        self._roster = Roster(cluster_file, lane, folder / "clients.json", owners, audit)
        self._state = State(role, store, self._roster, audit)
        # A crash may have come between a deletion and those that follow from it.
        with suppress(OSError):
            erase_orphans(store, list(store.keys(wire_pb2.TENSORS, wire_pb2.OUTCOMES)))
        self._switchboard, self._admission, self._health = Switchboard(), Admission(), health.HealthServicer()
        self._sessions: dict[tuple[str, bytes], Session] = {}
        self._calls, self._calls_lock = Counter[str](), Lock()
        monitoring.SESSIONS.set_function(lambda: len(self._sessions))
        monitoring.HELD_BYTES.set_function(self._held_bytes)
        monitoring.RUNNING.set_function(self._admission.running.total)
        streaming = grpc.unary_stream_rpc_method_handler
        handlers = {
            "Attach": streaming(self._guarded(self._attach, "client")),
            "Run": grpc.stream_stream_rpc_method_handler(self._guarded(self._run, "client")),
            "Catalog": streaming(self._guarded(self._catalog, "client")),
            "Link": streaming(self._guarded(self._link, "party")),
            "Status": streaming(self._guarded(self._status, "client", "party")),
        }
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_CALLS),
            [grpc.method_handlers_generic_handler(rpc.SERVICE, handlers)],
            options=rpc.OPTIONS,
            maximum_concurrent_rpcs=MAX_CALLS,
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)

    def watch(self) -> None:
        """To be called every moment, so that a client who leaves the cluster file is seen to have left."""
        self._roster.refresh()

    def start(self) -> int:
        """Listen, and return the port."""
        trusted = [self._roster.cluster]

        def configuration() -> Any:
            members = [*trusted[0].parties, *trusted[0].clients.values()]
            own = [(self._credentials.key, self._credentials.certificate)]
            return grpc.ssl_server_certificate_configuration(own, b"".join(m.certificate for m in members))

        def if_changed() -> Any:
            if (cluster := self._roster.refresh()) is trusted[0]:
                return None
            trusted[0] = cluster
            return configuration()

        tls = grpc.dynamic_ssl_server_credentials(configuration(), if_changed, require_client_authentication=True)
        address = trusted[0].parties[self._role].listen
        try:
            port = self._server.add_secure_port(address, tls)
        except RuntimeError:
            raise OSError(f"cannot listen on {address}: it is in use, or is not an address of this host") from None
        self._server.start()
        return int(port)

    def drain(self) -> None:
        """Refuse new jobs, finish the running ones, and stop."""
        self._admission.draining = True
        self._health.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
        while self._admission.running.total():
            time.sleep(0.05)
        # P0 finishes ahead of the others, who may still be reading its messages.
        deadline = time.monotonic() + 60
        while not self._switchboard.finish() and time.monotonic() < deadline:
            time.sleep(0.05)
        self._server.stop(grace=1).wait()

    def _held_bytes(self) -> int:
        return sum(session.held_bytes for session in list(self._sessions.values()))

    def _caller(self, certificate: bytes, kinds: tuple[str, ...]) -> str:
        name = self._roster.caller(certificate)
        if ("party" if name in PARTIES else "client") not in kinds:
            raise AccessError(f"{name} is not a {kinds[0]}")
        return name

    @contextmanager
    def _counted(self, name: str) -> Iterator[None]:
        with self._calls_lock:
            if name not in PARTIES and self._calls[name] >= MAX_CALLS_OF_A_CLIENT:
                raise Exhausted(f"a client may have {MAX_CALLS_OF_A_CLIENT // 2} connections")
            self._calls[name] += 1
        try:
            yield
        finally:
            with self._calls_lock:
                self._calls[name] -= 1

    def _guarded(self, handler: Handler, *kinds: str) -> Callable[[Any, Any], Iterator[bytes]]:
        """Identify the caller by its certificate, and turn errors into statuses."""

        def serve(request: Any, context: Any) -> Iterator[bytes]:
            name = None
            try:
                name = self._roster.cluster.name_of(certificate := _certificate_of(context))
                with self._counted(caller := self._caller(certificate, kinds)):
                    yield from handler(request, context, caller)
            except (EOFError, grpc.RpcError):
                return
            except Exception as error:
                code, reason = _status_of(error, context)
                monitoring.JOBS.labels(code.name.lower()).inc()
                if code != grpc.StatusCode.ABORTED:
                    self._state.audit.record("refusal", name, reason=reason)
                context.abort(code, reason)

        return serve

    def _attach(self, request: bytes, context: Any, client: str) -> Iterator[bytes]:
        attach, ended = parse(wire_pb2.Attach, request), Event()
        if attach.version != rpc.VERSION:
            raise ValueError(
                f"it speaks protocol {rpc.VERSION} and the client {attach.version}; install the same release"
            )
        key, session = (client, attach.session), Session()
        self._sessions[key] = session
        try:
            if context.add_callback(ended.set):
                yield delimited(wire_pb2.Attached())
                ended.wait()
        finally:
            if self._sessions.get(key) is session:
                del self._sessions[key]
            session.end()

    def _link(self, request: bytes, context: Any, party: str) -> Iterator[bytes]:
        peer, link = PARTIES.index(party), parse(wire_pb2.Link, request)
        outbox = self._switchboard.outbox(link.client, link.line, peer, "reader")
        try:
            if context.add_callback(outbox.close):
                yield from outbox.drain()
        finally:
            self._switchboard.hang_up(link.client, link.line, peer)

    def _run(self, stream: Iterator[bytes], context: Any, client: str) -> Iterator[bytes]:
        reader, certificate = Reader(stream), _certificate_of(context)
        opened = reader.read_message(wire_pb2.Open)
        session = self._sessions.get((client, opened.session))
        if session is None or len(opened.line) > 64:
            raise ValueError("the session has ended, or the line's name is too long")
        cluster = self._roster.cluster
        with closing(Links(self._role, cluster, self._credentials, self._switchboard, client, opened.line)) as links:
            context.add_callback(links.interrupt)
            while context.is_active():
                request = reader.read_message(wire_pb2.Request)
                if self._roster.caller(certificate) != client:
                    raise AccessError("this certificate now has another name")
                yield from self._serve(request, Caller(client, session, reader, links))

    def _serve(self, request: wire_pb2.Request, caller: Caller) -> Iterator[bytes]:
        kind, cluster = request.WhichOneof("kind"), self._roster.cluster
        if kind is None or not is_all_known(request):
            raise ValueError("the request is of no known kind, or has a field that its kind cannot have")
        with caller.session.busy, monitoring.JOB_SECONDS.time():
            caller.session.release(request.release)
            with self._admission.admit(caller.name, self._held_bytes, cluster.limits) as reserve:
                visit = Visit(request, caller, self._state, cluster, reserve)
                yield from frames(requests.KINDS[kind](visit, getattr(request, kind)))
        monitoring.JOBS.labels("ok").inc()

    def _catalog(self, request: bytes, context: Any, client: str) -> Iterator[bytes]:
        wanted, store = parse(wire_pb2.Key, request), self._state.store
        for key in [wanted] if wanted.name else store.keys(wanted.section):
            copies = store.copies(key)
            if any(policy.may_see(client, copy.entry) for copy in copies):
                listing = wire_pb2.Listing(copies=[policy.shown(self._state, client, copy) for copy in copies])
                yield from frames([delimited(listing)])

    def _status(self, request: bytes, context: Any, caller: str) -> Iterator[bytes]:
        problems = []
        for peer in range(3) if parse(wire_pb2.Status, request).check_links else ():
            if peer != self._role and isinstance(
                answer := ask_health(self._roster.cluster, peer, self._credentials), Exception
            ):
                problems.append(f"from there, {answer}")
        facts: dict[str, Any] = {
            "release": version("mpctensor"),
            "settings": self._roster.cluster.settings,
            "problems": problems,
        }
        yield delimited(
            wire_pb2.Health(version=rpc.VERSION, lane=self._lane, draining=self._admission.draining, **facts)
        )


def _certificate_of(context: Any) -> bytes:
    return canonical(context.auth_context()["x509_pem_cert"][0])


def _status_of(error: Exception, context: Any) -> tuple[Any, str]:
    if isinstance(error, LostPeer):
        context.set_trailing_metadata([(rpc.BLAMED, str(error.peer))])
        return grpc.StatusCode.ABORTED, f"lost its link to party{error.peer}"
    if isinstance(error, PartyError):
        context.set_trailing_metadata([(rpc.BLAMED, str(error.party))])
        return grpc.StatusCode.FAILED_PRECONDITION, error.problem[:1000]
    if isinstance(error, AccessError):
        return grpc.StatusCode.PERMISSION_DENIED, str(error)[:1000]
    if isinstance(error, Exhausted | MemoryError):
        return grpc.StatusCode.RESOURCE_EXHAUSTED, str(error) if isinstance(
            error, Exhausted
        ) else "it ran out of memory"
    if type(error) is ValueError:
        return grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000]
    # The type and the place say enough, and unlike a message they cannot hold a share.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return grpc.StatusCode.INTERNAL, f"it failed with {type(error).__name__}; see its log"
