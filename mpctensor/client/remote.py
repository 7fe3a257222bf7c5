"""The connections from one caller to the three parties, which are made again as they are needed."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

from google.protobuf.message import Message

from mpctensor.client.line import Line
from mpctensor.errors import PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials
from mpctensor.transport.copies import Copies, Place, place_of
from mpctensor.transport.diagnosis import diagnose, error_of, name_problem
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader

_all: "WeakSet[Remote]" = WeakSet()


class Remote:
    """With a `session`, it is a client's. Without, it is an operator's, and its line carries upkeep."""

    def __init__(self, load: Callable[[], tuple[Cluster, Credentials]], session: bytes = b"") -> None:
        rpc.check_process()
        self._load, self.session = load, session
        self.cluster, self.credentials = load()
        self.channels: dict[int, Any] = {}
        self.on_dropped: Callable[[], None] = lambda: None
        """Called when a party that has not restarted turns out to have ended the session."""
        self._attached: dict[int, Any] = {}
        self._instances: dict[int, bytes] = {}
        self._watches: dict[int, rpc.Watch] = {}
        self._line: Line | None = None
        self._listing: list[Any] = []
        _all.add(self)

    @property
    def is_ready(self) -> bool:
        return self._line is not None and self._line.alive and not any(w.call.done() for w in self._watches.values())

    def _confirm(self, role: int, call: Any) -> wire_pb2.Attached:
        try:
            return Reader(call).read_message(wire_pb2.Attached)
        except (grpc.RpcError, EOFError):
            raise diagnose(role, call, self.cluster, self.credentials) from None

    def _lose(self, role: int, watch: rpc.Watch) -> None:
        if self._watches.get(role) is watch:
            if self._line is not None:
                self._line.lose(role)
            for call in self._listing[role : role + 1]:
                call.cancel()

    def _connect(self) -> None:
        attach = [role for role in range(3) if role not in self._attached or self._attached[role].done()]
        watch = [role for role in range(3) if role not in self._watches or self._watches[role].call.done()]
        if self._instances and (attach or watch):
            # A party's certificate may have been renewed since.
            self.cluster = self._load()[0]
        for role in attach:
            if role in self.channels:
                self.channels[role].close()
            self.channels[role] = rpc.open_channel(self.cluster, role, self.credentials)
            request = wire_pb2.Attach(version=rpc.VERSION, session=self.session)
            self._attached[role] = rpc.call(self.channels[role], "Attach" if self.session else "Watch", request)
        for role in watch:
            if role in self._watches:
                self._watches.pop(role).close()
            self._watches[role] = rpc.Watch(self.cluster, role, self.credentials)
        try:
            for role in list(attach):
                attached = self._confirm(role, self._attached[role])
                if problem := name_problem(attached.caller, self.cluster, self.credentials):
                    raise PartyError(role, problem)
                if self._instances.get(role) == attached.instance:
                    self.on_dropped()
                self._instances[role] = attached.instance
                attach.remove(role)
            for role in list(watch):
                self._confirm(role, self._watches[role].call)
                self._watches[role].on_end(partial(self._lose, role, self._watches[role]))
                watch.remove(role)
        finally:
            # What was not confirmed starts afresh next time.
            for call in (*(self._attached[role] for role in attach), *(self._watches[role].call for role in watch)):
                call.cancel()

    def line(self) -> Line:
        """The current line, or a new one. A party that has restarted is attached to again."""
        rpc.check_process()
        if self._line is None or not self.is_ready:
            if self._line is not None:
                self._line.close()
            self._connect()
            channels = [self.channels[role] for role in range(3)]
            self._line = Line(self.cluster, channels, "Run" if self.session else "Upkeep", self.session)
        return self._line

    @contextmanager
    def exchange(self) -> Iterator[Line]:
        """For one request and its answer. Anything that goes wrong ends the line."""
        line = self.line()
        try:
            yield line
        except (grpc.RpcError, EOFError):
            raise line.failure() from None
        except BaseException:
            line.close()
            raise

    def listings(self, method: str, *requests: Message) -> dict[Place, Copies]:
        """Each party's copies of the entries that it lists in answer to its request."""
        self.line()
        found: dict[Place, Copies] = {}
        self._listing = [rpc.call(self.channels[role], method, request) for role, request in enumerate(requests)]
        try:
            for role, call in enumerate(self._listing):
                try:
                    for listing in Reader(call).messages(wire_pb2.Listing):
                        found.setdefault(place_of(listing.copies[0].entry.key), [[], [], []])[role] += listing.copies
                except grpc.RpcError:
                    raise error_of(role, call, self.cluster) from None
                except grpc.FutureCancelledError:
                    raise PartyError(role, "is down or frozen") from None
        finally:
            for call in self._listing:
                call.cancel()
            self._listing = []
        return found

    def close(self) -> None:
        if rpc.is_forked():
            return
        if self._line is not None:
            self._line.close()
        for connection in (*self._watches.values(), *self.channels.values()):
            connection.close()


def _abandon_all() -> None:
    """In a forked child, where freeing a call would cancel it on a socket that is still the parent's."""
    for remote in _all:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(remote))


os.register_at_fork(after_in_child=_abandon_all)
