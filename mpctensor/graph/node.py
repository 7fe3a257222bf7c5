"""The lazy graph."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from mpctensor.graph.kinds import Kind
from mpctensor.graph.primitives import PRIMITIVES, Attrs, Shape, Type
from mpctensor.graph.special import Array

MAX_ELEMENTS = 1 << 31


class Node:
    """A value: a primitive applied to other nodes, or a leaf.

    The leaves are `public` and `input`, which carry their `value`, `stored`, and `held`, which is what
    any node becomes once its session has computed and kept it.
    """

    __slots__ = ("attrs", "inputs", "invalid", "kind", "label", "masked", "op", "session", "shape", "users", "value")

    def __init__(self, op: str, type: Type, inputs: tuple["Node", ...] = (), attrs: Attrs = (), value: Any = None):
        self.op, self.inputs, self.attrs, self.value = op, inputs, attrs, value
        self.shape: Shape = type.shape
        self.kind: Kind = type.kind
        self.session: Any = None
        self.label = op
        self.invalid: Node | None = None
        """Bits, broadcastable to the shape, that mark elements with no finite value."""
        self.masked: tuple[Node, ...] = ()
        """The inputs as given, if a huge negative constant such as an attention mask is among or behind them."""
        self.users = 0
        """The tensors and nodes that refer to this one. A job keeps what has users outside it."""
        for source in inputs:
            source.users += 1
            if source.session is not None:
                if self.session not in (None, source.session):
                    raise ValueError("these tensors belong to different connections")
                self.session = source.session

    def __del__(self) -> None:
        for source in self.sources:
            source.users -= 1
        if self.op == "held":
            self.session.release(self.value)

    def __repr__(self) -> str:
        return f"Node({self.op}, {self.shape}, {self.kind})"

    @property
    def sources(self) -> tuple["Node", ...]:
        return self.inputs if self.invalid is None else (*self.inputs, self.invalid)

    @property
    def type(self) -> Type:
        return Type(self.shape, self.kind)

    @property
    def is_public(self) -> bool:
        return self.op == "public"

    def count_tensor(self, change: int) -> None:
        """Note that a tensor began (1) or ceased (-1) to refer to this node."""
        self.users += change
        if self.session is not None:
            live = self.session.live
            live[self] = live.get(self, 0) + change
            if not live[self]:
                del live[self]

    def mark_invalid(self, bits: "Node | None") -> "Node":
        """Only for a node that nothing uses yet."""
        if bits is not None and not (bits.is_public and not bits.value.any()):
            bits.users += 1
            if self.invalid is not None:
                self.invalid.users -= 1
            self.invalid = bits
        return self

    def become_held(self, handle: Any) -> None:
        for source in self.inputs:
            source.users -= 1
        self.op, self.inputs, self.attrs, self.value, self.masked = "held", (), (), handle, ()


def public(value: Any, kind: Kind) -> Node:
    array = np.asarray(value, kind.plain_dtype)
    return Node("public", Type(array.shape, kind), value=array)


def check_size(shape: Shape) -> None:
    if prod(shape) > MAX_ELEMENTS or max(shape, default=0) > MAX_ELEMENTS:
        raise ValueError(f"a tensor of shape {shape} is past the limit of {MAX_ELEMENTS} elements")


def compute(op: str, attrs: Attrs, arrays: Iterable[Array]) -> Array:
    """A primitive in NumPy."""
    with np.errstate(all="ignore"):
        return np.asarray(PRIMITIVES[op].reference(attrs, *arrays))


def make(op: str, inputs: tuple[Node, ...], attrs: Attrs = ()) -> Node:
    """Apply a primitive. On public inputs it is computed at once."""
    result = PRIMITIVES[op].infer(attrs, *[x.type for x in inputs])
    check_size(result.shape)
    if inputs and all(x.is_public for x in inputs):
        return public(compute(op, attrs, [x.value for x in inputs]), result.kind)
    return Node(op, result, inputs, attrs)


def in_order(targets: Iterable[Node]) -> list[Node]:
    """The targets and all that they depend on, each after its sources."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(list(targets))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend([(source, False) for source in reversed(node.sources) if source not in seen])
    return order


def to_keep(order: list[Node]) -> list[Node]:
    """The nodes of a job that something outside it still refers to."""
    inside = dict.fromkeys(order, 0)
    for node in order:
        for source in node.sources:
            inside[source] += 1
    kept = {node for node in order if node.users > inside[node]}
    kept |= {node.invalid for node in kept if node.invalid is not None}
    return [node for node in order if node in kept and node.op not in ("public", "held")]
