"""The gradient of each primitive. A rule gets `g`, the result `y`, the attributes and the inputs."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from mpctensor.graph.kinds import FLOAT64, WIDE
from mpctensor.graph.primitives import PRIMITIVES, Attrs, Family, groups_of, spread_spans
from mpctensor.ops.contraction import contract
from mpctensor.ops.core import apply, cast, kind, undefined_where
from mpctensor.ops.elementwise import assume_within, quotient, where
from mpctensor.ops.indexed import segment_sum
from mpctensor.ops.reductions import count_of, reduced_shape, running_sum
from mpctensor.ops.shapes import along, broadcast_to, moveaxis, reshaped, spread, sum_to_shape, transposed
from mpctensor.ops.tracing import Record
from mpctensor.ops.transcendental import exp_of_nonpositive
from mpctensor.tensor import RttTensor

Rule = Callable[..., RttTensor]


def _over(g: RttTensor, divisor: RttTensor, result: RttTensor) -> RttTensor:
    """`g / divisor`, in the kind of `result`."""
    return undefined_where(divisor == 0, quotient(g, divisor, kind(result)))


def _by_divisor(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor, divisor: RttTensor) -> RttTensor:
    return _over(-cast(g, WIDE) * cast(y, WIDE), divisor, divisor)


def _gelu(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    x = assume_within(x.clip(-8, 8), 3)
    density = exp_of_nonpositive(x * x * -0.5, extra_bits=3) / math.sqrt(2 * math.pi)
    return g * (0.5 + 0.5 * apply("erf", x / math.sqrt(2)) + x * density)


def _gelu_tanh(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    x, c = assume_within(cast(x.clip(-8, 8), FLOAT64), 3), math.sqrt(8 / math.pi)
    gate = apply("sigmoid", c * (x + 0.044715 * x * x * x))
    return g * cast(gate + x * gate * (1 - gate) * c * (1 + 3 * 0.044715 * x * x), kind(g))


def _erf(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    x = assume_within(x.clip(-8, 8), 3)
    return g * exp_of_nonpositive(-(x * x)) * (2 / math.sqrt(math.pi))


def _unslice(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    return spread(g, attrs[0::3], x.shape, attrs[2::3])


def _unwindow(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    for axis, size, stride, dilation in groups_of(attrs, 4)[::-1]:
        shape = [x.shape[axis] if other == axis else n for other, n in enumerate(g.shape[:-1])]
        unit = np.arange(len(shape)) == axis
        steps = np.where(unit, stride, 1).tolist()
        parts = [spread(g[..., i], (unit * i * dilation).tolist(), shape, steps) for i in range(size)]
        g = reduce(lambda a, b: a + b, parts)
    return g


def _untake(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor, rows: RttTensor) -> RttTensor:
    (axis,) = attrs
    flat = reshaped(g, (*x.shape[:axis], rows.size, *x.shape[axis + 1 :]))
    return moveaxis(segment_sum(moveaxis(flat, axis, 0), rows.ravel(), x.shape[axis]), 0, axis)


def _unsum(g: RttTensor, y: RttTensor, attrs: Attrs, x: RttTensor) -> RttTensor:
    return broadcast_to(reshaped(g, reduced_shape(x, attrs, True)), x.shape)


def _uncontract(side: int) -> Rule:
    def rule(g: RttTensor, y: RttTensor, attrs: Attrs, a: RttTensor, b: RttTensor) -> RttTensor:
        batched, summed = attrs
        split = a.ndim - summed
        left, columns = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim - batched - summed))
        right, result = left[:batched] + left[split:] + columns, left[:split] + columns
        return contract([(a, left), (g, result)], right) if side else contract([(g, result), (b, right)], left)

    return rule


def _same(g: RttTensor, *_: object) -> RttTensor:
    return g


def _negated(g: RttTensor, *_: object) -> RttTensor:
    return -g


# One rule for each input. Steps such as `floor` have none: their gradient is zero.
_RULES: dict[str, Sequence[Rule | None]] = {
    "add": (_same, _same),
    "subtract": (_same, _negated),
    "negative": (_negated,),
    "multiply": (lambda g, y, attrs, a, b: g * b, lambda g, y, attrs, a, b: g * a),
    "divide": (lambda g, y, attrs, a, b: _over(g, b, a), _by_divisor),
    "remainder": (_same, lambda g, y, attrs, a, b: -g * (a // b)),
    "floor_divide": (None, None),
    "floor": (None,),
    "select": (None, lambda g, y, attrs, c, a, b: where(c, g, 0), lambda g, y, attrs, c, a, b: where(c, 0, g)),
    "cast": (lambda g, y, attrs, x: cast(g, kind(x)),),
    **dict.fromkeys(("settle", "assume", "confine"), (_same,)),
    "exp": (lambda g, y, attrs, x: g * y,),
    "log": (lambda g, y, attrs, x: _over(g, x, x),),
    "sqrt": (lambda g, y, attrs, x: _over(g * 0.5, y, x),),
    "rsqrt": (lambda g, y, attrs, x: _by_divisor(g * 0.5, y, attrs, x, x),),
    "sin": (lambda g, y, attrs, x: g * apply("cos", x),),
    "cos": (lambda g, y, attrs, x: -g * apply("sin", x),),
    "arctan": (lambda g, y, attrs, x: g / (1 + x * x),),
    "tanh": (lambda g, y, attrs, x: g * (1 - y * y),),
    "sigmoid": (lambda g, y, attrs, x: g * (y * (1 - y)),),
    "softplus": (lambda g, y, attrs, x: g * apply("sigmoid", x),),
    "erf": (_erf,),
    "gelu": (_gelu,),
    "gelu_tanh": (_gelu_tanh,),
    "reshape": (lambda g, y, attrs, x: reshaped(g, x.shape),),
    "transpose": (lambda g, y, attrs, x: transposed(g, np.argsort(attrs).tolist()),),
    "broadcast": (lambda g, y, attrs, x: sum_to_shape(g, x.shape),),
    "slice": (_unslice,),
    "spread": (lambda g, y, attrs, x: apply("slice", g, attrs=sum(spread_spans(attrs, x.shape), ())),),
    "windows": (_unwindow,),
    "take": (_untake, None),
    "scatter_add": (lambda g, y, attrs, x, rows: apply("take", g, rows, attrs=(0,)), None),
    "sum": (_unsum,),
    "cumsum": (lambda g, y, attrs, x: running_sum(g, attrs[0], exclusive=False, reverse=True),),
    "contract": (_uncontract(0), _uncontract(1)),
    "permute": (lambda g, y, attrs, x, order: apply("permute", g, order, attrs=(1 - attrs[0],)), None),
}


def backward_of(record: Record, g: RttTensor, wanted: Sequence[bool], bits: int) -> Sequence[RttTensor | None]:
    """The gradients of a step's `wanted` inputs, times `2**bits`."""
    op, attrs, inputs = record.op, record.attrs, record.inputs
    if op == "mean":
        return [_unsum(g * (2.0**bits / count_of(inputs[0], attrs)), record.result, attrs, inputs[0])]
    if op == "multiply" and bits:
        # The power of two joins the small factor before either meets the gradient.
        inputs = [x if w else x * 2.0**bits for x, w in zip(inputs, wanted, strict=True)]
    elif bits:
        g = g * 2.0**bits
    if record.backward is not None:
        return record.backward(g)
    if op == "concat":
        ends = list(accumulate(x.shape[attrs[0]] for x in inputs))
        return [along(g, attrs[0], slice(end - x.shape[attrs[0]], end)) for x, end in zip(inputs, ends, strict=True)]
    parts = [
        rule(g, record.result, attrs, *inputs) if rule and w else None
        for rule, w in zip(_RULES[op], wanted, strict=True)
    ]
    if PRIMITIVES[op].family is not Family.ELEMENTWISE:
        return parts
    return [part if part is None else sum_to_shape(part, x.shape) for part, x in zip(parts, inputs, strict=True)]
