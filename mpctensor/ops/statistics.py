"""Moments, norms and quantiles. Squares are summed in a wider format, so only the result must be in range."""

import math
from typing import Any

import numpy as np

from mpctensor.graph.kinds import FLOAT64, WIDE, kind_of, promote, wider
from mpctensor.ops import reductions
from mpctensor.ops.contraction import summed_product
from mpctensor.ops.core import cast, constant, floats, kind, known, lift, undefined_where, with_gradient
from mpctensor.ops.elementwise import quotient, relu
from mpctensor.ops.reductions import axes_of, count_of, in_front, mean, reduced_shape
from mpctensor.ops.shapes import at_least, concatenate, diagonal, moveaxis, picked, reshaped, squeeze
from mpctensor.ops.sorting import sort
from mpctensor.ops.transcendental import root_of_nonnegative
from mpctensor.tensor import RttTensor


def sum_of_squares(x: RttTensor, axes: tuple[int, ...]) -> RttTensor:
    """As a wide float, with `axes` kept."""
    wide = cast(x, WIDE)
    return reshaped(summed_product(wide, wide, axes), reduced_shape(x, axes, True))


def _spread(x: RttTensor, axes: tuple[int, ...]) -> tuple[RttTensor, RttTensor]:
    """`n (x - mean)` and `n**2 var`, as wide floats. The rounding of the mean cancels in both."""
    n, centred = count_of(x, axes), cast(x - mean(x, axes, keepdims=True), WIDE)
    residue = centred.sum(axes, keepdims=True)
    return centred * n - residue, relu(sum_of_squares(centred, axes) * n - residue * residue)


def _variance(a: Any, axis: Any, dtype: Any, ddof: float, keepdims: Any) -> tuple[RttTensor, RttTensor]:
    (a,) = floats(lift(a) if dtype is None else lift(a).astype(dtype))
    axes = axes_of(a, axis)
    n = count_of(a, axes)
    return a, reshaped(_spread(a, axes)[1] / (n * max(n - ddof, 0)), reduced_shape(a, axes, keepdims))


def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: Any = False) -> RttTensor:
    a, variance = _variance(a, axis, dtype, ddof, keepdims)
    return cast(variance, kind(a))


def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: Any = False) -> RttTensor:
    a, variance = _variance(a, axis, dtype, ddof, keepdims)
    return cast(root_of_nonnegative(variance, kind(a)), kind(a))


def standardize(x: RttTensor, axes: tuple[int, ...], epsilon: float | RttTensor, centred: bool = True) -> RttTensor:
    """`(x - mean) / sqrt(var + epsilon)`. Unless `centred`, the mean is taken to be zero."""
    n, of = count_of(x, axes), kind(x)
    if not isinstance(epsilon, RttTensor) and epsilon < 0:
        raise ValueError("epsilon cannot be negative")
    if not x.size:
        return x
    deviations, squares = _spread(x, axes) if centred else (cast(x, WIDE) * n, sum_of_squares(x, axes) * n)
    shifted = squares + n * n * epsilon
    scale = cast(root_of_nonnegative(shifted, of), wider(of))
    result = quotient(deviations, scale, of, size=math.ceil(math.log2(n) / 2) + 1, positive=True)
    if isinstance(epsilon, RttTensor):
        result = undefined_where((shifted == 0) | (epsilon < 0), result)
    elif not epsilon:
        result = undefined_where(squares == 0, result)

    def backward(g: RttTensor) -> list[RttTensor | None]:
        part = (g - mean(g, axes, keepdims=True) if centred else g) - result * mean(g * result, axes, keepdims=True)
        return [quotient(cast(part, WIDE) * n, scale, of, positive=True)]

    return with_gradient(result, [x], backward)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> RttTensor:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = floats(a, weights)
    axes = axes_of(a, axis)
    if weights.shape != a.shape:
        if axis is None or weights.ndim != 1 or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape} along axis {axis}")
        weights = np.broadcast_to(reshaped(weights, [n if i in axes else 1 for i, n in enumerate(a.shape)]), a.shape)
    weights = cast(weights, WIDE)
    total = weights.sum(axes)
    result = undefined_where(total == 0, quotient(summed_product(cast(a, WIDE), weights, axes), total, kind(a)))
    return reshaped(result, reduced_shape(a, axes, keepdims))


def _comoments(m: Any, y: Any, rowvar: bool) -> tuple[RttTensor, int]:
    """The sums of products of deviations, as wide floats, and the number of observations."""
    tables = [at_least(2, x) for x in map(lift, (m,) if y is None else (m, y))]
    if any(table.ndim > 2 for table in tables):
        raise ValueError("the input has more than 2 dimensions")
    rows = concatenate([cast(t if rowvar or len(t) == 1 else t.T, FLOAT64) for t in tables])
    n, centred = rows.shape[1], cast(rows - mean(rows, 1, keepdims=True), WIDE)
    residue = centred.sum(1, keepdims=True)
    return centred @ centred.T - residue * residue.T / n, n


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> RttTensor:
    comoments, n = _comoments(m, y, rowvar)
    return squeeze(cast(comoments / max(0, n - ((not bias) if ddof is None else ddof)), FLOAT64))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> RttTensor:
    comoments, _ = _comoments(x, y, rowvar)
    squares = diagonal(comoments)
    scale = undefined_where(squares <= 0, root_of_nonnegative(squares, FLOAT64))
    by_row = quotient(comoments, scale[:, None], WIDE, positive=True)
    return squeeze(quotient(by_row, scale, FLOAT64, positive=True).clip(-1, 1))


def _vector_norm(x: RttTensor, order: Any, axes: tuple[int, ...]) -> RttTensor:
    if order in (None, 2):
        return cast(root_of_nonnegative(sum_of_squares(x, axes), kind(x)), kind(x))
    if order in (np.inf, -np.inf):
        return (reductions.max if order > 0 else reductions.min)(abs(x), axes, keepdims=True)
    if order in (0, 1):
        return (abs(x) if order else cast(x != 0, kind(x))).sum(axes, keepdims=True)
    if isinstance(order, str) or order < 1:
        raise ValueError(f"the vector norm of order {order!r} is not supported")
    # Dividing by the largest element keeps the powers in range.
    size = cast(abs(x), FLOAT64)
    peak = reductions.max(size, axes, keepdims=True)
    powers = (size / np.where(peak == 0, 1, peak)) ** order
    return cast(powers.sum(axes, keepdims=True) ** (1 / order) * peak, kind(x))


def vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> RttTensor:
    (x,) = floats(x)
    axes = axes_of(x, axis)
    return reshaped(_vector_norm(x, ord, axes), reduced_shape(x, axes, keepdims))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> RttTensor:
    (x,) = floats(x)
    axes = axes_of(x, axis)
    if len(axes) == 1 or ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=None if len(axes) == 2 else ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"the norm of order {ord!r} over {len(axes)} axes is not supported")
    rows, columns = axes if axis is None else axis
    sums = abs(x).sum(rows if abs(ord) == 1 else columns, keepdims=True)
    peak = (reductions.max if ord > 0 else reductions.min)(sums, axes, keepdims=True)
    return reshaped(peak, reduced_shape(x, axes, keepdims))


def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False) -> RttTensor:
    (a,), q = floats(a), known(q, "q")
    result = promote(kind(a), kind(a) if type(q) in (int, float) else kind_of(np.asarray(q).dtype))
    axes, q = axes_of(a, axis), np.asarray(q, np.float64)
    n = count_of(a, axes)
    if not n:
        raise ValueError("an empty axis has no quantiles")
    # NumPy finds the position between two ranks, whatever the method, from the ranks themselves.
    position = np.asarray(np.quantile(np.arange(n), q, method=method), np.float64)  # type: ignore[call-overload]
    ordered = moveaxis(sort(moveaxis(in_front(a, axes), 0, -1)), -1, 0)
    low, high = (picked(ordered, 0, np.asarray(rank(position), np.int64)) for rank in (np.floor, np.ceil))
    weight = (position % 1).reshape(q.shape + (1,) * (ordered.ndim - 1))
    if weight.any():
        wide = cast(low, WIDE)
        low = wide + (cast(high, WIDE) - wide) * constant(weight, WIDE)
    return reshaped(cast(low, result), q.shape + reduced_shape(a, axes, keepdims))


def percentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False) -> RttTensor:
    q = known(q, "q")
    return quantile(
        a, q / 100 if type(q) in (int, float) else np.divide(q, 100), axis, method=method, keepdims=keepdims
    )


def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> RttTensor:
    return quantile(a, 0.5, axis, keepdims=keepdims)
