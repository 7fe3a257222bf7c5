"""Element-wise ops, reductions and linear algebra."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mpctensor.graph.kinds import INT, kind_of
from mpctensor.ops import contraction, elementwise, linalg, networks, reductions, statistics, transcendental
from mpctensor.ops.core import cast, floats, kind, lift, numbers
from mpctensor.ops.rtt.naming import Op, op
from mpctensor.tensor import RttTensor

rtt_neg = op(elementwise.negative, "rtt_neg", "`-x`.")
rtt_abs = op(elementwise.absolute, "rtt_abs", "`abs(x)`.")
rtt_square = op(elementwise.square, "rtt_square", "`x * x`.")
rtt_sign = op(elementwise.sign, "rtt_sign", "-1, 0 or 1.")
rtt_floor = op(elementwise.floor, "rtt_floor", "Rounds down.")
rtt_reciprocal = op(elementwise.reciprocal, "rtt_reciprocal", "`1 / x`.")
rtt_relu = op(elementwise.relu, "rtt_relu", "`max(x, 0)`.")
rtt_exp = op(transcendental.exp, "rtt_exp", "`e ** x`.")
rtt_sqrt = op(transcendental.sqrt, "rtt_sqrt", "The square root.")
rtt_rsqrt = op(transcendental.rsqrt, "rtt_rsqrt", "`1 / sqrt(x)`.")
rtt_log = op(transcendental.log, "rtt_log", "The natural logarithm.")
rtt_log1p = op(transcendental.log1p, "rtt_log1p", "`log(1 + x)`.")
rtt_sigmoid = op(partial(transcendental.curve, "sigmoid"), "rtt_sigmoid", "`1 / (1 + exp(-x))`.")
rtt_tanh = op(partial(transcendental.curve, "tanh"), "rtt_tanh", "The hyperbolic tangent.")
rtt_erf = op(partial(transcendental.curve, "erf"), "rtt_erf", "The error function.")
rtt_softplus = op(partial(transcendental.curve, "softplus"), "rtt_softplus", "`log(1 + exp(x))`.")
rtt_sin = op(partial(transcendental.curve, "sin"), "rtt_sin", "The sine.")
rtt_cos = op(partial(transcendental.curve, "cos"), "rtt_cos", "The cosine.")
rtt_atan2 = op(transcendental.arctan2, "rtt_atan2", "The angle of the point `(x, y)`.")

rtt_add = op(elementwise.add, "rtt_add", "`x + y`.")
rtt_sub = op(elementwise.subtract, "rtt_sub", "`x - y`.")
rtt_mul = op(elementwise.multiply, "rtt_mul", "`x * y`.")
rtt_truediv = op(elementwise.divide, "rtt_truediv", "`x / y`.")
rtt_realdiv = op(elementwise.divide, "rtt_realdiv", "`x / y`.")
rtt_reciprocaldiv = op(elementwise.divide, "rtt_reciprocaldiv", "`x / y`.")
rtt_floordiv = op(elementwise.floor_divide, "rtt_floordiv", "`x // y`, exactly.")
rtt_pow = op(transcendental.power, "rtt_pow", "`x ** y`, for any real exponent, public or secret.")
rtt_maximum = op(elementwise.maximum, "rtt_maximum", "The larger of each pair.")
rtt_minimum = op(elementwise.minimum, "rtt_minimum", "The smaller of each pair.")
rtt_equal = op(elementwise.equal, "rtt_equal", "`x == y`.")
rtt_notequal = op(elementwise.not_equal, "rtt_notequal", "`x != y`.")
rtt_greater = op(elementwise.greater, "rtt_greater", "`x > y`.")
rtt_greaterequal = op(elementwise.greater_equal, "rtt_greaterequal", "`x >= y`.")
rtt_less = op(elementwise.less, "rtt_less", "`x < y`.")
rtt_lessequal = op(elementwise.less_equal, "rtt_lessequal", "`x <= y`.")
rtt_logical_not = op(elementwise.logical_not, "rtt_logical_not", "True where `x` is zero.")
rtt_logical_and = op(elementwise.logical_and, "rtt_logical_and", "True where neither is zero.")
rtt_logical_or = op(elementwise.logical_or, "rtt_logical_or", "True where either is not zero.")
rtt_logical_xor = op(elementwise.logical_xor, "rtt_logical_xor", "True where exactly one is zero.")
rtt_where = op(elementwise.where, "rtt_where", "`x` where `condition` holds, and else `y`.")


@op
def rtt_div(x: Any, y: Any) -> RttTensor:
    """`x / y` for floats and `x // y` for two integers, as TensorFlow's `div`."""
    x, y = numbers(x, y)
    return x // y if kind(x) is INT else x / y


@op
def rtt_squared_difference(x: Any, y: Any) -> RttTensor:
    """`(x - y) ** 2`."""
    return elementwise.square(elementwise.subtract(x, y))


@op
def rtt_clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> RttTensor:
    """Limits each element to a range."""
    return elementwise.maximum(elementwise.minimum(t, clip_value_max), clip_value_min)


@op
def rtt_step(x: Any, alpha: float = 0.0) -> RttTensor:
    """1 where `x > 0`, and else `alpha`."""
    x, low, one = numbers(x, alpha or 0, 1)
    return elementwise.where(x > 0, one, low)


@op
def rtt_elu(features: Any) -> RttTensor:
    """`x` if positive, and else `exp(x) - 1`."""
    return networks.elu(features)


@op
def rtt_selu(features: Any) -> RttTensor:
    """The scaled ELU."""
    return networks.selu(features)


@op
def rtt_gelu(features: Any, approximate: bool = False) -> RttTensor:
    """GELU, or its tanh form."""
    return transcendental.curve("gelu_tanh" if approximate else "gelu", features)


@op
def rtt_cast(x: Any, dtype: Any) -> RttTensor:
    """Converts as NumPy's `astype` does."""
    return cast(lift(x), kind_of(dtype))


@op
def rtt_l2_loss(x: Any) -> RttTensor:
    """`sum(x ** 2) / 2`."""
    (x,) = floats(x)
    return cast(statistics.sum_of_squares(x, tuple(range(x.ndim))).reshape(()) * 0.5, kind(x))


def _either(value: Any, other: Any, names: str) -> Any:
    if value is not None and other is not None:
        raise ValueError(f"give only one of {names}")
    return other if value is None else value


def _reduction(reduce: Op, public_name: str, doc: str) -> Op:
    def reduction(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Any:
        axis = _either(axis, reduction_indices, "axis and reduction_indices")
        return reduce(input_tensor, axis, keepdims=_either(keepdims, keep_dims, "keepdims and keep_dims"))

    return op(reduction, public_name, doc)


rtt_sum = _reduction(reductions.sum, "rtt_sum", "The sum over axes.")
rtt_mean = _reduction(reductions.mean, "rtt_mean", "The mean over axes. Integers give float64.")
rtt_max = _reduction(reductions.max, "rtt_max", "The maximum over axes.")
rtt_min = _reduction(reductions.min, "rtt_min", "The minimum over axes.")
rtt_all = _reduction(reductions.all, "rtt_all", "Whether all elements are true.")
rtt_any = _reduction(reductions.any, "rtt_any", "Whether any element is true.")


@op
def rtt_arg_max(input: Any, dimension: int | None = None, name: str | None = None, output_type: Any = np.int64) -> Any:
    """The index of the first maximum. `None` means axis 0."""
    if np.dtype(output_type).kind not in "iu":
        raise TypeError("output_type must be an integer type")
    return reductions.argmax(input, dimension or 0)


@op
def rtt_norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None) -> RttTensor:
    """A vector norm, or over two axes a matrix norm."""
    order = None if ord == "euclidean" else ord
    if axis is None:
        return statistics.vector_norm(tensor, keepdims=keepdims, ord=order)
    return statistics.norm(tensor, order, axis, keepdims)


@op
def rtt_cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> RttTensor:
    """Running sums."""
    return reductions.running_sum(x, axis, exclusive, reverse)


@op
def rtt_matmul(x: Any, y: Any, transpose_a: bool = False, transpose_b: bool = False) -> RttTensor:
    """The matrix product, batched over leading axes."""
    return contraction.matmul(lift(x).mT if transpose_a else x, lift(y).mT if transpose_b else y)


@op
def rtt_batch_dot(x: Any, y: Any, axes: Any = None) -> RttTensor:
    """Keras's `batch_dot`: a dot product for each item along the first axis."""
    x, y = lift(x), lift(y)
    if min(x.ndim, y.ndim) < 2:
        raise ValueError(f"both operands need at least two axes; got shapes {x.shape} and {y.shape}")
    if axes is None:
        axes = (x.ndim - 1, max(1, y.ndim - 2))
    left, right = (normalize_axis_index(axis, z.ndim) for axis, z in zip(np.broadcast_to(axes, 2), (x, y), strict=True))
    if not (left and right) or len(x) != len(y) or x.shape[left] != y.shape[right]:
        raise ValueError(f"shapes {x.shape} and {y.shape} do not align on the batch axis and on axes {axes}")
    labels = [{0: 0, right: left}.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    result = contraction.contract(
        [(x, range(x.ndim)), (y, labels)], [k for k in (*range(x.ndim), *labels[1:]) if k != left]
    )
    return result[:, None] if result.ndim == 1 else result


@op
def rtt_einsum(equation: str, *inputs: Any, name: str | None = None) -> RttTensor:
    """Einstein summation."""
    return contraction.einsum(equation, *inputs)


@op
def rtt_matrix_inverse(input: Any, adjoint: bool = False) -> RttTensor:
    """The inverse of each square matrix, with secret pivoting. A singular one gives NaN."""
    return linalg.inv(lift(input).mT if adjoint else input)
