"""Reading, writing and counting by secret index. What is sent never depends on the indices."""

from math import prod
from typing import Any

import numpy as np

from mpctensor.graph.kinds import BOOL, FLOAT64, INT
from mpctensor.ops.core import apply, cast, constant, kind, known, lift, numbers, undefined_marks, undefined_where
from mpctensor.ops.elementwise import assume_within, where
from mpctensor.ops.reductions import diff
from mpctensor.ops.shapes import broadcast_to, concatenate, flat_or_along, moveaxis, picked, ravel, reshaped, spread
from mpctensor.ops.sorting import SORT_COST, count_below, order_of, permuted, searchsorted
from mpctensor.tensor import RttTensor


def as_index(value: Any) -> RttTensor:
    """Plain indices are public. Only a secret tensor is a secret index."""
    if not isinstance(value, RttTensor):
        array = np.asarray(value)
        if array.size and array.dtype.kind not in "iu":
            raise IndexError("indices must be integers")
        return constant(array, INT)
    if kind(value) is not INT:
        raise IndexError(f"indices must be int64, not {value.dtype}")
    return value


def checked_index(index: RttTensor, length: int, negative: bool = True) -> RttTensor:
    """An index into `length` elements, counted from the start. Out of range, it raises or, if secret, is undefined."""
    outside = (index < -length * negative) | (index >= length)
    if index.is_public:
        if (bad := index.node.value[outside.node.value]).size:
            raise IndexError(f"index {bad[0]} is out of bounds for an axis of size {length}")
        return constant(index.node.value % max(length, 1), INT)
    if index.size and not length:
        raise IndexError("cannot index an empty axis")
    index = assume_within(where(outside, 0, index), length.bit_length())
    index = assume_within(where(index < 0, index + length, index), length.bit_length()) if negative else index
    return undefined_where(outside, index)


def one_hot(index: RttTensor, length: int) -> RttTensor:
    """Bits along a new last axis."""
    if length < 256 or index.is_public:
        return index[..., None] == constant(np.arange(length), INT)
    # Two short comparisons and an AND for each place are cheaper than one long comparison.
    width = 1 << length.bit_length() // 2
    high = index[..., None] < constant(np.arange(0, length + width, width), INT)
    high = high[..., 1:] ^ high[..., :-1]
    low = assume_within(index - (high * constant(np.arange(0, length, width), INT)).sum(-1), 62)
    both = high[..., None] & (low[..., None, None] == constant(np.arange(width), INT))
    return reshaped(both, (*index.shape, prod(both.shape[-2:])))[..., :length]


def _by_one_hot(length: int, count: int, columns: int) -> bool:
    """Whether a product with one-hot rows is cheaper than sorting the indices in with the table."""
    return length * count * (1 + columns / 500) <= (length + count) * (SORT_COST + 3 * columns)


def _merged_order(index: RttTensor, length: int, rows_first: bool) -> RttTensor:
    rows = broadcast_to(constant(np.arange(length), INT), (len(index), length))
    return order_of(concatenate([rows, index] if rows_first else [index, rows], 1))


def _defined_part(x: RttTensor) -> tuple[RttTensor, RttTensor | None]:
    marks = undefined_marks(x)
    return (x, None) if marks is None else (where(marks, False, x), marks)


def gather_rows(table: RttTensor, index: RttTensor) -> RttTensor:
    """`table[b, index[b, i], :]` for a checked index."""
    (batches, length, columns), count = table.shape, index.shape[1]
    if index.is_public:
        rows = index.node.value + np.arange(batches)[:, None] * length
        return picked(reshaped(table, (batches * length, columns)), 0, rows)
    # An undefined element would spread through the sums below, so it travels as a flag of its own.
    (table, table_marks), (index, index_marks) = _defined_part(table), _defined_part(index)
    if kind(table) is BOOL:
        result = gather_rows(cast(table, INT), index) != 0
    elif _by_one_hot(length, count, columns):
        result = cast(one_hot(index, length), kind(table)) @ table
    else:
        # Sorted in after its row, each index picks up the running sum of the rows' differences.
        order = _merged_order(index, length, rows_first=True)
        steps = spread(diff(table, axis=1, prepend=False), (0, 0, 0), (batches, length + count, columns))
        result = permuted(permuted(steps, order).cumsum(1), order, inverse=True)[:, length:]
    if table_marks is not None:
        result = undefined_where(gather_rows(table_marks, index), result)
    return result if index_marks is None else undefined_where(index_marks[..., None], result)


def gather(table: RttTensor, index: RttTensor, axis: int, batched: int = 0) -> RttTensor:
    """`take` along `axis` with a checked index. The first `batched` axes of the two go together."""
    batch, before, after = table.shape[:batched], table.shape[batched:axis], table.shape[axis + 1 :]
    if index.shape[:batched] != batch or axis < batched:
        raise ValueError(f"shapes {table.shape} and {index.shape} do not share {batched} batch axes before axis {axis}")
    if index.is_public and not batched:
        return picked(table, axis, index.node.value)
    own = index.shape[batched:]
    rows = reshaped(moveaxis(table, axis, batched), (prod(batch), table.shape[axis], prod(before + after)))
    result = reshaped(gather_rows(rows, reshaped(index, (prod(batch), prod(own)))), batch + own + before + after)
    return moveaxis(result, range(batched, batched + len(own)), range(axis, axis + len(own)))


def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> RttTensor:
    (a, axis), index = flat_or_along(a, axis), as_index(indices)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("mode must be 'raise', 'wrap' or 'clip'")
    if mode != "raise":
        index = index % a.shape[axis] if mode == "wrap" else index.clip(0, a.shape[axis] - 1)
    return gather(a, checked_index(index, a.shape[axis]), axis)


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> RttTensor:
    (arr, axis), index = flat_or_along(arr, axis), as_index(indices)
    if index.ndim != arr.ndim:
        raise ValueError("indices and arr must have the same number of dimensions")
    arr, index = moveaxis(arr, axis, -1), moveaxis(index, axis, -1)
    batch = np.broadcast_shapes(arr.shape[:-1], index.shape[:-1])
    arr, index = (broadcast_to(x, (*batch, x.shape[-1])) for x in (arr, checked_index(index, arr.shape[-1])))
    return moveaxis(gather(arr, index, len(batch), len(batch)), -1, axis)


def segment_sum(rows: RttTensor, index: RttTensor, length: int) -> RttTensor:
    """Add up the rows that have each value of a flat, checked index."""
    (rows,) = numbers(rows)
    if index.is_public:
        return apply("scatter_add", rows, index, attrs=(length,))
    count, tail = len(rows), rows.shape[1:]
    rows, marks = _defined_part(reshaped(rows, (count, prod(tail))))
    if _by_one_hot(length, count, prod(tail)):
        sums = cast(one_hot(index, length), kind(rows)).T @ rows
    else:
        # Sorted in after its rows, each segment's marker picks up the running sum so far.
        order = _merged_order(index[None], length, rows_first=False)
        running = permuted(spread(rows, (0, 0), (count + length, prod(tail))), order).cumsum(0)
        sums = diff(permuted(running, order, inverse=True)[count:], axis=0, prepend=False)
    if marks is not None:
        sums = undefined_where(segment_sum(marks, index, length) > 0, sums)
    return reshaped(sums, (length, *tail))


def overwrite(flat: RttTensor, places: RttTensor, values: RttTensor) -> RttTensor:
    """`flat` with `values` written at checked `places`. The last write to a place wins."""
    if places.is_public:
        sources = np.arange(len(flat))
        sources[places.node.value] = len(flat) + np.arange(len(places))
        return picked(concatenate([flat, values]), 0, sources)
    own = constant(np.arange(len(flat)), INT)
    if len(places) == 1:
        return where(own == places, values, flat)
    keys = concatenate([own, places])
    last = assume_within(count_below(keys, own, inclusive=True) - 1, len(keys).bit_length())
    return gather(permuted(concatenate([flat, values]), order_of(keys)), last, 0)


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> RttTensor:
    """`minlength` is the number of bins, since the largest value is secret. A value beyond it spoils the result."""
    x = as_index(numbers(x)[0])
    if x.ndim != 1 or minlength < 1:
        raise ValueError("x must be 1-d, and minlength must give the number of bins: the largest value is secret")
    rows = constant(np.ones(len(x)), INT) if weights is None else cast(lift(weights), FLOAT64)
    if rows.shape != x.shape:
        raise ValueError("the weights and x don't have the same length")
    return segment_sum(rows, checked_index(x, minlength, negative=False), minlength)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[RttTensor, Any]:
    """The edges are public, and come back as a NumPy array."""
    (a,), bins = numbers(ravel(a)), known(bins, "bins")
    if isinstance(bins, str) or (np.ndim(bins) == 0 and range is None):
        raise ValueError("give the bin edges, or a number of bins and a range: edges from the data would reveal it")
    edges = np.histogram_bin_edges([], bins, range and (known(range[0], "range"), known(range[1], "range")))
    limits = constant(edges, kind(a) if kind(a).is_float or edges.dtype.kind != "f" else FLOAT64)
    a = cast(a, kind(limits))
    if weights is None:
        below = concatenate([count_below(a, limits[:-1], False), count_below(a, limits[-1:], True)])
        counts = diff(below)
    else:
        inside = (a >= limits[0]) & (a <= limits[-1])
        index = assume_within(searchsorted(limits[1:-1], a, "right"), len(edges).bit_length())
        counts = segment_sum(where(inside, ravel(weights), False), index, len(edges) - 1)
    return (counts / constant(np.diff(edges), FLOAT64) / counts.sum() if density else counts), edges


def gather_nd(table: RttTensor, index: RttTensor, batched: int, negative: bool) -> RttTensor:
    """The slices whose coordinates lie along the last axis of `index`."""
    depth = index.shape[-1] if index.ndim > batched >= 0 else table.ndim + 1
    if batched + depth > table.ndim:
        raise ValueError(f"indices of shape {index.shape} do not fit shape {table.shape} with {batched} batch axes")
    lengths, flat = table.shape[batched : batched + depth], constant(np.zeros(index.shape[:-1]), INT)
    for axis, length in enumerate(lengths):
        flat = flat * length + checked_index(index[..., axis], length, negative)
    rows = reshaped(table, (*table.shape[:batched], prod(lengths), *table.shape[batched + depth :]))
    return gather(rows, flat, batched, batched)
