"""Computations that are fixed in advance, and so can be approved or published."""

from collections.abc import Mapping, Sequence

from mpctensor.client.connection import Connection
from mpctensor.client.draft import Draft, raw_values
from mpctensor.client.session import Session
from mpctensor.graph import plan
from mpctensor.graph.node import Node, make
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import Array
from mpctensor.ops.running import for_receiver, with_marks
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import deserialise


class Recording(Session):
    """A session in which nothing runs, so that all its ops stay one graph."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.connection = connection

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        if reveal:
            raise RuntimeError("nothing runs while a job is recorded; name the result with job.reveal")
        return []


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


def frozen(draft: Draft, input_names: Sequence[str] = ()) -> wire_pb2.Computation:
    return wire_pb2.Computation(job=draft.job, publics=b"".join(raw_values(draft.leaves("public"))), inputs=input_names)  # type: ignore[arg-type]


def _named_inputs(
    computation: wire_pb2.Computation, steps: list[plan.Instruction], types: list[Type]
) -> dict[str, Type]:
    inputs = [type for type, step in zip(types, steps, strict=True) if step.op == "input"]
    return dict(zip(computation.inputs, inputs, strict=True))


def input_types(computation: wire_pb2.Computation) -> dict[str, Type]:
    steps = deserialise(computation.job.program)
    return _named_inputs(computation, steps, plan.check(steps))


def run_computation(
    session: Connection,
    computation: wire_pb2.Computation,
    results: Sequence[wire_pb2.Named],
    inputs: Mapping[str, Array],
) -> dict[str, Array]:
    job = wire_pb2.Job()
    job.CopyFrom(computation.job)
    job.reveal.extend(position for result in results for position in result.positions)
    instructions = deserialise(job.program)
    types = plan.check(instructions)
    values = [(inputs[name], type.kind) for name, type in _named_inputs(computation, instructions, types).items()]
    revealed = [types[position] for position in job.reveal]
    outputs = iter(session.submit(job, [computation.publics], values, revealed, [step.op for step in instructions]))
    return {r.name: with_marks(next(outputs), next(outputs) if len(r.positions) > 1 else None) for r in results}
