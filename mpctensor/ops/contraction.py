"""Matrix products and their relatives, all through one primitive."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mpctensor.graph.kinds import BOOL, INT
from mpctensor.ops.core import apply, cast, kind, lift, unify
from mpctensor.ops.shapes import as_ints, diagonal, ravel, reshaped, transposed
from mpctensor.tensor import RttTensor

Labels = Sequence[Hashable]


def _arranged(x: RttTensor, labels: Labels, wanted: Labels) -> RttTensor:
    return transposed(x, [labels.index(label) for label in wanted])


def _simplified(x: RttTensor, labels: Labels, needed: Labels, sizes: dict[Hashable, int]) -> tuple[RttTensor, Labels]:
    """`x` without axes that are broadcast, repeated or summed on their own."""
    kept = [axis for axis, label in enumerate(labels) if x.shape[axis] == sizes[label]]
    x, labels = reshaped(x, [x.shape[axis] for axis in kept]), [labels[axis] for axis in kept]
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        x = diagonal(x, 0, first, second)
        labels = [*(label for axis, label in enumerate(labels) if axis not in (first, second)), repeated[0]]
    alone = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return (x.sum(alone) if alone else x), [label for label in labels if label in needed]


def contract(operands: Sequence[tuple[RttTensor, Labels]], output: Labels) -> RttTensor:
    """Einstein summation over labelled axes, two operands at a time. Axes of length one broadcast."""
    tensors = unify(*[x for x, _ in operands])
    if kind(tensors[0]) is BOOL:
        return contract([(cast(x, INT), labels) for x, labels in operands], output) != 0
    sizes: dict[Hashable, int] = {}
    for x, labels in operands:
        for label, n in zip(labels, x.shape, strict=True):
            if n != 1 and sizes.get(label, 1) not in (1, n):
                raise ValueError(f"shapes {' and '.join(str(x.shape) for x in tensors)} do not align")
            sizes[label] = sizes.get(label, 1) if n == 1 else n

    def used_by(others: Sequence[tuple[RttTensor, Labels]]) -> list[Hashable]:
        present = [k for x, labels in others for k, n in zip(labels, x.shape, strict=True) if n == sizes[k]]
        return [*output, *present]

    given = [(x, labels) for x, (_, labels) in zip(tensors, operands, strict=True)]
    terms = [_simplified(*term, used_by(given[:i] + given[i + 1 :]), sizes) for i, term in enumerate(given)]
    while len(terms) > 1:

        def result_size(pair: tuple[int, int]) -> float:
            later = used_by([term for i, term in enumerate(terms) if i not in pair])
            return float(np.prod([float(sizes[k]) for k in {*terms[pair[0]][1], *terms[pair[1]][1]} if k in later]))

        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        first, second = min(pairs, key=result_size) if len(pairs) > 1 else pairs[0]
        (y, right), (x, left) = terms.pop(second), terms.pop(first)
        later = used_by(terms)
        batch, summed = ([k for k in left if k in right and (k in later) == kept] for kept in (True, False))
        rows, columns = [k for k in left if k not in right], [k for k in right if k not in left]
        x, y = _arranged(x, left, batch + rows + summed), _arranged(y, right, batch + summed + columns)
        terms.insert(0, (apply("contract", x, y, attrs=(len(batch), len(summed))), batch + rows + columns))
    return _arranged(*terms[0], output)


def summed_product(x: RttTensor, y: RttTensor, axes: Sequence[int]) -> RttTensor:
    """`(x * y).sum(axes)`, rounded once."""
    labels = list(range(x.ndim))
    return contract([(x, labels), (y, labels)], [axis for axis in labels if axis not in axes])


def _check_aligned(x: RttTensor, y: RttTensor, left: Sequence[int], right: Sequence[int]) -> None:
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise ValueError(f"shapes {x.shape} and {y.shape} do not align")


def matmul(x: Any, y: Any) -> RttTensor:
    x, y = lift(x), lift(y)
    if not (x.ndim and y.ndim):
        raise ValueError("the operands need at least one axis; use * for a scalar")
    _check_aligned(x, y, [-1], [-min(2, y.ndim)])
    rows, columns = ["row"] * (x.ndim > 1), ["column"] * (y.ndim > 1)
    left, right = [*range(2 - x.ndim, 0), *rows, "k"], [*range(2 - y.ndim, 0), "k", *columns]
    return contract([(x, left), (y, right)], [*range(2 - max(x.ndim, y.ndim), 0), *rows, *columns])


def tensordot(a: Any, b: Any, axes: Any = 2) -> RttTensor:
    a, b = lift(a), lift(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = (normalize_axis_tuple(as_ints(side, "axes"), x.ndim) for side, x in zip(pair, (a, b), strict=True))
    _check_aligned(a, b, left, right)
    labels = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    return contract([(a, range(a.ndim)), (b, labels)], [k for k in (*range(a.ndim), *labels) if k not in left])


def dot(a: Any, b: Any) -> RttTensor:
    a, b = unify(a, b)
    return tensordot(a, b, (-1, -min(2, b.ndim))) if a.ndim and b.ndim else a * b


def inner(a: Any, b: Any) -> RttTensor:
    a, b = unify(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vdot(a: Any, b: Any) -> RttTensor:
    return dot(ravel(a), ravel(b))


def vecdot(x: Any, y: Any) -> RttTensor:
    x, y = lift(x), lift(y)
    _check_aligned(x, y, [-1], [-1])
    return einsum("...i,...i->...", x, y)


def outer(a: Any, b: Any) -> RttTensor:
    return ravel(a)[:, None] * ravel(b)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> RttTensor:
    return diagonal(a, offset, axis1, axis2).sum(-1)


def _labels(term: str, ndim: int) -> list[Hashable]:
    """Letters, and negative numbers for the axes under an ellipsis."""
    before, dots, after = term.partition("...")
    hidden = ndim - len(before + after)
    if hidden < 0 or (hidden and not dots) or not all(c.isascii() and c.isalpha() for c in before + after):
        raise ValueError(f"the subscripts {term!r} do not fit {ndim} axes")
    return [*before, *range(-hidden, 0), *after]


def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> RttTensor:
    """`optimize` is a hint only: the smallest intermediate always goes first."""
    if not isinstance(subscripts, str):
        raise TypeError("the subscripts must be a string")
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    if len(terms := inputs.split(",")) != len(operands):
        raise ValueError(f"the subscripts name {len(terms)} operands, but there are {len(operands)}")
    labelled = [(x, _labels(term, x.ndim)) for term, x in zip(terms, map(lift, operands), strict=True)]
    hidden = max(sum(isinstance(label, int) for label in labels) for _, labels in labelled)
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    output = _labels(result, len(result.replace("...", "")) + hidden)
    if len(set(output)) < len(output) or set(output) - {label for _, labels in labelled for label in labels}:
        raise ValueError(f"the output subscripts {result!r} repeat a letter or use one that no operand has")
    return contract(labelled, output)
