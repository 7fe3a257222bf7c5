"""What all sessions share, and which one new tensors belong to.

Each thread and asyncio task has its own stack of sessions, and a task starts with that of the code that made it.
"""

import asyncio
import sys
import threading
import traceback
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from mpctensor.graph.node import Node
from mpctensor.graph.special import Array

_CHOOSE = "choose one there with `with session.use():`"
_ticks = count()


class _Choice(NamedTuple):
    """That a session became current: when, and in which thread and task."""

    session: "Session"
    tick: int
    thread: threading.Thread
    task: "asyncio.Task[Any] | None"

    @classmethod
    def here(cls, session: "Session") -> "_Choice":
        return cls(session, next(_ticks), *_here())


_stack: ContextVar[tuple[_Choice, ...]] = ContextVar("sessions", default=())
# The open sessions of the whole process, oldest first. The list is replaced and never changed.
_open: list["Session"] = []
# For a thread that opened none: the identity of the first session that it could have meant.
_first_seen: "WeakKeyDictionary[threading.Thread, Hashable]" = WeakKeyDictionary()
_lock = threading.RLock()


def _here() -> tuple[threading.Thread, "asyncio.Task[Any] | None"]:
    try:
        return threading.current_thread(), asyncio.current_task()
    except RuntimeError:
        return threading.current_thread(), None


def _cells() -> Iterator[dict[str, Any]]:
    """The globals of each caller within this task that is code outside any function, as a notebook's cell is."""
    task = _here()[1]
    root = task and getattr(task.get_coro(), "cr_frame", None)
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals
        if frame is root:
            return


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
        below, choice = [choice for choice in _stack.get() if choice.session is not self], _Choice.here(self)
        # A closed session stays as a barrier to those below it, but one of a run is enough.
        pairs = zip(below, [*below[1:], choice], strict=False)
        _stack.set((*(each for each, above in pairs if not (each.session.closed and above.session.closed)), choice))
        # A notebook runs a cell with `await` as a task, whose context the next cell does not get.
        notebook = next(_cells(), None) if choice.task else None
        with _lock:
            self._opened, self._entered, self._notebook = choice, entered, notebook
            _set_open([*(session for session in _open if session is not self), self])

    def __enter__(self) -> Self:
        self._make_current(entered=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def use(self) -> Iterator[Self]:
        """Make this the current session for a block, in any thread or task, and leave it open afterwards."""
        self.check_open()
        token = _stack.set((*_stack.get(), _Choice.here(self)))
        try:
            yield self
        finally:
            _stack.reset(token)

    def close(self) -> None:
        self.closed = True
        _stack.set(tuple(choice for choice in _stack.get() if choice.session is not self))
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
    if not _open or any(session._opened[2:] != _open[-1]._opened[2:] for session in _open):
        return None
    newest = _open[-1]
    _, _, thread, task = newest._opened
    on_main = thread is threading.main_thread()
    return newest if (on_main and task is None) or (not newest._entered and (on_main or newest.is_secure)) else None


def _borrowed() -> Session:
    with _lock:
        if not _open:
            raise RuntimeError("no parties are running: call mt.local(), mt.connect(path) or mt.plaintext() first")
        session, thread = _lendable(), threading.current_thread()
        if session is None:
            raise RuntimeError(f"this thread or task opened no session, and the open ones belong to others; {_CHOOSE}")
        if thread is not session._opened.thread and _first_seen.get(thread, session.identity) != session.identity:
            raise RuntimeError(f"this thread opened no session, and the program has changed session since; {_CHOOSE}")
        return session


def _left_open_since(choice: _Choice) -> list[Session]:
    """The newer sessions that were opened to stay open, by tasks of the same thread that have ended."""
    newer = [session for session in _open if session._opened.tick > choice.tick and not session._entered]
    return [s for s in newer if s._opened.thread is choice.thread and s._opened.task and s._opened.task.done()]


def _is_from_this_notebook(session: Session) -> bool:
    return session._notebook is not None and any(cell is session._notebook for cell in _cells())


def current() -> Session:
    """The newest session of this thread or task. One that has none gets the program's, if there is no doubt which."""
    if not (stack := _stack.get()):
        return next(filter(_is_from_this_notebook, _open[-1:]), None) or _borrowed()
    choice = stack[-1]
    if left_open := _left_open_since(choice):
        if _is_from_this_notebook(newest := left_open[-1]):
            _stack.set((*stack, _Choice.here(newest)))
            return newest
        if choice[2:] == _here() or newest._notebook is not None:
            raise RuntimeError(f"a task that has ended left a newer session open than this code's own; {_CHOOSE}")
    if choice.session.closed:
        raise RuntimeError(f"the session of this thread or task was closed by another; open one, or {_CHOOSE}")
    return choice.session


def is_secure() -> bool:
    """Whether there is a current session, and it has parties."""
    return bool(_open) and current().is_secure
