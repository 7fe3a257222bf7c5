"""Each primitive of the graph, on shares."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from mpctensor.fixed import (
    casts,
    comparisons,
    contraction,
    division,
    functions,
    linear,
    number,
    powers,
    products,
    sorting,
)
from mpctensor.fixed.number import FULL_INTEGER, Fixed, Operand
from mpctensor.graph.kinds import BOOL, INT, KINDS, ORDER, Kind
from mpctensor.graph.primitives import PRIMITIVES, UNKNOWN, Attrs, Family, Type
from mpctensor.protocol import bitwise, boolean, permutation
from mpctensor.protocol.party import Party
from mpctensor.protocol.permutation import Permutation
from mpctensor.protocol.scheduler import Step
from mpctensor.protocol.shares import Bits, concatenate
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.words import Words

Value = Fixed | Bits | Permutation | Words


def _size(attribute: int) -> int | None:
    return None if attribute == UNKNOWN else attribute


def _kind(*operands: Value) -> Kind:
    return next(x.kind for x in operands if isinstance(x, Fixed))


def _bits(p: Party, x: Bits | Words) -> Bits:
    return x if isinstance(x, Bits) else Bits.public(p, x)


async def _local(value: Value) -> Value:
    return value


async def _and(p: Party, x: Bits | Words, y: Bits | Words) -> Bits:
    if isinstance(x, Bits) and isinstance(y, Bits):
        return await boolean.logical_and(p, x, y)
    secret, known = (x, y) if isinstance(x, Bits) else (y, x)
    return _bits(p, secret).map(lambda array: array & known)


async def _integer_and(p: Party, x: Operand, y: Operand) -> Fixed:
    x, y = await linear.align(p, [x, y], INT, max)
    top = min(FULL_INTEGER, 1 << max(x.top, y.top).bit_length())
    return x.holding(await bitwise.bitwise_and(p, x.share, y.share), top=top)


async def _all(p: Party, x: Bits, axes: Attrs, result: Type) -> Bits:
    rows = x.map(lambda array: np.moveaxis(array, axes, range(len(axes))).reshape(-1, *result.shape))
    return await boolean.logical_all(p, rows)


async def _concat(p: Party, parts: Any, axis: int, kind: Kind) -> Value:
    if kind is BOOL:
        return concatenate([_bits(p, part) for part in parts], axis)
    return await linear.join(p, parts, kind, axis)


async def _mean(p: Party, x: Fixed, axes: Attrs) -> Fixed:
    terms = max(1, prod(x.shape[axis] for axis in axes))
    return await products.scale_by(p, await linear.total(p, x, axes), np.array(1 / terms), keep_precision=False)


async def _divide(p: Party, x: Any, y: Any, attrs: Attrs, kind: Kind) -> Fixed:
    if not isinstance(y, Fixed):
        raise ValueError("a public divisor must be sent as a factor")
    return await division.divide(p, x, y, kind, _size(attrs[1]), bool(attrs[2]))


async def _scatter_add(p: Party, x: Fixed, rows: Words, length: int) -> Fixed:
    terms = int(np.unique(rows, return_counts=True)[1].max(initial=1))
    return await linear.accumulate(p, x, terms, lambda array: ring.scatter_add(array, rows, length))


async def _permute(p: Party, x: Fixed | Words, order: Permutation, kind: Kind, inverse: bool) -> Fixed:
    (x,) = await linear.align(p, [x], kind, max)
    rows = x.share.reshape((-1, prod(x.shape[2:])))
    return x.holding((await permutation.permute(p, order, rows, inverse)).reshape(x.shape))


def _assume(x: Fixed, size: int) -> Fixed:
    # Rounding may put a value a few units past what the caller knows of the exact one.
    bound = 1 << max(0, size + x.scale)
    return x.holding(x.share, top=min(x.top, bound + (bound >> 8) + 4 * (x.scale > 0)))


def _each(protocol: Callable[..., Step[Value]], name: str) -> Callable[..., Step[Value]]:
    return lambda p, attrs, result, x: protocol(p, x, name)


_SECURE: dict[str, Callable[..., Step[Value]]] = {
    "add": lambda p, attrs, result, x, y: linear.add(p, x, y, result.kind),
    "subtract": lambda p, attrs, result, x, y: linear.add(p, x, y, result.kind, subtract=True),
    "negative": lambda p, attrs, result, x: _local(linear.negated(x)),
    "multiply": lambda p, attrs, result, x, y: products.multiply(p, x, y, result.kind),
    "divide": lambda p, attrs, result, x, y: _divide(p, x, y, attrs, result.kind),
    "floor_divide": lambda p, attrs, result, x, y: division.floor_divide(p, x, y, result.kind, False),
    "remainder": lambda p, attrs, result, x, y: division.floor_divide(p, x, y, result.kind, True),
    "less": lambda p, attrs, result, x, y: comparisons.less(p, x, y, _kind(x, y)),
    "equal": lambda p, attrs, result, x, y: comparisons.equal(p, x, y, _kind(x, y)),
    "select": lambda p, attrs, result, condition, x, y: linear.select(p, condition, x, y, result.kind),
    "and": lambda p, attrs, result, x, y: (_and if result.kind is BOOL else _integer_and)(p, x, y),
    "xor": lambda p, attrs, result, x, y: _local(_bits(p, x) ^ _bits(p, y)),
    "all": lambda p, attrs, result, x: _all(p, x, attrs, result),
    "cast": lambda p, attrs, result, x: (casts.from_bits if isinstance(x, Bits) else casts.cast)(
        p, x, result.kind, *attrs[1:]
    ),
    "floor": lambda p, attrs, result, x: casts.floor(p, x),
    "settle": lambda p, attrs, result, x: _local(x) if x.kind is INT else number.settle(p, x),
    "assume": lambda p, attrs, result, x: _local(_assume(x, attrs[0])),
    "exp": lambda p, attrs, result, x: functions.exponential(p, x, attrs[0], bool(attrs[1])),
    "log": lambda p, attrs, result, x: powers.logarithm(p, x),
    "arctan": lambda p, attrs, result, x: functions.arctan(p, x),
    "sqrt": lambda p, attrs, result, x: powers.root(p, x, "sqrt", KINDS[attrs[0]].accuracy),
    "rsqrt": lambda p, attrs, result, x: powers.root(p, x, "rsqrt", KINDS[attrs[0]].accuracy),
    "confine": lambda p, attrs, result, x: number.confine_to(p, x, attrs[0]),
    **{name: _each(functions.periodic, name) for name in ("sin", "cos")},
    **{name: _each(functions.saturating, name) for name in functions.SATURATING},
    "concat": lambda p, attrs, result, *parts: _concat(p, parts, attrs[0], result.kind),
    "sum": lambda p, attrs, result, x: linear.total(p, x, attrs),
    "mean": lambda p, attrs, result, x: _mean(p, x, attrs),
    "cumsum": lambda p, attrs, result, x: linear.accumulate(
        p, x, x.shape[attrs[0]], partial(ring.running_total, axis=attrs[0])
    ),
    "scatter_add": lambda p, attrs, result, x, rows: _scatter_add(p, x, rows, attrs[0]),
    "contract": lambda p, attrs, result, x, y: contraction.contract(p, x, y, result.kind, *attrs),
    "order": lambda p, attrs, result, keys: sorting.stable_order(p, keys),
    "shuffle": lambda p, attrs, result: _local(permutation.random_permutation(p, *attrs)),
    "permute": lambda p, attrs, result, x, order: _permute(p, x, order, result.kind, bool(attrs[0])),
}


def _constant(p: Party, op: str, result: Type) -> Value:
    """The result of a primitive with an empty input or result, which no secret affects."""
    if result.kind is ORDER:
        return permutation.random_permutation(p, *result.shape)
    if result.kind is BOOL:
        return Bits.public(p, np.full(result.shape, op == "all"))
    return number.from_public(p, np.zeros(result.shape, np.int64), result.kind, 0)


def run(p: Party, op: str, attrs: Attrs, result: Type, inputs: list[Any]) -> Step[Value]:
    if 0 in result.shape or (op != "concat" and any(0 in getattr(x, "shape", ()) for x in inputs)):
        return _local(_constant(p, op, result))
    primitive = PRIMITIVES[op]
    if primitive.family is Family.MOVE:
        return _local(inputs[0].map(lambda array: primitive.reference(attrs, array, *inputs[1:])))
    return _SECURE[op](p, attrs, result, *inputs)
