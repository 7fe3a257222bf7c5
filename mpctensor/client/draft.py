"""From nodes to a job."""

from collections.abc import Sequence

import numpy as np

from mpctensor.graph.node import Node
from mpctensor.graph.plan import flatten
from mpctensor.graph.special import Array
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import serialise


class Draft:
    """The job that computes some nodes, to which the caller adds what to keep, store or reveal."""

    def __init__(self, order: Sequence[Node]) -> None:
        instructions, self._nodes, self.positions = flatten(order)
        self.labels = [node.label for node in self._nodes]
        held, stored = ([node.value for node in self.leaves(op)] for op in ("held", "stored"))
        self.job = wire_pb2.Job(program=serialise(instructions), held=held, stored=stored)

    def leaves(self, op: str) -> list[Node]:
        return [node for node in self._nodes if node.op == op]


def raw_values(publics: Sequence[Node]) -> list[Array]:
    return [np.ravel(node.value).view(np.uint8) for node in publics]
