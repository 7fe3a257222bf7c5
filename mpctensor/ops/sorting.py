"""Sorting, shuffling and ranking, with secret orders."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mpctensor.graph.kinds import BOOL, INT
from mpctensor.ops.core import apply, cast, constant, kind, lift, numbers
from mpctensor.ops.masks import with_finite_masks
from mpctensor.ops.reductions import scan
from mpctensor.ops.shapes import (
    along,
    broadcast_to,
    concatenate,
    flat_or_along,
    moveaxis,
    pad,
    picked,
    ravel,
    reshaped,
    stack,
)
from mpctensor.tensor import RttTensor

# Sorting costs about as much for each element as comparing it with this many others.
SORT_COST = 24


def order_of(keys: RttTensor, descending: bool = False) -> RttTensor:
    """The stable order of each row along the last axis."""
    (keys,) = numbers(keys)
    if descending:
        keys = ~keys if kind(keys) is INT else -keys
    return apply("order", reshaped(keys, (prod(keys.shape[:-1]), keys.shape[-1])))


def permuted(x: RttTensor, order: RttTensor, inverse: bool = False) -> RttTensor:
    """`x`, whose leading axes flatten to the order's shape, in that order."""
    if kind(x) is BOOL:
        return permuted(cast(x, INT), order, inverse) != 0
    columns = x.size // order.size if order.size else 0
    if order.is_public:
        rows = order.node.value.argsort(1) if inverse else order.node.value
        rows = rows + np.arange(len(rows))[:, None] * rows.shape[1]
        return reshaped(picked(reshaped(x, (order.size, columns)), 0, rows), x.shape)
    return reshaped(apply("permute", reshaped(x, (*order.shape, columns)), order, attrs=(inverse,)), x.shape)


def _rows(a: Any, axis: int | None) -> tuple[RttTensor, int]:
    a, axis = flat_or_along(a, axis)
    return moveaxis(a, axis, -1), axis


def _places(rows: RttTensor) -> RttTensor:
    return broadcast_to(constant(np.arange(rows.shape[-1]), INT), rows.shape)


def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None, descending: bool = False) -> RttTensor:
    """Every sort is stable, which satisfies any `kind`."""
    rows, axis = _rows(a, axis)
    return moveaxis(permuted(rows, order_of(rows, descending)), -1, axis)


def argsort(
    a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None, descending: bool = False
) -> RttTensor:
    rows, axis = _rows(a, axis)
    return moveaxis(permuted(_places(rows), order_of(rows, descending)), -1, axis)


def sort_by(keys: Any, *columns: Any, descending: bool = False) -> tuple[RttTensor, ...]:
    """Sort 1-d `keys` stably, and put the rows of each column or table in the same order. Returns all of them."""
    keys, *tables = map(lift, (keys, *columns))
    if keys.ndim != 1 or any(table.shape[:1] != keys.shape for table in tables):
        raise ValueError(f"the keys must be 1-d, with one for each row; got {[x.shape for x in (keys, *tables)]}")
    order = order_of(keys, descending)
    return tuple(permuted(x, order) for x in (keys, *tables))


def shuffle_together(*tables: Any) -> tuple[RttTensor, ...]:
    """Put the rows of each table in the same random order, which no party knows."""
    tensors = [lift(table) for table in tables]
    if not tensors or not tensors[0].ndim or any(x.shape[:1] != tensors[0].shape[:1] for x in tensors):
        raise ValueError(f"the tables must have the same number of rows; got {[x.shape for x in tensors]}")
    session = next((x.node.session for x in tensors if not x.is_public), None)
    order = apply("shuffle", attrs=(1, len(tensors[0])), session=session)
    return tuple(permuted(x, order) for x in tensors)


def top_k(x: Any, k: int, axis: int = -1, largest: bool = True) -> tuple[RttTensor, RttTensor]:
    x = lift(x)
    axis = normalize_axis_index(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, but the axis has {x.shape[axis]} elements")
    if k == 1:
        return (x.max if largest else x.min)(axis, keepdims=True), (x.argmax if largest else x.argmin)(
            axis, keepdims=True
        )
    rows = moveaxis(x, axis, -1)
    order = order_of(with_finite_masks(rows)[0], descending=largest)
    values, places = (moveaxis(permuted(z, order)[..., :k], -1, axis) for z in (rows, _places(rows)))
    return values, places


def count_below(values: RttTensor, queries: RttTensor, inclusive: bool) -> RttTensor:
    """How many of the flat `values` are below each of the flat `queries`."""
    n, m = len(values), len(queries)
    if n * m <= SORT_COST * (n + m):
        return (values <= queries[:, None] if inclusive else values < queries[:, None]).sum(1)
    # In a stable sort of both, whichever is joined first wins a tie.
    parts = [(values, np.ones(n)), (queries, np.zeros(m))][:: 1 if inclusive else -1]
    order = order_of(concatenate([keys for keys, _ in parts]))
    flags = constant(np.concatenate([flags for _, flags in parts]), INT)
    counts = permuted(permuted(flags, order).cumsum(), order, inverse=True)
    return along(counts, 0, slice(n, None) if inclusive else slice(m))


def searchsorted(a: Any, v: Any, side: str = "left") -> RttTensor:
    a, v = numbers(a, v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("a must be 1-d, and side 'left' or 'right'")
    return reshaped(count_below(a, ravel(v), side == "right"), v.shape)


def _found_by_sorting(queries: RttTensor, tests: RttTensor) -> RttTensor:
    """In a stable sort of both, each test is followed by the queries that equal it."""
    both = concatenate([tests, queries])
    order = order_of(both)
    values, is_test = permuted(both, order), permuted(constant(np.arange(len(both)) < len(tests), BOOL), order)
    repeats = pad(values[1:] == values[:-1], [(1, 0)])

    def joined(first: RttTensor, second: RttTensor) -> RttTensor:
        """A stretch's columns say whether its end follows a test in it, and whether it is all one run."""
        return stack([second[:, 0] | (second[:, 1] & first[:, 0]), first[:, 1] & second[:, 1]], 1)

    return permuted(scan(stack([is_test, repeats], 1), joined)[:, 0], order, inverse=True)[len(tests) :]


def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> RttTensor:
    """`assume_unique` is a hint only."""
    element, tests = numbers(element, test_elements)
    queries, tests = ravel(element), ravel(tests)
    if queries.size * tests.size <= 2 * SORT_COST * (queries.size + tests.size):
        found = (queries[:, None] == tests).any(1)
    else:
        found = _found_by_sorting(queries, tests)
    return reshaped(found ^ bool(invert), element.shape)
