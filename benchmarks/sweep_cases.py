"""Every op as a function of a few tensors whose size can be set, for `benchmarks.sweep`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

import mpctensor as mt
from mpctensor.ops.numpy_api import TABLE
from mpctensor.ops.rtt.naming import OPS

Function = Callable[..., Any]


def _matrix(size: int) -> tuple[int, ...]:
    return isqrt(size), size // isqrt(size)


def _image(size: int) -> tuple[int, ...]:
    channels = 16 if size > 1000 else 1
    return 1, *_matrix(size // channels), channels


def _systems(rng: np.random.Generator, size: int) -> np.ndarray:
    side = min(10, isqrt(size))
    halves = rng.normal(size=(size // side**2, side, side))
    return halves @ halves.mT + np.eye(side)


# A letter for each kind of operand. Floats lie in (0, 1), which is in the domain of nearly every function.
OPERANDS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "v": lambda rng, size: rng.uniform(0.1, 0.9, size),
    "m": lambda rng, size: rng.uniform(0.1, 0.9, _matrix(size)),
    "r": lambda rng, size: rng.uniform(0.1, 0.9, isqrt(size)),
    "p": lambda rng, size: rng.uniform(0.1, 0.9, _image(size)),
    "c": lambda rng, size: rng.uniform(0.1, 0.9, _image(size)[-1]),
    "f": lambda rng, size: rng.normal(size=(3, 3, _image(size)[-1], _image(size)[-1])),
    "s": _systems,
    "i": lambda rng, size: rng.integers(0, size, size),
    "j": lambda rng, size: rng.integers(0, isqrt(size), isqrt(size)),
    "d": lambda rng, size: rng.integers(0, 10, size),
    "b": lambda rng, size: rng.random(size) < 0.5,
}


@dataclass(frozen=True)
class Case:
    operands: str
    run: Function

    def arrays(self, size: int, dtype: str) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        arrays = [OPERANDS[letter](rng, size) for letter in self.operands]
        return [array.astype(dtype) if array.dtype.kind == "f" else array for array in arrays]


# Names, their operands, and how to call them if not with just those.
_CALLS: list[tuple[str, str, Function | None]] = [
    (
        """rtt_add rtt_sub rtt_mul rtt_div rtt_truediv rtt_realdiv rtt_reciprocaldiv rtt_floordiv rtt_pow rtt_maximum
        rtt_minimum rtt_equal rtt_notequal rtt_greater rtt_greaterequal rtt_less rtt_lessequal rtt_atan2
        rtt_squared_difference rtt_sigmoid_cross_entropy_with_logits rtt_sort_by isclose allclose array_equal append
        dot inner vdot vecdot searchsorted isin result_type""",
        "vv",
        None,
    ),
    ("rtt_logical_and rtt_logical_or rtt_logical_xor logical_and logical_or logical_xor", "bb", None),
    ("rtt_logical_not rtt_all rtt_any logical_not all any", "b", None),
    ("bitwise_and bitwise_or bitwise_xor", "ii", None),
    ("invert", "i", None),
    ("left_shift right_shift", "i", lambda f, x: f(x, 3)),
    ("rtt_where where", "bvv", None),
    ("rtt_clip_by_value clip", "v", lambda f, x: f(x, 0.2, 0.8)),
    ("arccosh", "v", lambda f, x: f(x + 1)),
    ("rtt_cast astype", "v", lambda f, x: f(x, np.int64)),
    ("rtt_matmul matmul", "mm", lambda f, x, y: f(x, y.T)),
    ("tensordot rtt_batch_dot rtt_categorical_crossentropy", "mm", None),
    ("rtt_einsum einsum", "mm", lambda f, x, y: f("ik,jk->ij", x, y)),
    ("outer", "rr", None),
    ("rtt_matrix_inverse inv cholesky", "s", None),
    ("solve", "ss", None),
    ("quantile percentile", "v", lambda f, x: f(x, 0.3)),
    ("rtt_sort rtt_argsort rtt_shuffle rtt_cumsum sort argsort median", "v", None),
    ("rtt_top_k", "m", lambda f, x: f(x, 3)),
    ("rtt_conv2d", "pf", lambda f, x, w: f(x, w, 1, "SAME")),
    ("rtt_depthwise_conv2d", "pf", lambda f, x, w: f(x, w[..., :1], 1, "SAME")),
    ("rtt_max_pool rtt_avg_pool", "p", lambda f, x: f(x, 3, 2, "SAME")),
    ("rtt_bias_add", "pc", None),
    ("rtt_fused_batch_norm", "pcc", lambda f, *operands: f(*operands)[:3]),
    ("rtt_local_response_normalization", "p", None),
    ("rtt_resize_bilinear", "p", lambda f, x: f(x, (x.shape[1] + 1, x.shape[2] - 1))),
    ("rtt_one_hot", "j", lambda f, i: f(i, len(i))),
    ("rtt_gather take", "vi", None),
    ("take_along_axis", "vi", lambda f, x, i: f(x, i, 0)),
    ("rtt_gather_nd", "mj", lambda f, x, i: f(x, i[:, None])),
    ("rtt_unsorted_segment_sum", "vd", lambda f, x, i: f(x, i, 10)),
    ("bincount", "d", lambda f, i: f(i, minlength=10)),
    ("histogram", "v", lambda f, x: f(x, 10, (0, 1))[0]),
    ("rtt_zeros rtt_ones", "v", lambda f, x: f(x.shape) + x),
    ("rtt_reshape reshape", "m", lambda f, x: f(x.T, -1)),
    ("rtt_reverse rtt_expand_dims expand_dims full_like", "m", lambda f, x: f(x, 1)),
    ("rtt_concat rtt_stack", "mm", lambda f, *parts: f(parts, 1)),
    ("concatenate stack hstack vstack dstack column_stack", "mm", lambda f, *parts: f(parts)),
    ("vsplit", "v", lambda f, x: f(x[:, None], 2)),
    ("rtt_split split array_split hsplit repeat delete roll tile pad", "v", lambda f, x: f(x, 2)),
    ("rtt_pad", "m", lambda f, x: f(x, [(1, 1), (2, 2)], "REFLECT")),
    ("rtt_tile", "v", lambda f, x: f(x, [2])),
    ("rtt_strided_slice", "v", lambda f, x: f(x, [1], [-1], [2])),
    ("rtt_time_expand", "m", lambda f, x: f(x, 1, 2)),
    ("swapaxes moveaxis", "m", lambda f, x: f(x, 0, 1)),
    ("broadcast_to", "v", lambda f, x: f(x, (2, len(x)))),
]


def _case(name: str, function: Function) -> Case:
    for names, operands, call in _CALLS:
        if name in names.split():
            return Case(operands, function if call is None else lambda *tensors, call=call: call(function, *tensors))
    return Case("v" * function.nin if isinstance(function, np.ufunc) else "m", function)


def _assigned(x: mt.RttTensor, key: Any, value: Any) -> mt.RttTensor:
    x = x.copy()
    x[key] = value
    return x


def _public(x: mt.RttTensor, shape: tuple[int, ...]) -> mt.RttTensor:
    return mt.public(np.cos(np.arange(np.prod(shape))).reshape(shape), x.dtype)


# Layouts and operands that take other paths than the plain ones above.
AWKWARD = {
    "matrix @ vector": Case("mm", lambda x, y: x @ y[0]),
    "vector @ matrix": Case("mr", lambda x, y: y @ x),
    "tall @ small": Case("vv", lambda x, y: x.reshape(-1, 5) @ y[:10].reshape(5, 2)),
    "thin.T @ thin": Case("vv", lambda x, y: x.reshape(-1, 5).T @ y.reshape(-1, 5)),
    "batches of 2x5 @ 5x2": Case("vv", lambda x, y: x.reshape(-1, 2, 5) @ y.reshape(-1, 5, 2)),
    "odd matmul": Case("mm", lambda x, y: x[1:, 1:] @ y.T[1:, 2:]),
    "public matmul": Case("m", lambda x: x @ _public(x, x.shape[::-1])),
    "1x1 conv": Case("pf", lambda x, w: mt.rtt_conv2d(x, w[:1, :1])),
    "public conv": Case("p", lambda x: mt.rtt_conv2d(x, _public(x, (3, 3, x.shape[3], 16)), 1, "SAME")),
    "NCHW conv": Case("pf", lambda x, w: mt.rtt_conv2d(np.moveaxis(x, 3, 1) + 1, w, 1, "SAME", data_format="NCHW")),
    "x.T * y.T": Case("mm", lambda x, y: x.T * y.T),
    "x.T + y.T": Case("mm", lambda x, y: x.T + y.T),
    "relu(x.T)": Case("m", lambda x: mt.rtt_relu(x.T)),
    "x * row": Case("mm", lambda x, y: x * y[0]),
    "x / column": Case("mm", lambda x, y: x / y[:, :1]),
    "x * 0.3": Case("v", lambda x: x * 0.3),
    "x * public": Case("v", lambda x: x * _public(x, x.shape)),
    "x // 3": Case("v", lambda x: x // 3),
    "x ** 3": Case("v", lambda x: x**3),
    "sum of columns": Case("m", lambda x: x.sum(0)),
    "sum of pairs": Case("v", lambda x: x.reshape(-1, 2).sum(1)),
    "max of short rows": Case("v", lambda x: x.reshape(-1, 10).max(1)),
    "softmax of short rows": Case("v", lambda x: mt.rtt_softmax(x.reshape(-1, 10))),
    "layer norm of short rows": Case("v", lambda x: mt.rtt_layer_norm(x.reshape(-1, 10))),
    "sort of short rows": Case("v", lambda x: np.sort(x.reshape(-1, 10))),
    "x[row] = y": Case("mm", lambda x, y: _assigned(x, 1, y[0])),
    "x[mask] = 0": Case("vb", lambda x, mask: _assigned(x, mask, 0)),
    "integer <": Case("ii", np.less),
    "integer *": Case("ii", np.multiply),
    "integer //": Case("ii", lambda x, y: x // (y + 1)),
    "integer sort": Case("i", np.sort),
}

CASES = {name: _case(name, function) for name, function in OPS.items()}
CASES |= {f"np.{function.__name__}": _case(function.__name__, function) for function in TABLE}
CASES |= AWKWARD
