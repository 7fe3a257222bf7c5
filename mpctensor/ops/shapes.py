"""Ops that rearrange elements. They cost no communication."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mpctensor.graph.kinds import INT, kind_of
from mpctensor.graph.node import check_size
from mpctensor.graph.primitives import Shape, placeholder
from mpctensor.graph.special import Array
from mpctensor.ops.core import apply, constant, kind, known, lift, unify
from mpctensor.tensor import RttTensor


def as_ints(value: Any, what: str = "a shape") -> tuple[int, ...]:
    value = known(value, what)
    return tuple(map(operator.index, value)) if np.ndim(value) else (operator.index(value),)


def reshaped(x: RttTensor, shape: Sequence[int]) -> RttTensor:
    return x if x.shape == tuple(shape) else apply("reshape", x, attrs=tuple(shape))


def transposed(x: RttTensor, axes: Sequence[int]) -> RttTensor:
    if x.node.op == "transpose" and not x.node.masked:
        x, axes = RttTensor(x.node.inputs[0]), [x.node.attrs[axis] for axis in axes]
    return x if list(axes) == list(range(x.ndim)) else apply("transpose", x, attrs=tuple(axes))


def reshape(a: Any, shape: Any, order: str = "C") -> RttTensor:
    a = lift(a)
    if order == "F":
        return reshape(a.T, as_ints(shape)[::-1]).T
    if order != "C":
        raise ValueError("order must be 'C' or 'F'")
    new = placeholder(a.shape).reshape(as_ints(shape)).shape
    return a.view(lambda base: reshaped(base, new), lambda base, value: reshaped(value, base.shape))


def transpose(a: Any, axes: Any = None) -> RttTensor:
    a = lift(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(as_ints(axes, "axes"), a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    undo = [order.index(axis) for axis in range(a.ndim)]
    return a.view(lambda base: transposed(base, order), lambda base, value: transposed(value, undo))


def ravel(a: Any, order: str = "C") -> RttTensor:
    return reshape(a, -1, order)


def swapaxes(a: Any, axis1: int, axis2: int) -> RttTensor:
    a = lift(a)
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def moveaxis(a: Any, source: Any, destination: Any) -> RttTensor:
    a = lift(a)
    # NumPy moves the axes of an array whose lengths are the axes' own numbers.
    return transpose(a, np.moveaxis(placeholder(tuple(range(a.ndim))), source, destination).shape)


def squeeze(a: Any, axis: Any = None) -> RttTensor:
    a = lift(a)
    return reshape(a, placeholder(a.shape).squeeze(None if axis is None else as_ints(axis, "axis")).shape)


def expand_dims(a: Any, axis: Any) -> RttTensor:
    a = lift(a)
    return reshape(a, np.expand_dims(placeholder(a.shape), as_ints(axis, "axis")).shape)


def broadcast_to(array: Any, shape: Any) -> RttTensor:
    array, shape = lift(array), as_ints(shape)
    return array if array.shape == shape else apply("broadcast", array, attrs=shape)


def broadcast_arrays(*args: Any) -> list[RttTensor]:
    arrays = [lift(x) for x in args]
    return [broadcast_to(x, np.broadcast_shapes(*[x.shape for x in arrays])).copy() for x in arrays]


def sum_to_shape(x: RttTensor, shape: Shape) -> RttTensor:
    """Undo broadcasting."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, n in enumerate(padded) if n != x.shape[axis])
    return reshaped(apply("sum", x, attrs=axes) if axes else x, shape)


def sliced(x: RttTensor, slices: Sequence[slice]) -> RttTensor:
    spans = [range(n)[part] for n, part in zip(x.shape, slices, strict=True)]
    if spans == [range(n) for n in x.shape]:
        return x
    return apply("slice", x, attrs=tuple(n for s in spans for n in ((s.start, len(s), s.step) if s else (0, 0, 1))))


def along(x: RttTensor, axis: int, part: slice) -> RttTensor:
    return sliced(x, [part if other == axis else slice(None) for other in range(x.ndim)])


def picked(x: RttTensor, axis: int, rows: Array) -> RttTensor:
    """`x.take(rows, axis)` for plain indices that are in range and not negative."""
    if rows.ndim == 1 and len(rows) > 1 and (step := int(rows[1] - rows[0])) > 0 and (np.diff(rows) == step).all():
        return along(x, axis, slice(int(rows[0]), int(rows[-1]) + 1, step))
    return apply("take", x, constant(rows, INT), attrs=(axis,))


def spread(x: RttTensor, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int] | None = None) -> RttTensor:
    """`x` among zeros, in a tensor of `shape`."""
    spans = zip(starts, shape, steps or [1] * x.ndim, strict=True)
    return x if x.shape == tuple(shape) and not steps else apply("spread", x, attrs=sum(spans, ()))


def concatenate(arrays: Any, axis: int | None = 0) -> RttTensor:
    parts = unify(*map(lift, arrays))
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    axis = normalize_axis_index(axis, parts[0].ndim)
    return parts[0].copy() if len(parts) == 1 else apply("concat", *parts, attrs=(axis,))


def stack(arrays: Any, axis: int = 0) -> RttTensor:
    parts = unify(*arrays)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def at_least(dimensions: int, *arrays: Any) -> Any:
    convert = (np.atleast_1d, np.atleast_2d, np.atleast_3d)[dimensions - 1]
    results = tuple(reshape(x, convert(placeholder(x.shape)).shape) for x in map(lift, arrays))
    return results[0] if len(results) == 1 else results


def hstack(tup: Any) -> RttTensor:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(tup: Any) -> RttTensor:
    return concatenate([at_least(2, x) for x in tup], 0)


def dstack(tup: Any) -> RttTensor:
    return concatenate([at_least(3, x) for x in tup], 2)


def column_stack(tup: Any) -> RttTensor:
    return concatenate([x if x.ndim > 1 else reshape(x, (-1, 1)) for x in map(lift, tup)], 1)


def append(arr: Any, values: Any, axis: int | None = None) -> RttTensor:
    return concatenate(unify(arr, values), axis)


def _split(splitter: Any, x: Any, sections: Any, axis: int) -> list[RttTensor]:
    x = lift(x)
    axis = normalize_axis_index(axis, x.ndim)
    runs = splitter(np.arange(x.shape[axis]), known(sections, "the sections"))
    return [x[(slice(None),) * axis + (slice(run[0], run[-1] + 1) if len(run) else slice(0),)] for run in runs]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[RttTensor]:
    return _split(np.split, ary, indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[RttTensor]:
    return _split(np.array_split, ary, indices_or_sections, axis)


def flip(m: Any, axis: Any = None) -> RttTensor:
    m = lift(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(as_ints(axis, "axis"), m.ndim)
    return m[tuple(slice(None, None, -1 if other in axes else 1) for other in range(m.ndim))]


def flat_or_along(x: Any, axis: int | None) -> tuple[RttTensor, int]:
    """NumPy's rule that no axis means the flattened array."""
    x, axis = (ravel(x), 0) if axis is None else (lift(x), axis)
    return x, normalize_axis_index(axis, x.ndim)


def _reindexed(x: Any, axis: int | None, rearrange: Any) -> RttTensor:
    """Let a NumPy function of the indices along one axis say where each element goes."""
    x, axis = flat_or_along(x, axis)
    return picked(x, axis, rearrange(np.arange(x.shape[axis])))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> RttTensor:
    counts = known(repeats, "repeats")
    check_size((int(np.sum(counts)),))
    if np.ndim(counts) or counts < 0:
        return _reindexed(a, axis, lambda rows: np.repeat(rows, counts))
    a, axis = flat_or_along(a, axis)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    repeated = broadcast_to(reshaped(a, (*before, length, 1, *after)), (*before, length, counts, *after))
    return reshaped(repeated, (*before, length * counts, *after)).copy()


def delete(arr: Any, obj: Any, axis: int | None = None) -> RttTensor:
    return _reindexed(arr, axis, lambda rows: np.delete(rows, known(obj, "the index")))


def roll(a: Any, shift: Any, axis: Any = None) -> RttTensor:
    a = lift(a)
    if axis is None:
        return reshaped(roll(ravel(a), shift, 0), a.shape)
    for amount, each in np.broadcast(as_ints(shift, "shift"), as_ints(axis, "axis")):
        each = normalize_axis_index(int(each), a.ndim)
        cut = -int(amount) % max(1, a.shape[each])
        a = concatenate([along(a, each, slice(cut, None)), along(a, each, slice(cut))], each)
    return a


def tile(A: Any, reps: Any) -> RttTensor:
    x, reps = lift(A), as_ints(reps, "reps")
    shape, reps = (1,) * (len(reps) - x.ndim) + x.shape, (1,) * (x.ndim - len(reps)) + reps
    pairs = list(zip(reps, shape, strict=True))
    repeated = broadcast_to(reshaped(x, [n for length in shape for n in (1, length)]), sum(pairs, ()))
    return reshaped(repeated, [prod(pair) for pair in pairs])


def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> RttTensor:
    x, widths = lift(array), np.asarray(known(pad_width, "the padding"))
    if widths.size and widths.dtype.kind not in "iu":
        raise TypeError("the padding must be integers")
    pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    if widths.min(initial=0) < 0:
        raise ValueError("the padding cannot be negative")
    shape = [before + n + after for (before, after), n in zip(pairs, x.shape, strict=True)]
    check_size(tuple(shape))
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        for axis, pair in enumerate(pairs):
            x = _reindexed(x, axis, lambda rows, pair=pair: np.pad(rows, pair, mode))  # type: ignore[call-overload]
        return x
    if mode != "constant":
        raise ValueError(f"mode {mode!r} is not supported; use constant, edge, reflect, symmetric or wrap")
    if type(constant_values) in (int, float, bool) and not constant_values:
        return spread(x, [before for before, _ in pairs], shape)
    plain = not isinstance(constant_values, RttTensor | np.ndarray | np.generic)
    fills = constant(constant_values, kind(x)) if plain else lift(constant_values).astype(x.dtype)
    fills = broadcast_to(fills, (x.ndim, 2))
    for axis, pair in enumerate(pairs):
        ends = [broadcast_to(fills[axis, end], (*x.shape[:axis], pair[end], *x.shape[axis + 1 :])) for end in (0, 1)]
        x = concatenate([ends[0], x, ends[1]], axis)
    return x


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> RttTensor:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    height, width = a.shape[-2:]
    rows = np.arange(max(0, -offset), min(height, width - offset))
    return picked(reshaped(a, (*a.shape[:-2], height * width)), a.ndim - 2, rows * (width + 1) + offset)


def diag(v: Any, k: int = 0) -> RttTensor:
    v = lift(v)
    if v.ndim not in (1, 2):
        raise ValueError("the input must have one or two axes")
    if v.ndim == 2:
        return diagonal(v, k)
    side = len(v) + abs(k)
    return reshaped(spread(v, [k if k >= 0 else -k * side], [side * side], [side + 1]), (side, side))


def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> RttTensor:
    a = lift(a)
    of = kind(a) if dtype is None else kind_of(dtype)
    fill = constant(fill_value, of) if type(fill_value) in (int, float, bool) else lift(fill_value).astype(of.dtype)
    return broadcast_to(fill, a.shape if shape is None else shape)
