"""The gRPC service: who is calling, their sessions, and their lines of requests."""

import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event, Lock
from typing import Any

from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.identity import canonical, fingerprint
from mpctensor.transport.links import Links, LostPeer, Switchboard
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader, delimited, frames, is_all_known, parse
from party import health, metrics, policy, requests
from party.limits import MAX_CONNECTIONS, MAX_CONNECTIONS_OF_A_CLIENT, Exhausted, connections_problem
from party.sessions import Session
from party.state import State
from party.store import SECTIONS
from party.upkeep import upkeep
from party.visit import Answer, Caller, Visit

# A connection is Attach, Watch, Run and perhaps one more from the client, and a Link from each other party.
_CLIENT_CALLS = 4
MAX_CALLS = MAX_CONNECTIONS * (_CLIENT_CALLS + 2) + 64
log = logging.getLogger("party")
Handler = Callable[[Any, Any, str], Iterator[bytes]]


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
    if isinstance(error, Exhausted):
        return grpc.StatusCode.RESOURCE_EXHAUSTED, str(error)
    if isinstance(error, MemoryError):
        return grpc.StatusCode.RESOURCE_EXHAUSTED, "it ran out of memory"
    if isinstance(error, OSError) and error.strerror:
        return grpc.StatusCode.RESOURCE_EXHAUSTED, f"it cannot use its disk: {error.strerror}"
    if type(error) is ValueError:
        return grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000]
    # The type and the place say enough, and unlike a message they cannot hold a share.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return grpc.StatusCode.INTERNAL, f"it failed with {type(error).__name__}; see its log"


def _answer(visit: Visit, request: wire_pb2.Request | wire_pb2.Upkeep) -> Answer:
    if isinstance(request, wire_pb2.Upkeep):
        return upkeep(visit, request)
    if (kind := request.WhichOneof("kind")) is None or not is_all_known(request):
        raise ValueError("the request is of no known kind, or has a field that its kind cannot have")
    return requests.KINDS[kind](visit, getattr(request, kind))


class Service:
    def __init__(self, state: State) -> None:
        self._state, self.switchboard = state, Switchboard()
        self._calls, self._lock = Counter[str](), Lock()

    def handlers(self) -> Any:
        once, ongoing = grpc.unary_stream_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        methods = {
            "Attach": once(self._guarded(self._attach, "client")),
            "Watch": once(self._guarded(self._stay, "client", "party")),
            "Release": once(self._guarded(self._release, "client")),
            "Run": ongoing(self._guarded(self._line, "client")),
            "Catalog": once(self._guarded(self._catalog, "client")),
            "Status": once(self._guarded(self._status, "client", "party")),
            "Link": once(self._guarded(self._link, "party")),
            "Inventory": once(self._guarded(self._inventory, "party")),
            "Upkeep": ongoing(self._guarded(self._line, "party")),
        }
        return grpc.method_handlers_generic_handler(rpc.SERVICE, methods)

    @contextmanager
    def _counted(self, name: str) -> Iterator[None]:
        with self._lock:
            if name not in PARTIES and self._calls[name] >= MAX_CONNECTIONS_OF_A_CLIENT * _CLIENT_CALLS:
                raise Exhausted(f"a client may have {MAX_CONNECTIONS_OF_A_CLIENT} connections")
            self._calls[name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls[name] -= 1

    def _guarded(self, handler: Handler, *kinds: str) -> Callable[[Any, Any], Iterator[bytes]]:
        """Identify the caller by its certificate, and turn errors into statuses."""

        def serve(request: Any, context: Any) -> Iterator[bytes]:
            name = None
            try:
                name = self._state.roster.cluster.name_of(certificate := _certificate_of(context))
                name = self._state.roster.caller(certificate)
                if ("party" if name in PARTIES else "client") not in kinds:
                    raise AccessError(f"{name} is not a {kinds[0]}")
                with self._counted(name):
                    yield from handler(request, context, name)
                return
            except (EOFError, grpc.RpcError):
                return
            except Exception as error:
                code, reason = _status_of(error, context)
            # Outside the handler, so that gRPC's exception does not keep the job's shares alive.
            metrics.JOBS.labels(code.name.lower()).inc()
            if code != grpc.StatusCode.ABORTED:
                self._state.audit.record("refusal", name, reason=reason)
            context.abort(code, reason)

        return serve

    def _stay(self, request: bytes, context: Any, caller: str) -> Iterator[bytes]:
        """Answer, and keep the call open until the caller leaves."""
        if (version := parse(wire_pb2.Attach, request).version) != rpc.VERSION:
            raise ValueError(f"it speaks protocol {rpc.VERSION} and the caller {version}; install the same release")
        ended = Event()
        if context.add_callback(ended.set):
            yield delimited(wire_pb2.Attached(instance=self._state.instance, caller=caller))
            ended.wait()

    def end_revoked_sessions(self) -> None:
        roster = self._state.roster
        valid = {member.certificate for name, member in roster.cluster.clients.items() if roster.is_client(name)}
        for session in list(self._state.sessions.values()):
            if session.certificate not in valid:
                session.end()

    def _attach(self, request: bytes, context: Any, client: str) -> Iterator[bytes]:
        sessions, key = self._state.sessions, (client, parse(wire_pb2.Attach, request).session)
        with self._lock:
            if sum(name == client for name, _ in list(sessions)) >= MAX_CONNECTIONS_OF_A_CLIENT:
                raise Exhausted(f"a client may have {MAX_CONNECTIONS_OF_A_CLIENT} connections")
            if problem := connections_problem(len(sessions)):
                raise Exhausted(problem)
            if key in sessions:
                sessions[key].end()
            session = sessions[key] = Session(_certificate_of(context))
        try:
            yield from self._stay(request, context, client)
        finally:
            with self._lock:
                if sessions.get(key) is session:
                    del sessions[key]
            session.end()

    def _release(self, request: bytes, context: Any, client: str) -> Iterator[bytes]:
        unhold = parse(wire_pb2.Unhold, request)
        if session := self._state.sessions.get((client, unhold.session)):
            # After any job that the client has given up on, which may yet keep these.
            with session.busy:
                session.release(unhold.handles)
        return iter(())

    def _link(self, request: bytes, context: Any, party: str) -> Iterator[bytes]:
        peer, link = PARTIES.index(party), parse(wire_pb2.Link, request)
        outbox = self.switchboard.outbox(link.client, link.line, peer, "reader")
        try:
            if context.add_callback(outbox.close):
                yield from outbox.drain()
        finally:
            self.switchboard.hang_up(link.client, link.line, peer)

    def _line(self, stream: Iterator[bytes], context: Any, name: str) -> Iterator[bytes]:
        state, reader, certificate = self._state, Reader(stream), _certificate_of(context)
        opened = reader.read_message(wire_pb2.Open)
        session = Session(certificate) if name in PARTIES else state.sessions.get((name, opened.session))
        if session is None or len(opened.line) > 64:
            raise ValueError(f"it has no such session for {name}, or the line's name is too long")
        with closing(
            Links(state.role, *state.identity(), self.switchboard, fingerprint(certificate), opened.line)
        ) as links:
            context.add_callback(links.interrupt)
            caller = Caller(name, certificate, session, reader, links)
            try:
                # An idle line that has lost a peer ends, so that the caller's next request opens another.
                state.lines[links] = context.cancel
                while context.is_active():
                    request: Any = reader.read_message(wire_pb2.Upkeep if name in PARTIES else wire_pb2.Request)
                    state.lines[links] = lambda: None
                    yield from self._serve(request, caller)
                    state.lines[links] = context.cancel
            finally:
                del state.lines[links]

    def _serve(self, request: wire_pb2.Request | wire_pb2.Upkeep, caller: Caller) -> Iterator[bytes]:
        state = self._state
        with caller.session.busy, metrics.JOB_SECONDS.time():
            caller.session.release(getattr(request, "release", ()))
            caller.check(state.roster)
            with state.admission.admit(caller.name, state.held_bytes, state.roster.cluster.limits) as reserve:
                yield from frames(_answer(Visit(request, caller, state, reserve), request))
        metrics.JOBS.labels("ok").inc()

    def _catalog(self, request: bytes, context: Any, client: str) -> Iterator[bytes]:
        wanted, store = parse(wire_pb2.Key, request), self._state.store
        seen = (store.copies(key) for key in ([wanted] if wanted.name else store.keys(wanted.section)))
        return frames(
            delimited(wire_pb2.Listing(copies=[policy.shown(self._state, client, copy) for copy in copies]))
            for copies in seen
            if any(policy.may_see(client, copy.entry) for copy in copies)
        )

    def _inventory(self, request: bytes, context: Any, party: str) -> Iterator[bytes]:
        wanted, store = parse(wire_pb2.Inventory, request), self._state.store
        keys = [wanted.key] if wanted.key.name else list(store.keys(*SECTIONS))
        if wanted.verify_seconds > 0:
            store.verify(keys, wanted.verify_seconds)
            store.reindex()

        def listings() -> Iterator[bytes]:
            for copies in filter(None, map(store.copies, keys)):
                for copy in copies:
                    copy.entry.ClearField("variants")
                yield delimited(wire_pb2.Listing(copies=copies))

        return frames(listings())

    def _status(self, request: bytes, context: Any, caller: str) -> Iterator[bytes]:
        yield delimited(health.report(self._state, caller, parse(wire_pb2.Status, request).thorough))
