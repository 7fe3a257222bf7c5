"""From nodes to a program."""

from collections.abc import Iterable, Sequence

import numpy as np

from mpctensor.graph.node import Node
from mpctensor.graph.plan import flatten
from mpctensor.graph.special import Array
from mpctensor.transport.streams import serialise


class Draft:
    """The program that computes some nodes."""

    def __init__(self, order: Sequence[Node]) -> None:
        instructions, self._nodes, self.positions = flatten(order)
        self.labels = [node.label for node in self._nodes]
        self.program = serialise(instructions)

    def leaves(self, op: str) -> list[Node]:
        return [node for node in self._nodes if node.op == op]

    def values(self, op: str) -> list:
        return [node.value for node in self.leaves(op)]

    def places(self, nodes: Iterable[Node]) -> list[int]:
        return [self.positions[node] for node in nodes]

    def public_bytes(self) -> bytes:
        return b"".join(raw_values(self.leaves("public")))  # type: ignore[arg-type]


def raw_values(publics: Sequence[Node]) -> list[Array]:
    return [np.ravel(node.value).view(np.uint8) for node in publics]
