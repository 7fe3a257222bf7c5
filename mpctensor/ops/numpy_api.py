"""NumPy's functions on tensors: one table from each to the op that serves it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mpctensor.graph.kinds import BOOL, kind_of
from mpctensor.ops import (
    bitwise,
    contraction,
    elementwise,
    indexed,
    linalg,
    reductions,
    shapes,
    sorting,
    statistics,
    transcendental,
)
from mpctensor.ops.core import cast, constant, floats, kind, lift, unify
from mpctensor.ops.tracing import run_op
from mpctensor.tensor import RttTensor

Function = Callable[..., Any]


def _same_names(module: Any, names: str, namespace: Any = np) -> dict[Function, Function]:
    return {getattr(namespace, name): getattr(module, name) for name in names.split()}


def _triangle(lower: bool, m: Any, k: int = 0) -> RttTensor:
    m = lift(m)
    below = np.tri((m.shape * 2)[-2], m.shape[-1], k if lower else k - 1, dtype=bool)
    return elementwise.where(constant(below == lower, BOOL), m, False)


def _divmod(x: Any, y: Any) -> tuple[RttTensor, RttTensor]:
    x, y = unify(x, y)
    return x // y, x % y


def _array_equal(a1: Any, a2: Any) -> RttTensor:
    a1, a2 = lift(a1), lift(a2)
    return (a1 == a2).all() if a1.shape == a2.shape else constant(False, BOOL)


TABLE: dict[Function, Function] = {
    **_same_names(
        elementwise,
        """add subtract negative multiply square divide reciprocal floor_divide remainder fmod less less_equal
        greater greater_equal equal not_equal logical_not logical_and logical_or logical_xor where maximum minimum
        clip absolute sign copysign heaviside floor ceil trunc rint round isfinite isnan nan_to_num isclose""",
    ),
    **_same_names(bitwise, "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"),
    **_same_names(
        transcendental,
        """exp expm1 exp2 log log1p log2 log10 logaddexp sqrt cbrt hypot power float_power sinh cosh tan arcsin
        arccos arctan arctan2 arcsinh arccosh arctanh""",
    ),
    **_same_names(
        shapes,
        """reshape transpose ravel swapaxes moveaxis squeeze expand_dims broadcast_to broadcast_arrays concatenate
        stack hstack vstack dstack column_stack append split array_split flip repeat delete roll tile pad diagonal
        diag full_like""",
    ),
    **_same_names(reductions, "sum mean all any count_nonzero max min ptp argmax argmin prod cumsum cumprod diff"),
    **_same_names(statistics, "var std average cov corrcoef quantile percentile median"),
    **_same_names(statistics, "norm vector_norm", np.linalg),
    **_same_names(contraction, "matmul tensordot dot inner vdot vecdot outer trace einsum"),
    **_same_names(linalg, "inv solve cholesky", np.linalg),
    **_same_names(sorting, "sort argsort searchsorted isin"),
    **_same_names(indexed, "take take_along_axis bincount histogram"),
    **{function: partial(transcendental.curve, function.__name__) for function in (np.sin, np.cos, np.tanh)},
    **{getattr(np, f"atleast_{n}d"): partial(shapes.at_least, n) for n in (1, 2, 3)},
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: floats(x)[0] * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: floats(x)[0] * (180 / math.pi)),
    **dict.fromkeys((np.positive, np.conjugate, np.real, np.copy), lambda x: lift(x).copy()),
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.around: elementwise.round,
    np.fabs: lambda x: abs(floats(x)[0]),
    np.signbit: lambda x: lift(x) < 0,
    np.divmod: _divmod,
    np.allclose: lambda *args, **options: elementwise.isclose(*args, **options).all(),
    np.array_equal: _array_equal,
    np.astype: lambda x, dtype, copy=True: cast(lift(x), kind_of(dtype)),
    np.fliplr: lambda m: shapes.flip(m, 1),
    np.flipud: lambda m: shapes.flip(m, 0),
    np.hsplit: lambda ary, indices_or_sections: shapes.split(ary, indices_or_sections, min(ary.ndim - 1, 1)),
    np.vsplit: shapes.split,
    np.matrix_transpose: lambda x: x.mT,
    np.tril: partial(_triangle, True),
    np.triu: partial(_triangle, False),
    np.zeros_like: lambda a, dtype=None, *, shape=None: shapes.full_like(a, 0, dtype, shape=shape),
    np.ones_like: lambda a, dtype=None, *, shape=None: shapes.full_like(a, 1, dtype, shape=shape),
    np.empty_like: lambda a, dtype=None, *, shape=None: shapes.full_like(a, 0, dtype, shape=shape),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.result_type: lambda *values: np.result_type(*[x.dtype if isinstance(x, RttTensor) else x for x in values]),
}

_INSTEAD: dict[Function, str] = dict.fromkeys(
    (np.linalg.lstsq, np.linalg.pinv, np.polyfit), "; for least squares, use np.linalg.solve(x.T @ x, x.T @ y)"
)
_REDUCTIONS: dict[tuple[np.ufunc, str], Function] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logical_and, "reduce"): np.all,
    (np.logical_or, "reduce"): np.any,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


def call(function: Function, *args: Any, **options: Any) -> Any:
    implementation = TABLE.get(function)
    if implementation is None:
        name = f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"
        raise TypeError(f"{name} is not supported on secret tensors{_INSTEAD.get(function, '')}")
    if (out := options.pop("out", None)) is not None:
        return call_into(out[0] if isinstance(out, tuple) else out, function, *args, **options)
    return run_op(function.__name__, implementation, *args, **options)


def call_into(out: Any, function: Function, *args: Any, **options: Any) -> RttTensor:
    """`function(..., out=out)`, which is also what the in-place operators mean."""
    if not isinstance(out, RttTensor):
        raise TypeError("a NumPy array cannot hold a secret result; write `a = a + x` rather than `a += x`")
    result = call(function, *args, **options)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot store the {result.dtype} result of {function.__name__} in a tensor of {out.dtype}")
    out.assign(shapes.broadcast_to(cast(result, kind(out)), out.shape))
    return out


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if (ufunc, method) in _REDUCTIONS:
        return call(_REDUCTIONS[ufunc, method], *inputs, **{"axis": 0, **options})
    if method == "outer":
        x, y = map(lift, inputs)
        inputs = (shapes.reshaped(x, x.shape + (1,) * y.ndim), y)
    elif method != "__call__":
        raise TypeError(f"numpy.{ufunc.__name__}.{method} is not supported on secret tensors")
    return call(ufunc, *inputs, **options)
