"""A program as a list of instructions: written from nodes at the client, and checked at each party."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mpctensor.graph.kinds import KINDS, ORDER
from mpctensor.graph.node import Node, check_size
from mpctensor.graph.primitives import PRIMITIVES, Attrs, Family, Type

LEAVES = ("public", "input", "held", "stored")
MAX_INSTRUCTIONS = 500_000
MAX_AXES = 32
# Public floats beyond this would ask for rings of thousands of bits.
LARGEST_PUBLIC = 2.0**200


class Instruction(NamedTuple):
    """A leaf's attributes are its kind and then its shape."""

    op: str
    inputs: tuple[int, ...]
    attrs: Attrs


@dataclass(frozen=True)
class Plan:
    """A program that has been checked."""

    instructions: list[Instruction]
    types: list[Type]
    consumers: list[list[int]]

    @cached_property
    def _leaves(self) -> dict[str, tuple[int, ...]]:
        return {op: tuple(i for i, step in enumerate(self.instructions) if step.op == op) for op in LEAVES}

    def leaves(self, op: str) -> tuple[int, ...]:
        return self._leaves[op]


def flatten(order: Iterable[Node]) -> tuple[list[Instruction], list[Node], dict[Node, int]]:
    """The instructions, the node behind each, and each node's position. Work that appears twice is merged."""
    instructions: list[Instruction] = []
    nodes: list[Node] = []
    positions: dict[Node, int] = {}
    known: dict[object, int] = {}
    for node in order:
        key: object
        if node.op in LEAVES:
            instruction = Instruction(node.op, (), (KINDS.index(node.kind), *node.shape))
            key = (instruction, node.value.tobytes()) if node.is_public and node.value.size == 1 else node
        else:
            instruction = Instruction(node.op, tuple([positions[x] for x in node.inputs]), node.attrs)
            key = instruction if node.inputs else node
        positions[node] = known.setdefault(key, len(instructions))
        if positions[node] == len(instructions):
            instructions.append(instruction)
            nodes.append(node)
    return instructions, nodes, positions


def _type_of(instruction: Instruction, earlier: Sequence[Instruction], types: list[Type]) -> Type:
    op, inputs, attrs = instruction
    if op in LEAVES:
        if inputs or not attrs or min(attrs) < 0 or attrs[0] >= len(KINDS):
            raise ValueError("malformed leaf")
        if KINDS[attrs[0]] is ORDER and op != "held":
            raise ValueError("an order can only be computed")
        return Type(attrs[1:], KINDS[attrs[0]])
    if op not in PRIMITIVES:
        raise ValueError("unknown primitive")
    if any(source >= len(types) for source in inputs):
        raise ValueError("an input comes after its use")
    secret = [earlier[source].op != "public" for source in inputs]
    indexed = PRIMITIVES[op].family is Family.MOVE or op == "scatter_add"
    if (inputs and not any(secret)) or (indexed and any(secret[1:])):
        raise ValueError("the wrong inputs are public")
    return PRIMITIVES[op].infer(attrs, *[types[source] for source in inputs])


def check(instructions: list[Instruction]) -> Plan:
    """Raises ValueError unless the program is well formed."""
    if len(instructions) > MAX_INSTRUCTIONS:
        raise ValueError(f"the program has {len(instructions)} steps; the limit is {MAX_INSTRUCTIONS}")
    types: list[Type] = []
    consumers: list[list[int]] = [[] for _ in instructions]
    for position, instruction in enumerate(instructions):
        try:
            result = _type_of(instruction, instructions, types)
            check_size(result.shape)
            if len(result.shape) > MAX_AXES:
                raise ValueError(f"more than {MAX_AXES} axes")
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise ValueError(f"step {position} ({instruction.op[:40]!r}) is invalid: {error}") from None
        types.append(result)
        for source in instruction.inputs:
            consumers[source].append(position)
    return Plan(instructions, types, consumers)
