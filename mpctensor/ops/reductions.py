"""Sums, products, extremes and scans."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mpctensor.graph.kinds import BOOL, INT, WIDE, kind_of
from mpctensor.graph.primitives import Shape
from mpctensor.ops import elementwise
from mpctensor.ops.core import apply, cast, constant, floats, kind, lift, numbers, unify, with_gradient
from mpctensor.ops.elementwise import maximum, minimum, where
from mpctensor.ops.masks import with_finite_masks, with_masks_restored
from mpctensor.ops.shapes import (
    along,
    as_ints,
    broadcast_to,
    concatenate,
    flat_or_along,
    moveaxis,
    reshaped,
    spread,
    stack,
    transposed,
)
from mpctensor.tensor import RttTensor

Combine = Callable[[RttTensor, RttTensor], RttTensor]


def axes_of(x: RttTensor, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(as_ints(axis, "axis"), x.ndim)))


def count_of(x: RttTensor, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def reduced_shape(x: RttTensor, axes: tuple[int, ...], keepdims: Any) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes)


def in_front(x: RttTensor, axes: tuple[int, ...]) -> RttTensor:
    """`x` with `axes` merged into its first axis."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    return reshaped(transposed(x, [*axes, *others]), (count_of(x, axes), *reduced_shape(x, axes, False)))


def _reduce(op: str, x: RttTensor, axis: Any, keepdims: Any) -> RttTensor:
    axes = axes_of(x, axis)
    return reshaped(apply(op, x, attrs=axes), reduced_shape(x, axes, keepdims))


def _in_dtype(a: Any, dtype: Any) -> RttTensor:
    return lift(a) if dtype is None else cast(lift(a), kind_of(dtype))


def sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = None) -> RttTensor:
    (a,) = numbers(_in_dtype(a, dtype))
    return _reduce("sum", a if where is None else elementwise.where(where, a, 0), axis, keepdims)


def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = None) -> RttTensor:
    (a,) = floats(_in_dtype(a, dtype))
    if where is not None:
        chosen = broadcast_to(cast(lift(where), BOOL), a.shape)
        total, count = (sum(cast(z, WIDE), axis, keepdims=keepdims) for z in (elementwise.where(chosen, a, 0), chosen))
        return cast(total / count, kind(a))
    if not count_of(a, axes_of(a, axis)):
        return sum(a, axis, keepdims=keepdims) / 0
    return _reduce("mean", a, axis, keepdims)


def all(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return _reduce("all", cast(lift(a), BOOL), axis, keepdims)


def any(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return ~all(~cast(lift(a), BOOL), axis, keepdims=keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return sum(cast(lift(a), BOOL), axis, keepdims=keepdims)


def _halve(rows: RttTensor, combine: Combine) -> RttTensor:
    """Combine along the first axis, half against half."""
    while (half := len(rows) // 2) > 0:
        merged = combine(along(rows, 0, slice(half)), along(rows, 0, slice(half, 2 * half)))
        rows = concatenate([merged, along(rows, 0, slice(-1, None))]) if len(rows) % 2 else merged
    return rows


def _extreme(a: Any, axis: Any, keepdims: Any, combine: Combine) -> RttTensor:
    a = lift(a)
    axes, (finite, replaced) = axes_of(a, axis), with_finite_masks(a)
    if not count_of(a, axes):
        raise ValueError("an empty axis has no maximum or minimum")
    peak = reshaped(_halve(in_front(finite, axes), combine), reduced_shape(a, axes, True))

    def backward(g: RttTensor) -> list[RttTensor | None]:
        ties = finite == peak
        return [where(ties, g / sum(cast(ties, kind(g)), axes, keepdims=True), 0)]

    result = with_masks_restored(with_gradient(peak, [finite], backward), replaced)
    return reshaped(result, reduced_shape(a, axes, keepdims))


def max(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return _extreme(a, axis, keepdims, maximum)


def min(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return _extreme(a, axis, keepdims, minimum)


def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def _position_of_best(a: RttTensor, axis: int | None, keepdims: Any, beats: Combine) -> RttTensor:
    """A tournament between neighbours, so that the first of a tie wins."""
    axes = axes_of(a, None if axis is None else normalize_axis_index(axis, a.ndim))
    values = in_front(a, axes)
    if not len(values):
        raise ValueError("an empty axis has no maximum or minimum")
    places = constant(np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1)), INT)
    while (end := len(values) // 2 * 2) > 0:
        first, second = slice(0, end, 2), slice(1, end, 2)
        wins = beats(along(values, 0, second), along(values, 0, first))

        def advance(x: RttTensor, wins: RttTensor = wins, parts: Any = (first, second, end)) -> RttTensor:
            winners = where(wins, along(x, 0, parts[1]), along(x, 0, parts[0]))
            if parts[2] == len(x):
                return winners
            return concatenate([winners, broadcast_to(along(x, 0, slice(-1, None)), (1, *winners.shape[1:]))])

        values, places = advance(values), advance(places)
    return reshaped(broadcast_to(places, values.shape), reduced_shape(a, axes, keepdims))


def argmax(a: Any, axis: int | None = None, *, keepdims: Any = False) -> RttTensor:
    return _position_of_best(with_finite_masks(lift(a))[0], axis, keepdims, lambda x, y: x > y)


def argmin(a: Any, axis: int | None = None, *, keepdims: Any = False) -> RttTensor:
    return _position_of_best(lift(a), axis, keepdims, lambda x, y: x < y)


def _for_products(a: RttTensor) -> RttTensor:
    """Partial products may be far larger or smaller than the whole."""
    return cast(a, WIDE) if kind(a).is_float else a


def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> RttTensor:
    (a,) = numbers(_in_dtype(a, dtype))
    axes = axes_of(a, axis)
    if not count_of(a, axes):
        return sum(a, axes, keepdims=keepdims) + 1
    product = _halve(in_front(_for_products(a), axes), lambda x, y: x * y)
    return reshaped(cast(product, kind(a)), reduced_shape(a, axes, keepdims))


def _scanned(a: Any, axis: int | None, dtype: Any) -> tuple[RttTensor, int]:
    return flat_or_along(numbers(_in_dtype(a, dtype))[0], axis)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> RttTensor:
    a, axis = _scanned(a, axis, dtype)
    return apply("cumsum", a, attrs=(axis,))


def running_sum(x: Any, axis: int, exclusive: bool, reverse: bool) -> RttTensor:
    x, axis = _scanned(x, axis, None)
    direction = slice(None, None, -1 if reverse else 1)
    sums = cumsum(along(x, axis, direction), axis)
    if exclusive and x.size:
        sums = spread(along(sums, axis, slice(-1)), [int(other == axis) for other in range(x.ndim)], x.shape)
    return along(sums, axis, direction)


def scan(rows: RttTensor, combine: Combine) -> RttTensor:
    """Running results along the first axis, with two steps for each element: the odd ones are a scan of pairs."""
    if len(rows) < 2:
        return rows
    half = len(rows) // 2
    odd = scan(combine(rows[: 2 * half : 2], rows[1::2]), combine)
    even = concatenate([rows[:1], combine(odd[: (len(rows) - 1) // 2], rows[2::2])])
    return concatenate([reshaped(stack([even[:half], odd], 1), (2 * half, *rows.shape[1:])), even[half:]])


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> RttTensor:
    a, axis = _scanned(a, axis, dtype)
    return cast(moveaxis(scan(moveaxis(_for_products(a), axis, 0), elementwise.multiply), 0, axis), kind(a))


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> RttTensor:
    a = lift(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = unify(*[lift(part) for part in (prepend, a, append) if part is not None]) if n else [a]
    a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(builtins.min(n, a.shape[axis])):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if kind(a) is BOOL else later - earlier
    return a
