"""What all sessions share, and which one new tensors belong to.

Each thread and asyncio task has its own stack of sessions, and a task starts with that of the code that made it.
"""

import asyncio
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self
from weakref import WeakKeyDictionary

from mpctensor.graph.node import Node
from mpctensor.graph.special import Array

_stack: ContextVar[tuple["Session", ...]] = ContextVar("sessions", default=())
# The open sessions of the whole process, oldest first. The list is replaced and never changed.
_open: list["Session"] = []
# For a thread that opened none: the identity of the first session that it could have meant.
_first_seen: "WeakKeyDictionary[threading.Thread, Hashable]" = WeakKeyDictionary()
_lock = threading.RLock()
_CHOOSE = "choose one there with `with session.use():`"


def _here() -> tuple[threading.Thread, object]:
    try:
        return threading.current_thread(), asyncio.current_task()
    except RuntimeError:
        return threading.current_thread(), None


def _set_open(sessions: list["Session"]) -> None:
    global _open
    if (lent := _lendable()) is not None:
        for thread in threading.enumerate():
            _first_seen.setdefault(thread, lent.identity)
    _open = sessions


class Session:
    """Becomes the current session of the thread or task that makes or enters it, until it is closed."""

    is_secure = True
    identity: Hashable = "plaintext"
    """Equal for sessions that act for the same client at the same parties."""

    def __init__(self) -> None:
        self.closed = False
        self.backlog = 0
        """A measure of the graph and inputs recorded since the last job."""
        self.live: dict[Node, int] = {}
        """How many tensors refer to each node."""
        self._make_current(entered=False)

    def _make_current(self, entered: bool) -> None:
        self.check_open()
        below = [session for session in _stack.get() if session is not self]
        # A closed session stays as a barrier to those below it, but one of a run is enough.
        kept = [s for s, above in zip(below, [*below[1:], self], strict=False) if not (s.closed and above.closed)]
        _stack.set((*kept, self))
        with _lock:
            _set_open([*(session for session in _open if session is not self), self])
            self._opener, self._entered = _here(), entered

    def __enter__(self) -> Self:
        self._make_current(entered=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def use(self) -> Iterator[Self]:
        """Make this the current session for a block, in any thread or task, and leave it open afterwards."""
        self.check_open()
        token = _stack.set((*_stack.get(), self))
        try:
            yield self
        finally:
            _stack.reset(token)

    def close(self) -> None:
        self.closed = True
        _stack.set(tuple(session for session in _stack.get() if session is not self))
        with _lock:
            _set_open([session for session in _open if session is not self])

    def run(self, keep: Sequence[Node], reveal: Sequence[Node] = ()) -> list[Array]:
        """Compute the nodes. Those that are still in use become held, and the values of `reveal` are returned."""
        self.check_open()
        self.backlog = 0
        return self._run(keep, reveal)

    def check_open(self) -> None:
        if self.closed:
            raise RuntimeError("this tensor's connection is closed; reveal results inside the `with` block")

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        raise NotImplementedError

    def release(self, handle: Any) -> None:
        """Called when a held node dies, possibly by the garbage collector in the middle of other work."""


def _lendable() -> Session | None:
    """The session of the program as a whole, if it has one: a script's, or one that was opened to stay open."""
    if not _open or any(session._opener != _open[-1]._opener for session in _open):
        return None
    newest = _open[-1]
    thread, task = newest._opener
    on_main = thread is threading.main_thread()
    return newest if (on_main and task is None) or (not newest._entered and (on_main or newest.is_secure)) else None


def _borrowed() -> Session:
    with _lock:
        if not _open:
            raise RuntimeError("no parties are running: call mt.local(), mt.connect(path) or mt.plaintext() first")
        session, thread = _lendable(), threading.current_thread()
        if session is None:
            raise RuntimeError(f"this thread or task opened no session, and the open ones belong to others; {_CHOOSE}")
        if thread is not session._opener[0] and _first_seen.get(thread, session.identity) != session.identity:
            raise RuntimeError(f"this thread opened no session, and the program has changed session since; {_CHOOSE}")
        return session


def current() -> Session:
    """The newest session of this thread or task. One that has none gets the program's, if there is no doubt which."""
    stack = _stack.get()
    if stack and stack[-1].closed:
        raise RuntimeError(f"the session of this thread or task was closed by another; open one, or {_CHOOSE}")
    return stack[-1] if stack else _borrowed()


def is_secure() -> bool:
    """Whether there is a current session, and it has parties."""
    return bool(_open) and current().is_secure
