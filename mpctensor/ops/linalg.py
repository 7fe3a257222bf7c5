"""Inverses and factorisations, in a wide format and with secret pivots."""

from typing import Any

import numpy as np

from mpctensor.graph.kinds import BOOL, WIDE
from mpctensor.ops.core import apply, cast, cast_inverse, constant, floats, kind, undefined_where, with_gradient
from mpctensor.ops.elementwise import assume_within, quotient, where
from mpctensor.ops.indexed import one_hot
from mpctensor.ops.shapes import broadcast_to, concatenate, diagonal, stack, sum_to_shape
from mpctensor.ops.transcendental import root_of_nonnegative
from mpctensor.tensor import RttTensor

# A pivot this small, once rows and columns are scaled to 1, counts as zero: the result would be mostly rounding.
_SMALLEST_PIVOT = 2.0**-26
_GROWTH_BITS = 34


def _square(a: RttTensor) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last two axes must be square, not {a.shape}")
    return a.shape[-1]


def _scaled(a: RttTensor, axis: int) -> tuple[RttTensor, RttTensor]:
    """`a` over its largest magnitudes along an axis, and those."""
    peak = abs(a).max(axis, keepdims=True)
    peak = where(peak == 0, 1, peak)
    return quotient(a, peak, WIDE, size=1, positive=True), peak


def _solve(a: RttTensor, b: RttTensor) -> RttTensor:
    """Gauss-Jordan elimination. Rows are never swapped: a secret one-hot vector picks each pivot row."""
    n, batch = _square(a), a.shape[:-2]
    if not n:
        return cast(a, WIDE) @ b
    work, row_scale = _scaled(cast(a, WIDE), -1)
    work, column_scale = _scaled(work, -2)
    work = concatenate([work, broadcast_to(constant(np.eye(n), WIDE), a.shape)], -1)
    used, singular, picks = constant(np.zeros(n), BOOL), constant(np.zeros((*batch, 1, 1)), BOOL), []
    for _ in range(n):
        column = work[..., 0]
        chosen = one_hot(where(used, -1, abs(column)).argmax(-1), n)
        used = used ^ chosen
        picks.append(cast(chosen, WIDE))
        row = assume_within(picks[-1][..., None, :] @ work, _GROWTH_BITS + 2)
        singular = singular | (abs(row[..., :1]) < _SMALLEST_PIVOT)
        row = quotient(where(singular, 0, row[..., 1:]), where(singular, 1, row[..., :1]), WIDE)
        row = apply("confine", row, attrs=(_GROWTH_BITS,))
        work = apply("confine", work[..., 1:] - (column - picks[-1])[..., None] * row, attrs=(_GROWTH_BITS,))
    solution = stack(picks, -2) @ work @ quotient(b, row_scale, WIDE, positive=True)
    return undefined_where(singular, quotient(solution, column_scale.mT, WIDE, positive=True))


def solve(a: Any, b: Any) -> RttTensor:
    a, b = floats(a, b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.ndim < 2 or _square(a) != b.shape[-2]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not align")
    if a.is_public:
        return cast(constant(np.linalg.inv(a.node.value), WIDE) @ cast(b, WIDE), kind(a))
    result = cast(_solve(a, cast(b, WIDE)), kind(a))

    def backward(g: RttTensor) -> list[RttTensor | None]:
        by_b = solve(a.mT, g)
        return [sum_to_shape(-by_b @ result.mT, a.shape), sum_to_shape(by_b, b.shape)]

    return with_gradient(result, [a, b], backward)


def inv(a: Any) -> RttTensor:
    (a,) = floats(a)
    # Solving for a large multiple of the identity keeps the digits of the small entries.
    factor, identity = 2.0 ** kind(a).inverse_bits, np.eye(_square(a))
    if a.is_public:
        result = constant(np.linalg.inv(a.node.value), kind(a))
    else:
        result = cast_inverse(_solve(a, constant(identity * factor, WIDE)) / factor, kind(a))
    return with_gradient(result, [a], lambda g: [-result.mT @ g @ result.mT])


def cholesky(a: Any, *, upper: bool = False) -> RttTensor:
    """Reads one triangle, as NumPy does. A matrix that is not positive definite gives an undefined result."""
    (a,) = floats(a)
    if upper:
        return cholesky(a.mT).mT
    if not (n := _square(a)):
        return a
    squares = cast(diagonal(a, 0, -2, -1), WIDE)[..., None]
    scale = root_of_nonnegative(where(squares <= 0, 1, squares), WIDE)
    work = quotient(quotient(cast(a, WIDE), scale, WIDE, positive=True), scale.mT, WIDE, positive=True)
    work = where(constant(np.tri(n), BOOL), work, 0)
    # Scaled so, no entry of a positive definite matrix or of its factor exceeds 1.
    failed, columns = (abs(work) > 2).any((-2, -1), keepdims=True), list[Any]()
    for step in range(n):
        failed = failed | (work[..., :1, :1] < _SMALLEST_PIVOT) | (abs(work[..., :1]) > 2).any(-2, keepdims=True)
        column = assume_within(where(failed, 0, work[..., :1]), 1)
        root = root_of_nonnegative(where(failed, 1, column[..., :1, :]), WIDE)
        column = quotient(column, root, WIDE, size=15, positive=True)
        columns.append(np.pad(column, [(0, 0)] * (a.ndim - 2) + [(step, 0), (0, 0)]))
        work = work[..., 1:, 1:] - column[..., 1:, :] * column[..., 1:, :].mT
    return undefined_where(failed, cast(concatenate(columns, -1) * scale, kind(a)))
