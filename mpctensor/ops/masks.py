"""Attention masks: huge negative public constants, which softmax, exp and max must treat as "left out".

No ring holds minus infinity. So these ops rebuild the steps that brought the mask in, with a stand-in
that is far below any value in range.
"""

import numpy as np

from mpctensor.graph.kinds import Kind
from mpctensor.graph.node import Node
from mpctensor.ops.core import apply, constant, kind, mask_size, undefined_where
from mpctensor.tensor import RttTensor


def _stand_in(of: Kind) -> float:
    return -256 * mask_size(of)


def _unmarked(x: RttTensor) -> RttTensor:
    x.node.masked = ()
    return x


def with_finite_masks(x: RttTensor) -> tuple[RttTensor, set[float]]:
    """`x` with stand-ins for its masks, and the values that they stand for."""
    rebuilt: dict[Node, RttTensor] = {}
    replaced: set[float] = set()

    def rebuild(node: Node) -> RttTensor:
        if node.is_public and node.kind.is_float and (low := node.value[node.value < _stand_in(node.kind)]).size:
            replaced.update(np.unique(low).tolist())
            return constant(np.maximum(node.value, _stand_in(node.kind)), node.kind)
        if not node.masked:
            return RttTensor(node)
        if node not in rebuilt:
            if node.op == "multiply":
                mask, weights = sorted(node.masked, key=lambda source: not source.is_public)
                rebuilt[node] = _weighted(rebuild(mask), mask, RttTensor(weights))
            elif node.op == "cast":
                hidden = is_stand_in(source := rebuild(node.masked[0]))
                shown = apply("cast", apply("select", hidden, constant(0, kind(source)), source), attrs=node.attrs)
                rebuilt[node] = _unmarked(apply("select", hidden, constant(_stand_in(node.kind), node.kind), shown))
            else:
                inputs = [rebuild(source) for source in node.masked]
                if node.op == "subtract" and node.masked[1].masked:
                    inputs[1] = undefined_where(is_stand_in(inputs[1]), inputs[1])
                rebuilt[node] = _unmarked(apply(node.op, *inputs, attrs=node.attrs))
        return rebuilt[node]

    return rebuild(x.node) if x.node.masked else x, replaced


def _weighted(stand_in: RttTensor, mask: Node, weights: RttTensor) -> RttTensor:
    """A mask times secret weights, which are mostly 0 or 1. Others overflow as in any product."""
    chosen = weights >= 1
    factor = constant(np.maximum(mask.value, -mask_size(mask.kind) * 2.0 ** (mask.kind.fraction + 2)), mask.kind)
    rest = _unmarked(apply("select", chosen, constant(0, mask.kind), weights) * factor)
    return _unmarked(apply("select", chosen, stand_in, rest))


def is_stand_in(x: RttTensor) -> RttTensor:
    return x < _stand_in(kind(x)) / 2


def with_masks_restored(x: RttTensor, replaced: set[float]) -> RttTensor:
    """The opposite of `with_finite_masks`. If there were several masks, it is unknown which one an element is."""
    if len(replaced) == 1:
        return apply("select", is_stand_in(x), constant(min(replaced), kind(x)), x)
    return undefined_where(is_stand_in(x), x) if replaced else x


def compare(op: str, x: RttTensor, y: RttTensor) -> RttTensor:
    """`less` or `equal`. Code asks whether an element is masked by comparing it with the mask."""
    for masked, other in ((x, y), (y, x)):
        if masked.node.masked and other.is_public and other.size == 1 and other.ndim <= masked.ndim:
            finite, replaced = with_finite_masks(masked)
            if replaced == {other.node.value.item()}:
                hidden = is_stand_in(finite)
                return hidden if op == "equal" else hidden & False if masked is x else ~hidden
    return apply(op, x, y)
