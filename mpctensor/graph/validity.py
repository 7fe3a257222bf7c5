"""Tracks the elements that have no finite value, such as `1/0`, as secret bits beside a node.

Such an element holds a harmless number on shares. Its bit follows it through the graph, as NaN would.
"""

from functools import reduce

import numpy as np

from mpctensor.graph.kinds import BOOL, INT, KINDS
from mpctensor.graph.node import Node, make, public
from mpctensor.graph.primitives import PRIMITIVES, Attrs, Family

_INT = (KINDS.index(INT),)


def _not(x: Node) -> Node:
    return make("xor", (x, public(True, BOOL)))


def either(*marks: Node | None) -> Node | None:
    present = list(dict.fromkeys(mark for mark in marks if mark is not None))
    return reduce(lambda x, y: _not(make("and", (_not(x), _not(y)))), present) if present else None


def _in_full(x: Node) -> Node:
    return make("broadcast", (x.invalid or public(False, BOOL),), x.shape)


def _any(x: Node, axes: range | Attrs, after: int = 0) -> Node | None:
    """Whether any element along `axes` is marked. Those axes go, and `after` axes of length one are appended."""
    if x.invalid is None or 0 in x.shape:
        return None
    shape = (1,) * (len(x.shape) - len(x.invalid.shape)) + x.invalid.shape
    marks = _not(make("all", (_not(make("reshape", (x.invalid,), shape)),), tuple(axes)))
    return make("reshape", (marks,), marks.shape + (1,) * after)


def marks_of(op: str, inputs: tuple[Node, ...], attrs: Attrs) -> Node | None:
    """The marks of a primitive's result, from those of its inputs."""
    if all(x.invalid is None for x in inputs):
        return None
    x, family = inputs[0], PRIMITIVES[op].family
    if op == "select":
        first, second = (z.invalid or public(False, BOOL) for z in inputs[1:])
        return either(x.invalid, make("xor", (second, make("and", (x, make("xor", (first, second)))))))
    if family is Family.ELEMENTWISE:
        return either(*[z.invalid for z in inputs])
    if family is Family.MOVE:
        return make(op, (_in_full(x), *inputs[1:]), attrs)
    if op == "concat":
        return make(op, tuple(map(_in_full, inputs)), attrs)
    if op in ("sum", "mean", "all"):
        return _any(x, attrs)
    if op == "contract":
        (batched, summed), y = attrs, inputs[1]
        split, columns = len(x.shape) - summed, len(y.shape) - batched - summed
        in_y = _any(y, range(batched, batched + summed))
        if in_y is not None:
            in_y = make("reshape", (in_y,), in_y.shape[:batched] + (1,) * (split - batched) + in_y.shape[batched:])
        return either(_any(x, range(split, len(x.shape)), after=columns), in_y)
    if op == "order":
        return _any(x, (1,), after=1)
    moved = None
    if x.invalid is not None:
        counts = make(op, (make("cast", (_in_full(x),), _INT), *inputs[1:]), attrs)
        moved = make("less", (public(0, INT), counts))
    # An order whose keys were marked spoils its whole row.
    rows = inputs[-1].invalid if op == "permute" else None
    return either(moved, rows and make("reshape", (rows,), rows.shape + (1,) * (len(x.shape) - 2)))


def finite_part(x: Node, keep_infinity: bool) -> Node:
    """A public operand with zero in place of NaN and infinity, and with those places marked."""
    bad = np.isnan(x.value) if keep_infinity else ~np.isfinite(x.value)
    return public(np.where(bad, 0, x.value), x.kind).mark_invalid(public(bad, BOOL)) if bad.any() else x
