"""Attention masks: huge negative public constants, which softmax, exp and max must treat as "left out".

No ring holds minus infinity. So these ops rebuild the steps that brought the mask in, with a stand-in
that is far below any value in range.
"""

import numpy as np

from mpctensor.graph.kinds import Kind
from mpctensor.graph.node import Node
from mpctensor.ops.core import apply, constant, kind, mask_size, undefined_where
from mpctensor.ops.elementwise import where
from mpctensor.tensor import RttTensor


def _stand_in(of: Kind) -> float:
    return -256 * mask_size(of)


def with_finite_masks(x: RttTensor) -> tuple[RttTensor, bool]:
    """`x` with stand-ins for its masks, and whether any of them was infinite."""
    rebuilt: dict[Node, RttTensor] = {}
    infinite = False

    def rebuild(node: Node) -> RttTensor:
        nonlocal infinite
        if node.is_public and node.kind.is_float:
            infinite |= bool(np.isneginf(node.value).any())
            if node.value.min(initial=0) < _stand_in(node.kind):
                return constant(np.maximum(node.value, _stand_in(node.kind)), node.kind)
        if not node.masked:
            return RttTensor(node)
        if node not in rebuilt:
            if node.op == "multiply":
                mask, flags = sorted(node.masked, key=lambda source: not source.is_public)
                chosen = RttTensor(flags) >= 1
                rebuilt[node] = where(chosen, rebuild(mask), _fraction_of(mask, where(chosen, 0, RttTensor(flags))))
            else:
                rebuilt[node] = apply(node.op, *map(rebuild, node.masked), attrs=node.attrs)
            rebuilt[node].node.masked = ()
        return rebuilt[node]

    return (rebuild(x.node), infinite) if x.node.masked else (x, False)


def _fraction_of(mask: Node, weights: RttTensor) -> RttTensor:
    """The mask times weights other than 1. Where that is out of range, it overflows as any product would."""
    product = weights * constant(np.maximum(mask.value, -mask_size(mask.kind) * 2.0 ** (mask.kind.fraction + 2)), mask.kind)
    product.node.masked = ()
    return product


def undefined_if_masked(peak: RttTensor, x: RttTensor) -> RttTensor:
    """`x`, undefined where a maximum `peak` is a stand-in because everything was masked."""
    return undefined_where(peak < _stand_in(kind(peak)) / 2, x)
