"""The primitives that cross the wire: each one's type rule, and its meaning in NumPy.

A type rule checks everything, because parties run it on programs from untrusted clients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpctensor.graph import special
from mpctensor.graph.kinds import BOOL, FLOAT32, FLOAT64, INT, KINDS, ORDER, WIDE, Kind
from mpctensor.graph.special import Array

Shape = tuple[int, ...]
Attrs = tuple[int, ...]
FLOATS = (FLOAT32, FLOAT64, WIDE)
NUMBERS = (INT, *FLOATS)
VALUES = (BOOL, *NUMBERS)
# As a `size` attribute: nothing is known about the result.
UNKNOWN = -1000


class Type(NamedTuple):
    shape: Shape
    kind: Kind


class Family(Enum):
    ELEMENTWISE = auto()
    MOVE = auto()
    """Only rearranges its first input, so its reference applies to shares as well."""
    OTHER = auto()


@dataclass(frozen=True)
class Primitive:
    name: str
    family: Family
    infer: Callable[..., Type]
    """`(attrs, *input types) -> type`"""
    reference: Callable[..., Any]
    """`(attrs, *arrays) -> array`"""


PRIMITIVES: dict[str, Primitive] = {}


def _define(name: str, family: Family, infer: Callable[..., Type], reference: Callable[..., Any]) -> None:
    PRIMITIVES[name] = Primitive(name, family, infer, reference)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _common_kind(allowed: Sequence[Kind], *operands: Type) -> Kind:
    kind = operands[0].kind
    if kind not in allowed or any(x.kind is not kind for x in operands):
        raise TypeError(f"expected {' or '.join(map(repr, allowed))}, got {[x.kind for x in operands]}")
    return kind


def broadcast(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*shapes) if len(distinct) > 1 else next(iter(distinct), ())


def _kind_at(index: int, allowed: Sequence[Kind]) -> Kind:
    _require(0 <= index < len(KINDS) and KINDS[index] in allowed, "unknown dtype")
    return KINDS[index]


def _elementwise(
    name: str,
    function: Callable[..., Any],
    inputs: int,
    allowed: Sequence[Kind],
    result: Kind | None = None,
    ranges: Sequence[range] = (),
) -> None:
    def infer(attrs: Attrs, *operands: Type) -> Type:
        _require(len(operands) == inputs and len(attrs) == len(ranges), "wrong number of operands")
        _require(all(a in r for a, r in zip(attrs, ranges, strict=True)), "an attribute is out of range")
        return Type(broadcast(*[x.shape for x in operands]), result or _common_kind(allowed, *operands))

    def checked(attrs: Attrs, *operands: Type) -> Type:
        _common_kind(allowed, *operands)
        return infer(attrs, *operands)

    _define(name, Family.ELEMENTWISE, checked if result else infer, lambda attrs, *arrays: function(*arrays))


_SIZES = range(UNKNOWN, 200)
_elementwise("add", np.add, 2, NUMBERS)
_elementwise("subtract", np.subtract, 2, NUMBERS)
_elementwise("negative", np.negative, 1, NUMBERS)
_elementwise("multiply", np.multiply, 2, NUMBERS)
_elementwise("floor_divide", np.floor_divide, 2, NUMBERS)
_elementwise("remainder", np.remainder, 2, NUMBERS)
_elementwise("less", np.less, 2, NUMBERS, BOOL)
_elementwise("equal", np.equal, 2, NUMBERS, BOOL)
_elementwise("and", np.bitwise_and, 2, [BOOL, INT])
_elementwise("xor", np.logical_xor, 2, [BOOL])
_elementwise("floor", np.floor, 1, FLOATS)
# Attributes: extra bits of resolution, and whether the input is known to be at most zero.
_elementwise("exp", np.exp, 1, [FLOAT32, FLOAT64], ranges=[range(33), range(2)])
_elementwise("log", np.log, 1, FLOATS)
# The attribute is the kind whose accuracy is wanted.
_FLOAT_INDICES = range(KINDS.index(FLOAT32), KINDS.index(WIDE) + 1)
_elementwise("sqrt", np.sqrt, 1, FLOATS, ranges=[_FLOAT_INDICES])
_elementwise("rsqrt", lambda x: 1 / np.sqrt(x), 1, FLOATS, ranges=[_FLOAT_INDICES])
# `arctan` is for inputs in [-1, 1].
for _name in ("sin", "cos", "arctan"):
    _elementwise(_name, getattr(np, _name), 1, FLOATS)
_elementwise("tanh", np.tanh, 1, [FLOAT32, FLOAT64])
for _name in ("sigmoid", "softplus", "erf", "gelu", "gelu_tanh"):
    _elementwise(_name, getattr(special, _name), 1, [FLOAT32, FLOAT64])
# Rounds and checks a value as a product would, ahead of a view that repeats its elements.
_elementwise("settle", np.asarray, 1, NUMBERS)
# The caller's knowledge that the value is at most 2**size, which makes later steps cheaper.
_elementwise("assume", np.asarray, 1, NUMBERS, ranges=[range(-64, 200)])
# The same as a check: a larger value is an overflow.
_elementwise("confine", np.asarray, 1, FLOATS, ranges=[range(200)])


def _divide_type(attrs: Attrs, x: Type, y: Type) -> Type:
    """Attributes: the result's kind, a known size of the result, and whether the divisor is known positive."""
    kind, size, positive = attrs
    _require(size in _SIZES and positive in (0, 1), "an attribute is out of range")
    _common_kind(FLOATS, x), _common_kind(FLOATS, y)
    return Type(broadcast(x.shape, y.shape), _kind_at(kind, FLOATS))


def _select_type(attrs: Attrs, condition: Type, x: Type, y: Type) -> Type:
    _common_kind([BOOL], condition)
    return Type(broadcast(condition.shape, x.shape, y.shape), _common_kind(NUMBERS, x, y))


def _cast_type(attrs: Attrs, x: Type) -> Type:
    """A float that becomes an integer must be whole. A second attribute keeps extra bits of a wide float."""
    kind, *extra_bits = attrs
    _common_kind([WIDE] if extra_bits else VALUES, x)
    _require(not extra_bits[1:] and all(0 <= bits <= 64 for bits in extra_bits), "an attribute is out of range")
    return Type(x.shape, _kind_at(kind, NUMBERS))


_define("divide", Family.ELEMENTWISE, _divide_type, lambda attrs, x, y: x / y)
_define("select", Family.ELEMENTWISE, _select_type, lambda attrs, *arrays: np.where(*arrays))
_define("cast", Family.ELEMENTWISE, _cast_type, lambda attrs, x: x.astype(KINDS[attrs[0]].plain_dtype))


def _move(name: str, shape_rule: Callable[..., Shape], reference: Callable[..., Any]) -> None:
    def infer(attrs: Attrs, x: Type, *indices: Type) -> Type:
        return Type(shape_rule(attrs, x.shape, *indices), _common_kind(VALUES, x))

    _define(name, Family.MOVE, infer, reference)


def placeholder(shape: Shape) -> Array:
    """An array of this shape with no memory behind it, for NumPy to check shapes on."""
    return np.ndarray(shape, np.uint8, b"\0", strides=(0,) * len(shape))


def _as_numpy(reference: Callable[..., Any]) -> Callable[..., Shape]:
    return lambda attrs, shape: reference(attrs, placeholder(shape)).shape


def groups_of(attrs: Attrs, size: int) -> list[Attrs]:
    _require(len(attrs) % size == 0, "wrong number of attributes")
    return [attrs[start : start + size] for start in range(0, len(attrs), size)]


def _slices(spans: Sequence[Attrs]) -> tuple[Any, ...]:
    stops = [start + count * step for start, count, step in spans]
    return (*[slice(s[0], stop if stop >= 0 else None, s[2]) for s, stop in zip(spans, stops, strict=True)], ...)


def _check_spans(spans: Sequence[Attrs], shape: Shape) -> None:
    for (start, count, step), length in zip(spans, shape, strict=True):
        inside = 0 <= start < length and 0 <= start + (count - 1) * step < length
        _require(step and (count > 0 and inside if count else start == 0), "a slice is out of range")


def _slice_shape(attrs: Attrs, shape: Shape) -> Shape:
    """Attributes: start, count and step for each axis."""
    _check_spans(groups_of(attrs, 3), shape)
    return attrs[1::3]


def _spread_shape(attrs: Attrs, shape: Shape) -> Shape:
    """The opposite of `slice`: places the input among zeros. Attributes: start, new length and step for each axis."""
    _check_spans(spread_spans(attrs, shape), attrs[1::3])
    return placeholder(attrs[1::3]).shape


def spread_spans(attrs: Attrs, shape: Shape) -> list[Attrs]:
    return [(start * bool(n), n, step) for (start, _, step), n in zip(groups_of(attrs, 3), shape, strict=True)]


def _spread(attrs: Attrs, x: Array) -> Array:
    out = np.zeros(attrs[1::3], x.dtype)
    out[_slices(spread_spans(attrs, x.shape))] = x
    return out


def _windows(attrs: Attrs, x: Array) -> Array:
    """Attributes: axis, size, stride and dilation for each axis that slides. Window axes come last."""
    for axis, size, stride, dilation in groups_of(attrs, 4):
        _require(0 <= axis < x.ndim and min(size, stride, dilation) > 0, "window sizes and steps must be positive")
        x = sliding_window_view(x, (size - 1) * dilation + 1, axis, writeable=x.flags.writeable)[..., ::dilation]
        x = x[(slice(None),) * axis + (slice(None, None, stride),)]
    return x


def _take_shape(attrs: Attrs, shape: Shape, rows: Type) -> Shape:
    """The second input is public, and indexes the axis in the attribute."""
    (axis,) = attrs
    _require(0 <= axis < len(shape) and rows.kind is INT, "bad index")
    return shape[:axis] + rows.shape + shape[axis + 1 :]


def _reshape(attrs: Attrs, x: Array) -> Array:
    return x.reshape(attrs)


def _transpose(attrs: Attrs, x: Array) -> Array:
    return x.transpose(attrs)


def _broadcast(attrs: Attrs, x: Array) -> Array:
    return np.broadcast_to(x, attrs)


for _name, _reference in {"reshape": _reshape, "transpose": _transpose, "broadcast": _broadcast}.items():
    _move(_name, _as_numpy(_reference), _reference)
_move("windows", _as_numpy(_windows), _windows)
_move("slice", _slice_shape, lambda attrs, x: x[_slices(groups_of(attrs, 3))])
_move("spread", _spread_shape, _spread)
_move("take", _take_shape, lambda attrs, x, rows: x.take(rows, attrs[0]))


def _concat_type(attrs: Attrs, *parts: Type) -> Type:
    (axis,), first = attrs, parts[0].shape
    others = {(len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
    shapes = [x.shape for x in parts]
    _require(0 <= axis < len(first) and len(others) == 1, f"cannot join shapes {shapes} along axis {axis}")
    return Type((*first[:axis], sum(x.shape[axis] for x in parts), *first[axis + 1 :]), _common_kind(VALUES, *parts))


def _reduce_type(allowed: Sequence[Kind], axes: Attrs, x: Type) -> Type:
    _require(list(axes) == sorted(set(axes) & set(range(len(x.shape)))), "bad axes")
    return Type(tuple(n for axis, n in enumerate(x.shape) if axis not in axes), _common_kind(allowed, x))


def _cumsum_type(attrs: Attrs, x: Type) -> Type:
    (axis,) = attrs
    return Type(x.shape, _reduce_type(NUMBERS, (axis,), x).kind)


def _scatter_type(attrs: Attrs, x: Type, rows: Type) -> Type:
    """The opposite of `take` on the first axis. The attribute is the new length."""
    (length,) = attrs
    _require(x.shape and rows == Type(x.shape[:1], INT) and length >= 0, "bad index")
    return Type((length, *x.shape[1:]), _common_kind(NUMBERS, x))


def _scatter_add(attrs: Attrs, x: Array, rows: Array) -> Array:
    out = np.zeros(attrs + x.shape[1:], x.dtype)
    np.add.at(out, rows, x)
    return out


def _contract_type(attrs: Attrs, x: Type, y: Type) -> Type:
    """`x[*batch, *rows, *k]` times `y[*batch, *k, *columns]`. Attributes: the numbers of batch and of k axes."""
    batched, summed = attrs
    split = len(x.shape) - summed
    matches = x.shape[:batched] + x.shape[split:] == y.shape[: batched + summed]
    _require(min(attrs) >= 0 and batched <= split and matches, f"shapes {x.shape} and {y.shape} do not align")
    return Type(x.shape[:split] + y.shape[batched + summed :], _common_kind(NUMBERS, x, y))


def _contract(attrs: Attrs, x: Array, y: Array) -> Array:
    batched, summed = attrs
    split = x.ndim - summed
    batch, rows, k = (
        int(np.prod(x.shape[part])) for part in (slice(batched), slice(batched, split), slice(split, None))
    )
    columns = y.shape[batched + summed :]
    return (x.reshape(batch, rows, k) @ y.reshape(batch, k, int(np.prod(columns)))).reshape(x.shape[:split] + columns)


def _order_type(attrs: Attrs, keys: Type) -> Type:
    """The stable sorting order of each row."""
    _require(len(keys.shape) == 2 and _common_kind(NUMBERS, keys), "keys must have two axes")
    return Type(keys.shape, ORDER)


def _shuffle_type(attrs: Attrs) -> Type:
    groups, length = attrs
    return Type(placeholder((groups, length)).shape, ORDER)


def _permute_type(attrs: Attrs, x: Type, order: Type) -> Type:
    """Reorders the second axis of `x`. The attribute says whether to undo the order instead."""
    _require(attrs in ((0,), (1,)) and order == Type(x.shape[:2], ORDER), "the order does not fit")
    return Type(x.shape, _common_kind(NUMBERS, x))


def _permute(attrs: Attrs, x: Array, order: Array) -> Array:
    return x[np.arange(len(x))[:, None], np.argsort(order, axis=1) if attrs[0] else order]


_define("concat", Family.OTHER, _concat_type, lambda attrs, *arrays: np.concatenate(arrays, attrs[0]))
_define("sum", Family.OTHER, partial(_reduce_type, NUMBERS), lambda axes, x: x.sum(axes))
_define("mean", Family.OTHER, partial(_reduce_type, FLOATS), lambda axes, x: x.mean(axes))
_define("all", Family.OTHER, partial(_reduce_type, [BOOL]), lambda axes, x: x.all(axes))
_define("cumsum", Family.OTHER, _cumsum_type, lambda attrs, x: x.cumsum(attrs[0]))
_define("scatter_add", Family.OTHER, _scatter_type, _scatter_add)
_define("contract", Family.OTHER, _contract_type, _contract)
_define("order", Family.OTHER, _order_type, lambda attrs, keys: np.argsort(keys, axis=1, kind="stable"))
_define("shuffle", Family.OTHER, _shuffle_type, lambda shape: np.argsort(np.random.default_rng().random(shape), axis=1))
_define("permute", Family.OTHER, _permute_type, _permute)
