"""The reference path: each primitive as one NumPy call, in float64."""

from collections import Counter
from collections.abc import Sequence

from mpctensor.client.session import Session
from mpctensor.graph.node import Node, compute, in_order, to_keep
from mpctensor.graph.special import Array


class Plaintext(Session):
    is_secure = False

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        order = in_order([*keep, *reveal])
        kept = to_keep(order)
        uses = Counter([*kept, *reveal, *(source for node in order for source in node.inputs)])
        values: dict[Node, Array] = {}
        for node in order:
            if node.value is not None:
                values[node] = node.value.astype(node.kind.plain_dtype, copy=False)
                continue
            values[node] = compute(node.op, node.attrs, [values[source] for source in node.inputs])
            for source in node.inputs:
                uses[source] -= 1
                if not uses[source]:
                    del values[source]
        for node in kept:
            node.become_held(values[node])
        return [values[node].copy() for node in reveal]


def plaintext() -> Plaintext:
    """Run the same script on NumPy in float64, with no parties."""
    return Plaintext()
