"""Reverse-mode gradients over the tape that ops leave."""

from collections.abc import Callable
from functools import wraps
from math import frexp
from typing import Any

import numpy as np

from mpctensor.graph.node import Node
from mpctensor.ops import core
from mpctensor.ops.core import constant, identity, kind, lift
from mpctensor.ops.gradients import backward_of
from mpctensor.ops.reductions import count_of
from mpctensor.ops.shapes import broadcast_to
from mpctensor.ops.tracing import Record, Tape, setting, state
from mpctensor.tensor import RttTensor

# A mean makes every gradient behind it small. Up to this many bits of such factors are applied last, so
# that the backward pass keeps its digits without a larger ring.
_DEFERRED_BITS = 8
_USER_RULE = "custom_gradient"


def map_tree(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to the leaves of nested lists, tuples and dicts of the same structure."""
    if isinstance(tree, dict):
        return {key: map_tree(function, value, *(other[key] for other in others)) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        items = [map_tree(function, *parts) for parts in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree, *others)


def _shrinkage(record: Record, tracked: set[Node]) -> int:
    """The whole bits by which a step's public factor shrinks its gradient."""
    factor = 1.0
    if record.op == "mean":
        factor = 1 / count_of(record.inputs[0], record.attrs)
    elif record.op == "multiply":
        factors = [x.node.value.item() for x in record.inputs if x.is_public and x.size == 1 and x.node not in tracked]
        factor = factors[0] if factors else 1.0
    return max(0, 1 - frexp(factor)[1]) if factor else 0


def _scaled(x: RttTensor, bits: int) -> RttTensor:
    return x * 2.0**bits if bits else x


def _backpropagate(tape: Tape, loss: RttTensor) -> dict[Node, tuple[RttTensor, int]]:
    """Each tracked node's gradient, as a tensor and the bits by which that is still too large."""
    gradients = {loss.node: (constant(np.ones(loss.shape), kind(loss)), 0)}
    for record in reversed(tape.records):
        if record.result.node not in gradients:
            continue
        g, deferred = gradients.pop(record.result.node)
        with setting(label=f"gradient of {record.result.node.label}"):
            wanted = [x.node in tape.tracked for x in record.inputs]
            more = min(_shrinkage(record, tape.tracked), _DEFERRED_BITS - deferred)
            if record.op == _USER_RULE:
                more = -deferred  # a user's rule need not be linear
            for x, part in zip(record.inputs, backward_of(record, g, wanted, more), strict=True):
                if part is None or x.node not in tape.tracked:
                    continue
                bits = deferred + more
                if x.node in gradients:
                    other, other_bits = gradients[x.node]
                    common = max(bits, other_bits)
                    part, bits = _scaled(part, common - bits) + _scaled(other, common - other_bits), common
                gradients[x.node] = part, bits
    return gradients


def value_and_grad(fn: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Any:
    """A function that returns `fn`'s scalar value and its gradient with respect to the arguments `argnums`.

    Those may be tensors, arrays, or lists and dicts of them. With `has_aux`, `fn` returns `(loss, anything)`.
    """
    positions = (argnums,) if isinstance(argnums, int) else tuple(argnums)

    @wraps(fn)
    def both(*args: Any, **options: Any) -> Any:
        tape, arguments = Tape(set()), list(args)

        def track(value: Any) -> RttTensor:
            x = identity(lift(value))
            if not kind(x).is_float:
                raise TypeError(f"gradients need float32 or float64 arguments, not {x.dtype}; cast it first")
            tape.tracked.add(x.node)
            return x

        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
        inputs = {position % len(args): map_tree(track, args[position]) for position in positions}
        for position, tree in inputs.items():
            arguments[position] = map_tree(RttTensor.copy, tree)
        with setting(tapes=(*state.tapes, tape)):
            output = fn(*arguments, **options)
        loss = output[0] if has_aux else output
        if not isinstance(loss, RttTensor) or not kind(loss).is_float:
            raise TypeError(f"the function must return a float tensor, not {getattr(loss, 'dtype', type(loss))}")
        if loss.shape:
            raise ValueError(f"the loss must be a scalar, not of shape {loss.shape}; take its sum or mean")
        gradients = _backpropagate(tape, loss)

        def gradient(x: RttTensor) -> RttTensor:
            g, deferred = gradients.get(x.node) or (constant(0, kind(x)), 0)
            return broadcast_to(_scaled(g, -deferred), x.shape).copy()

        results = tuple(map_tree(gradient, inputs[position % len(args)]) for position in positions)
        return output, results[0] if isinstance(argnums, int) else results

    return both


def grad(fn: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Any:
    """As `value_and_grad`, without the value. With `has_aux` it returns `(gradient, anything)`."""
    both = value_and_grad(fn, argnums, has_aux)

    @wraps(fn)
    def gradient(*args: Any, **options: Any) -> Any:
        output, gradients = both(*args, **options)
        return (gradients, output[1]) if has_aux else gradients

    return gradient


def custom_gradient(fn: Callable[..., Any]) -> Callable[..., RttTensor]:
    """Decorates `fn(*tensors) -> (result, backward)`. `backward(g)` gives each argument's gradient, or None."""

    @wraps(fn)
    def call(*args: Any, **options: Any) -> RttTensor:
        inputs = [lift(arg) for arg in args]
        operands = [arg if type(arg) in (int, float, bool) else x for arg, x in zip(args, inputs, strict=True)]
        with setting(tapes=()):
            result, backward = fn(*operands, **options)

        def checked(g: RttTensor) -> list[RttTensor | None]:
            parts = backward(g)
            parts = [
                part if part is None else lift(part) for part in (parts if type(parts) in (list, tuple) else [parts])
            ]
            if len(parts) != len(inputs) or any(
                p is not None and p.shape != x.shape for p, x in zip(parts, inputs, strict=True)
            ):
                raise ValueError(f"the custom gradient of {fn.__name__} must give one tensor of each argument's shape")
            return [p if p is None else core.cast(p, kind(x)) for p, x in zip(parts, inputs, strict=True)]

        return core.with_gradient(result, inputs, checked, _USER_RULE)

    return call


def stop_gradient(x: Any) -> RttTensor:
    """`x`, treated as a constant by `grad`."""
    with setting(tapes=()):
        return identity(lift(x))
