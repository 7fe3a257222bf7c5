"""Element-wise operators, reductions and matrix products."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import helper

from mpctensor.graph.kinds import BOOL, FLOAT32, FLOAT64, INT, WIDE, kind_of
from mpctensor.onnx.reading import ELEMENT_TYPES
from mpctensor.onnx.steps import operator
from mpctensor.ops import elementwise, networks, reductions, sorting, statistics, transcendental
from mpctensor.ops.core import cast, cast_inverse, constant, kind
from mpctensor.ops.elementwise import where
from mpctensor.ops.numpy_api import TABLE
from mpctensor.ops.shapes import reshaped, transposed
from mpctensor.ops.transcendental import curve
from mpctensor.tensor import RttTensor

Tensor = RttTensor


def _in_stored_order(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Apply an element-wise op beneath a transpose, so that images stay channels-last between convolutions."""

    def apply(*inputs: Tensor) -> Tensor:
        first = inputs[0].node
        if first.op != "transpose" or any(x.shape not in (first.shape, ()) for x in inputs):
            return function(*inputs)
        undo = np.argsort(first.attrs).tolist()
        return transposed(function(*[transposed(x, undo) if x.ndim else x for x in inputs]), first.attrs)

    return apply


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return (x - elementwise.fmod(x, y)) // y if kind(x) is INT else x / y


def _power(x: Tensor, y: Tensor) -> Tensor:
    if WIDE in (kind(x), kind(y)):
        # A power needs a format that is wider than its operands'.
        x, y = (cast_inverse(z, FLOAT64) if kind(z).is_float else z for z in (x, y))
    if kind(x).is_float and not y.is_public and not y.ndim:
        # A secret exponent may be negative, and an inverse keeps extra bits.
        return transcendental.real_power(x, cast(y, kind(x)), FLOAT32.inverse_bits)
    if kind(x) is INT and kind(y).is_float:
        # A whole result must not round down to its neighbour.
        result = cast(x, FLOAT64) ** y
        return cast(where(y == np.floor(y), np.rint(result), result), INT)
    return x ** cast(y, kind(x))


_NUMPY_NAMES = """Add:add Sub:subtract Mul:multiply Neg:negative Abs:absolute Sign:sign Floor:floor Ceil:ceil Round:rint
    Reciprocal:reciprocal Sqrt:sqrt Exp:exp Expm1:expm1 Log:log Log1p:log1p Sin:sin Cos:cos Tan:tan Asin:arcsin
    Acos:arccos Atan:arctan Sinh:sinh Cosh:cosh Tanh:tanh Asinh:arcsinh Acosh:arccosh Atanh:arctanh Equal:equal
    Less:less LessOrEqual:less_equal Greater:greater GreaterOrEqual:greater_equal Not:logical_not And:logical_and
    Or:logical_or Xor:logical_xor BitwiseAnd:bitwise_and BitwiseOr:bitwise_or BitwiseXor:bitwise_xor
    BitwiseNot:invert Where:where IsNaN:isnan"""
_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{name: TABLE[getattr(np, ours)] for name, ours in (pair.split(":") for pair in _NUMPY_NAMES.split())},
    **{name: partial(curve, name.lower()) for name in ("Sigmoid", "Softplus", "Erf")},
    "Div": _divide,
    "Pow": _power,
    "Relu": elementwise.relu,
    "Identity": RttTensor.copy,
    "PRelu": lambda x, slope: where(x < 0, x * slope, x),
    "Sum": lambda *inputs: reduce(elementwise.add, inputs),
    "Mean": lambda *inputs: reduce(elementwise.add, inputs) / len(inputs),
    "Max": lambda *inputs: reduce(elementwise.maximum, inputs),
    "Min": lambda *inputs: reduce(elementwise.minimum, inputs),
}
for _name, _function in _ELEMENTWISE.items():
    operator(_name)(_in_stored_order(_function))
operator("MatMul")(lambda x, y: x @ y)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if x.is_public:
        return (x == np.inf) & bool(detect_positive) | (x == -np.inf) & bool(detect_negative)
    if x.node.invalid is not None:
        raise ValueError("on shares, an infinity cannot be told from NaN")
    return constant(np.zeros(x.shape), BOOL)


@operator("Mod")
def mod(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    return elementwise.fmod(x, y) if fmod else x % y


@operator("Clip")
def clip(x: Tensor, low: Any = None, high: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    return elementwise.clip(x, low, high, min=min, max=max)


@operator("Cast", to=ELEMENT_TYPES)
def cast_to(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` concern only the 8-bit floats."""
    return cast(x, kind_of(helper.tensor_dtype_to_np_dtype(to)))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, kind(like))


@operator("Gelu", approximate=("none", "tanh"))
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return curve("gelu_tanh" if approximate == "tanh" else "gelu", x)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return networks.elu(x, alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > 0, x, alpha * transcendental.expm1(where(x > 0, 0, x) / alpha))


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875) -> Tensor:
    return networks.selu(x, alpha, gamma)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return where(x < 0, x * alpha, x)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return elementwise.assume_within((x * alpha + beta).clip(0, 1), 0)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return elementwise.quotient(x, 1 + abs(x), kind(x), size=1, positive=True)


@operator("Dropout", structural=[2])
def dropout(x: Tensor, rate: Any = None, training: Any = None, *, seed: int = 0, ratio: Any = 0.5) -> Any:
    if training and (rate is None or not rate.is_public or rate.reveal() > 0):
        raise ValueError("dropout in training mode is not supported; export the model in eval mode")
    return x, constant(np.ones(x.shape), BOOL)


def _log_sum_exp(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    if not x.size:
        return np.log(x.sum(axis, keepdims=keepdims))
    peak = x.max(axis, keepdims=True)
    total = transcendental.exp_of_nonpositive(x - peak, extra_bits=8).sum(axis, keepdims=keepdims)
    return transcendental.log(total) + reshaped(peak, total.shape)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(reductions, name.lower()) for name in ("Sum", "Mean", "Max", "Min", "Prod")},
    "L1": lambda x, axis, keepdims: abs(x).sum(axis, keepdims=keepdims),
    "L2": lambda x, axis, keepdims: statistics.vector_norm(x, axis=axis, keepdims=keepdims),
    "SumSquare": lambda x, axis, keepdims: (x * x).sum(axis, keepdims=keepdims),
    "LogSum": lambda x, axis, keepdims: transcendental.log(x.sum(axis, keepdims=keepdims)),
    "LogSumExp": _log_sum_exp,
}


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(
        x: Tensor, given: Any = None, *, axes: Any = (), keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = tuple(np.ravel(axes if given is None else given).tolist())
        return cast(function(x, chosen if chosen or noop_with_empty_axes else None, keepdims=bool(keepdims)), kind(x))

    return run


for _name, _function in _REDUCTIONS.items():
    operator(f"Reduce{_name}", structural=[1])(_reduction(_function))


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=keepdims)
        return find(x, axis, keepdims=keepdims)

    return run


operator("ArgMax")(_position(reductions.argmax))
operator("ArgMin")(_position(reductions.argmin))


@operator("CumSum", structural=[1])
def cumsum(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return reductions.running_sum(x, axis.item(), bool(exclusive), bool(reverse))


@operator("TopK", structural=[1])
def top_k(x: Tensor, count: Any = None, *, k: int = 0, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return sorting.top_k(x, k if count is None else count.item(), axis, bool(largest))


def _scaled(x: Tensor, factor: Any) -> Tensor:
    return x * factor if isinstance(factor, RttTensor) or factor != 1 else x


@operator("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Any = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Any:
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = _scaled(y, alpha) if c is None else _scaled(y, alpha) + _scaled(c, beta)
    return y if kind(a).is_float else cast(y, kind(a))


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Any:
    return np.einsum(equation, *inputs)


@operator("If")
def branch(condition: Tensor, *, then_branch: Any, else_branch: Any) -> Any:
    """A secret condition runs both branches."""
    if condition.is_public:
        return then_branch() if condition.reveal().item() else else_branch()
    pairs = list(zip(then_branch(), else_branch(), strict=True))
    if any(x.shape != y.shape for x, y in pairs):
        raise ValueError("with a secret condition, both branches must give the same shapes; see public=")
    return [where(condition.reshape(()), x, y) for x, y in pairs]
