"""What all sessions share, and which one new tensors belong to."""

import threading
from collections.abc import Sequence
from typing import Any, Self

from mpctensor.graph.node import Node
from mpctensor.graph.special import Array

# Open sessions, oldest first, each with the thread that opened or entered it.
_open: list[tuple["Session", int]] = []


class Session:
    """Becomes the current session when it is made or entered, until it is closed."""

    is_secure = True

    def __init__(self) -> None:
        self.closed = False
        self.backlog = 0
        """A measure of the graph and inputs recorded since the last job."""
        self.live: dict[Node, int] = {}
        """How many tensors refer to each node."""
        self._make_current()

    def _make_current(self) -> None:
        _open[:] = [*(entry for entry in _open if entry[0] is not self), (self, threading.get_ident())]

    def __enter__(self) -> Self:
        self._make_current()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        _open[:] = [entry for entry in _open if entry[0] is not self]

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


def current() -> Session:
    """This thread's newest open session, or else the newest of any thread."""
    entries, thread = list(_open), threading.get_ident()
    if not entries:
        raise RuntimeError("no parties are running: call mt.local(), mt.connect(path) or mt.plaintext() first")
    return next((session for session, owner in reversed(entries) if owner == thread), entries[-1][0])


def is_secure() -> bool:
    """Whether there is a current session, and it has parties."""
    return bool(_open) and current().is_secure
