"""Sending recorded ops to a session."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpctensor.client.session import Session
from mpctensor.errors import DomainError
from mpctensor.graph.kinds import BOOL
from mpctensor.graph.node import Node, make, public
from mpctensor.graph.special import Array, first_position
from mpctensor.tensor import RttTensor

# Each op adds this much to its session's backlog, and each input its bytes.
NODE_BACKLOG = 1 << 15
MAX_BACKLOG = 1 << 28


def tensors_in(value: Any) -> Iterator[RttTensor]:
    """The tensors in nested lists, tuples and dicts."""
    if isinstance(value, RttTensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def _by_session(nodes: list[Node]) -> dict[Session, list[Node]]:
    groups: dict[Session, list[Node]] = {}
    for node in nodes:
        if node.session is not None:
            groups.setdefault(node.session, []).append(node)
    return groups


def evaluate(*tensors: Any) -> None:
    """Compute tensors, or lists and dicts of them, and leave them shared at the parties."""
    for value in tensors:
        if not isinstance(value, RttTensor | list | tuple | dict):
            raise TypeError(f"mt.evaluate takes tensors, not {type(value).__name__}")
    for session, nodes in _by_session([x.node for x in tensors_in(tensors) if x.node.op != "held"]).items():
        session.run(nodes)


def flush(session: Session) -> None:
    """Compute all that is recorded, so that a long loop's graph stays small. Masks wait for their softmax."""
    session.run([node for node in list(session.live) if node.op != "held" and not node.masked])


def for_receiver(node: Node) -> tuple[Node, Node | None]:
    """The nodes whose values a receiver gets. The stand-in under an invalid element could tell more, so it goes."""
    marks = node.invalid
    if marks is None or not node.session.is_secure:
        return node, marks
    if node.kind is BOOL:
        return make("and", (node, make("xor", (marks, public(True, BOOL))))), marks
    return make("select", (marks, public(0, node.kind), node)), marks


def reveal(*tensors: RttTensor) -> list[Array]:
    """Compute tensors in one job, and rebuild them at this client."""
    for value in tensors:
        if not isinstance(value, RttTensor):
            raise TypeError(f"mt.reveal takes tensors, not {type(value).__name__}")
    pairs = [for_receiver(x.node) for x in tensors]
    nodes = list(dict.fromkeys(node for pair in pairs for node in pair if node is not None))
    values = {node: node.value.astype(node.kind.dtype) for node in nodes if node.is_public}
    for session, group in _by_session(nodes).items():
        values |= zip(group, session.run((), group), strict=True)
    return [with_marks(values[node], None if marks is None else values[marks]) for node, marks in pairs]


def with_marks(value: Array, marks: Array | None) -> Array:
    if marks is None or not (value.size and marks.any()):
        return value
    if value.dtype.kind == "f":
        return np.where(marks & np.isfinite(value), np.nan, value)
    position = first_position(np.broadcast_to(marks, value.shape))
    raise DomainError(
        f"the element at {position} depends on an undefined value, such as a division by zero, the log of a "
        "negative number or an index out of range; guard it with np.where"
    )
