"""What goes on around an op: its label, its observer and the gradient tape."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mpctensor.graph.node import Node
from mpctensor.graph.primitives import Attrs
from mpctensor.ops import running
from mpctensor.tensor import RttTensor

T = TypeVar("T")
Backward = Callable[[RttTensor], Sequence[RttTensor | None]]


@dataclass
class Record:
    """One step on a tape. It holds tensors, so that a job in the middle of a trace keeps their values."""

    result: RttTensor
    op: str
    inputs: list[RttTensor]
    attrs: Attrs = ()
    backward: Backward | None = None


@dataclass
class Tape:
    tracked: set[Node]
    records: list[Record] = field(default_factory=list)


class _State(threading.local):
    label: str | None = None
    tapes: tuple[Tape, ...] = ()
    observer: Callable[[str, Any], None] | None = None
    deferred = False


state = _State()


@contextmanager
def setting(**values: Any) -> Iterator[None]:
    previous = {name: getattr(state, name) for name in values}
    vars(state).update(values)
    try:
        yield
    finally:
        vars(state).update(previous)


def run_op(label: str, function: Callable[..., T], *args: Any, **options: Any) -> Any:
    """Call an op for a user. All that it records is labelled, and a long backlog is then computed."""
    if state.label is not None:
        return function(*args, **options)
    state.label = label
    try:
        result = function(*args, **options)
    except (ValueError, TypeError, IndexError) as error:
        if type(error) in (ValueError, TypeError, IndexError):
            error.args = (f"{label}: {error}",)
        raise
    finally:
        state.label = None
    if state.observer is not None:
        state.observer(label, result)
    if isinstance(result, RttTensor):
        session = result.node.session
        if session is not None and session.backlog > running.MAX_BACKLOG and not state.deferred:
            running.flush(session)
        # In-place operators change a tensor, so an op never hands back its own operand.
        if any(result is arg for arg in args):
            return result.copy()
    return result


def record(result: RttTensor, op: str, inputs: Sequence[RttTensor], attrs: Attrs, backward: Backward | None) -> None:
    for tape in state.tapes:
        if result.node.kind.is_float and any(x.node in tape.tracked for x in inputs):
            tape.tracked.add(result.node)
            tape.records.append(Record(result.copy(), op, [x.copy() for x in inputs], attrs, backward))
