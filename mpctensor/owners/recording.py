"""Computations that are fixed in advance, and so can be approved or published."""

from collections.abc import Sequence
from typing import Any

from mpctensor.client.connection import Connection, Inputs
from mpctensor.client.session import Session
from mpctensor.graph.node import Node, make
from mpctensor.graph.plan import Plan
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import Array
from mpctensor.ops.running import for_receiver, with_marks
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.computation import positions_of


class Recording(Session):
    """A session in which nothing runs, so that all its ops stay one graph."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.identity = connection, object()
        super().__init__()

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        if reveal:
            raise RuntimeError("nothing runs while a job is recorded; name the result with job.reveal")
        return []


def leaf(session: Session, op: str, type: Type, value: Any) -> Node:
    node = Node(op, type, value=value)
    node.session = session
    return node


def secret_parts(node: Node, marks: Node | None) -> list[Node]:
    """A value and its marks, as nodes that the parties can return or store."""
    if node.is_public:
        raise ValueError("this value is public, so there is nothing for the parties to keep or reveal")
    if marks is not None and marks.is_public:
        never = make("xor", (node, node)) if node.kind is marks.kind else make("less", (node, node))
        marks = make("xor", (never, marks))
    return [node] if marks is None else [node, marks]


def result_parts(x: RttTensor) -> list[Node]:
    return secret_parts(*for_receiver(x.node))


def run_recorded(
    session: Connection,
    request: wire_pb2.Request,
    plan: Plan,
    results: Sequence[wire_pb2.Release | wire_pb2.Value],
    publics: bytes = b"",
    inputs: Inputs = (),
) -> dict[str, Array]:
    types, labels = [plan.types[i] for i in positions_of(results)], [step.op for step in plan.instructions]
    outputs = iter(session.submit(request, [publics], inputs, types, labels).outputs)
    return {r.name: with_marks(next(outputs), next(outputs) if len(r.positions) > 1 else None) for r in results}
