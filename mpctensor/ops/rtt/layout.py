"""Shapes, indices and order."""

import operator
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mpctensor.graph.kinds import FLOAT32, kind_of
from mpctensor.ops import indexed, shapes, sorting
from mpctensor.ops.core import cast, constant, kind, lift, unify
from mpctensor.ops.elementwise import assume_within, where
from mpctensor.ops.rtt.naming import op
from mpctensor.ops.shapes import as_ints
from mpctensor.tensor import RttTensor


@op
def rtt_zeros(shape: Any, dtype: Any = np.float32) -> RttTensor:
    """A tensor of zeros."""
    return shapes.broadcast_to(constant(0, kind_of(dtype)), shape)


@op
def rtt_ones(shape: Any, dtype: Any = np.float32) -> RttTensor:
    """A tensor of ones."""
    return shapes.broadcast_to(constant(1, kind_of(dtype)), shape)


@op
def rtt_reshape(tensor: Any, shape: Any) -> RttTensor:
    """The same elements in another shape."""
    return shapes.reshape(tensor, shape)


@op
def rtt_transpose(a: Any, perm: Any = None) -> RttTensor:
    """Permutes the axes, by default into reverse order."""
    return shapes.transpose(a, perm)


@op
def rtt_reverse(tensor: Any, axis: Any) -> RttTensor:
    """Reverses the given axes."""
    return shapes.flip(tensor, axis)


@op
def rtt_expand_dims(input: Any, axis: int) -> RttTensor:
    """Inserts an axis of length one."""
    return shapes.expand_dims(input, axis)


@op
def rtt_squeeze(input: Any, axis: Any = None) -> RttTensor:
    """Removes axes of length one."""
    return shapes.squeeze(input, None if axis is None else as_ints(axis, "axis") or None)


@op
def rtt_concat(values: Any, axis: int) -> RttTensor:
    """Joins tensors along an axis."""
    return shapes.concatenate(values, axis)


@op
def rtt_stack(values: Any, axis: int = 0) -> RttTensor:
    """Joins tensors along a new axis."""
    return shapes.stack(values, axis)


@op
def rtt_split(value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None) -> list[RttTensor]:
    """Splits into equal parts, or into parts of given sizes, of which one may be -1."""
    value, sections = lift(value), num_or_size_splits
    if np.ndim(sections):
        length, sizes = value.shape[normalize_axis_index(axis, value.ndim)], as_ints(sections, "the sizes")
        sizes = tuple(length - sum(sizes) - 1 if size == -1 and sizes.count(-1) == 1 else size for size in sizes)
        if sum(sizes) != length or min(sizes) < 0:
            raise ValueError(f"sizes {list(sections)} do not add up to the axis's length of {length}")
        sections = np.cumsum(sizes)[:-1]
    parts = shapes.split(value, sections, axis)
    if num not in (None, len(parts)):
        raise ValueError(f"num is {num}, but there are {len(parts)} parts")
    return parts


@op
def rtt_pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> RttTensor:
    """Pads with a constant, or by REFLECT or SYMMETRIC mirroring."""
    return shapes.pad(tensor, paddings, mode.lower(), constant_values)


@op
def rtt_tile(input: Any, multiples: Any) -> RttTensor:
    """Repeats the tensor along each axis."""
    if len(as_ints(multiples, "multiples")) != (input := lift(input)).ndim:
        raise ValueError(f"multiples must have one entry for each of the {input.ndim} axes")
    return shapes.tile(input, multiples)


@op
def rtt_strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> RttTensor:
    """Slicing with TensorFlow's masks."""
    begin, end = as_ints(begin, "begin"), as_ints(end, "end")
    strides = (1,) * len(begin) if strides is None else as_ints(strides, "strides")
    if not len(begin) == len(end) == len(strides):
        raise ValueError("begin, end and strides must have the same length")

    def item(i: int) -> Any:
        for mask, special in ((ellipsis_mask, ...), (new_axis_mask, None), (shrink_axis_mask, begin[i])):
            if mask >> i & 1:
                return special
        return slice(None if begin_mask >> i & 1 else begin[i], None if end_mask >> i & 1 else end[i], strides[i])

    return lift(input_)[tuple(map(item, range(len(begin))))]


@op
def rtt_time_expand(val: Any, ii: int, t: int, prev: Any = None) -> RttTensor:
    """Writes `val` at step `ii` of a `(batch, t, ...)` sequence that is otherwise `prev`, or zeros."""
    val = lift(val)
    shape = (len(val), t, *val.shape[1:])
    prev = shapes.full_like(val, 0, shape=shape) if prev is None else lift(prev)
    if prev.shape != shape or not 0 <= ii < t:
        raise ValueError(f"step {ii} of a sequence of shape {shape} does not fit prev of shape {prev.shape}")
    return shapes.concatenate([prev[:, :ii], val[:, None], prev[:, ii + 1 :]], 1)


@op
def rtt_one_hot(
    indices: Any, depth: int, on_value: Any = None, off_value: Any = None, axis: int | None = None, dtype: Any = None
) -> RttTensor:
    """One-hot rows. As in TensorFlow, an index out of range gives a row that is all `off_value`."""
    if (depth := operator.index(depth)) < 0:
        raise ValueError("depth cannot be negative")
    index = indexed.as_index(lift(indices))
    outside = (index < 0) | (index >= depth)
    index = assume_within(where(outside, -1, index), depth.bit_length())
    hot = shapes.moveaxis(indexed.one_hot(index, depth), -1, -1 if axis is None else axis)
    if on_value is None and off_value is None:
        return cast(hot, FLOAT32 if dtype is None else kind_of(dtype))
    on, off = unify(1 if on_value is None else on_value, 0 if off_value is None else off_value)
    of = kind_of(dtype) if dtype is not None else FLOAT32 if on.is_public and kind(on).is_float else kind(on)
    return where(hot, cast(on, of), cast(off, of))


@op
def rtt_gather(params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0) -> Any:
    """Picks slices along an axis. Indices are secret if they are a secret tensor, and are always validated."""
    params, index = lift(params), indexed.as_index(indices)
    batch_dims += index.ndim * (batch_dims < 0)
    axis = normalize_axis_index(batch_dims if axis is None else axis, params.ndim)
    return indexed.gather(params, indexed.checked_index(index, params.shape[axis], negative=False), axis, batch_dims)


@op
def rtt_gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> RttTensor:
    """Picks the slices whose coordinates are along the last axis of `indices`."""
    return indexed.gather_nd(lift(params), indexed.as_index(indices), batch_dims, negative=False)


@op
def rtt_unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: int) -> RttTensor:
    """Adds up the rows that have each id. Rows with a negative id are left out."""
    data, ids = lift(data), indexed.as_index(lift(segment_ids))
    if data.shape[: ids.ndim] != ids.shape or num_segments < 0:
        raise ValueError(f"ids of shape {ids.shape} in {num_segments} segments do not fit data of shape {data.shape}")
    rows, ids = shapes.reshaped(data, (prod(ids.shape), *data.shape[ids.ndim :])), ids.ravel()
    # Negative ids go to one more segment, which is dropped.
    ids = indexed.checked_index(where(ids < 0, 0, where(ids < num_segments, ids + 1, -1)), num_segments + 1, False)
    return indexed.segment_sum(rows, ids, num_segments + 1)[1:]


def _descending(direction: str) -> bool:
    if direction.upper() not in ("ASCENDING", "DESCENDING"):
        raise ValueError("direction must be 'ASCENDING' or 'DESCENDING'")
    return direction.upper() == "DESCENDING"


@op
def rtt_sort(values: Any, axis: int = -1, direction: str = "ASCENDING") -> RttTensor:
    """Sorts along an axis."""
    return sorting.sort(values, axis, descending=_descending(direction))


@op
def rtt_argsort(values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False) -> RttTensor:
    """The indices that sort an axis. It is always stable."""
    return sorting.argsort(values, axis, descending=_descending(direction))


@op
def rtt_sort_by(keys: Any, *columns: Any, direction: str = "ASCENDING", name: str | None = None) -> Any:
    """Sorts 1-d keys stably and carries the rows of other tensors along. Returns the keys, then those."""
    return sorting.sort_by(keys, *columns, descending=_descending(direction))


@op
def rtt_top_k(input: Any, k: int = 1, sorted: bool = True) -> tuple[RttTensor, RttTensor]:
    """The `k` largest along the last axis, and their indices. They are always sorted."""
    return sorting.top_k(input, k)


@op
def rtt_shuffle(value: Any, seed: None = None) -> Any:
    """Shuffles the first axis into an order that no party knows. A tuple of tensors is shuffled together."""
    if seed is not None:
        raise ValueError("a seed would make the order known")
    if isinstance(value, tuple) and any(isinstance(item, RttTensor) for item in value):
        return sorting.shuffle_together(*value)
    return sorting.shuffle_together(value)[0]
