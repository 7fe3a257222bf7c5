"""Every op, with its inputs and a reference from NumPy, SciPy or `references`.

An input is a shape, for standard normal floats, or a function of a generator. A NumPy function is its own
reference. `kinds` says which dtypes stand in for the floats: f for both float types, i for int64, b for bool.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

import mpctensor as mt
from tests import references as ref


@dataclass
class Case:
    function: Callable
    inputs: tuple
    reference: Callable
    kinds: str
    smooth: bool
    """Whether finite differences give its gradient."""
    steps: int
    """How many functions it chains, each with an error of its own."""

    def arrays(self, dtype, seed=0):
        rng = np.random.default_rng(seed)
        arrays = [np.asarray(spec(rng) if callable(spec) else rng.normal(size=spec)) for spec in self.inputs]
        return [convert(a, dtype) if a.dtype.kind == "f" else a for a in arrays]


def convert(array, dtype):
    if dtype == "bool":
        return np.asarray(array > 0)
    if dtype == "int64":
        return np.asarray(np.where(array > 0, np.ceil(array * 5), np.floor(array * 5)), np.int64)
    # On float32's grid, so that errors are against the encoded input.
    return np.asarray(np.round(array * 2**18) / 2**18, dtype)


CASES = {}


def case(name, function, *inputs, reference=None, kinds="f", smooth=True, steps=1):
    assert name not in CASES
    CASES[name] = Case(function, inputs, reference or function, kinds, smooth, steps)


def uniform(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape)


def ties(*shape):
    return lambda rng: rng.integers(-2, 3, shape).astype(float)


def well_conditioned(*shape):
    return lambda rng: rng.normal(size=shape) + 4 * np.eye(shape[-1])[::-1]


def positive_definite(rng):
    a = rng.normal(size=(2, 4, 6))
    return a @ a.mT


def named(tensors, array):
    """A plain array, as a public operand beside tensors."""
    return mt.public(array) if isinstance(tensors, mt.RttTensor) else array


V, M, T, IMAGE = (7,), (3, 5), (2, 3, 4), (2, 7, 6, 3)
POSITIVE, UNIT = uniform(0.3, 9, 3, 5), uniform(-0.9, 0.9, 3, 5)
SIGNED = lambda rng: rng.uniform(0.3, 3, M) * rng.choice([-1, 1], M)  # noqa: E731

UNARY = {
    "neg": (np.negative, M, "fi"),
    "abs": (np.abs, M, "fib"),
    "square": (np.square, M, "fi"),
    "sign": (np.sign, M, "fi"),
    "floor": (np.floor, M, "fi"),
    "relu": (lambda x: np.maximum(x, 0), M, "fi"),
    "reciprocal": (lambda x: 1 / x, SIGNED, "fi"),
    "exp": (np.exp, M, "fi"),
    "sqrt": (np.sqrt, POSITIVE, "fi"),
    "rsqrt": (lambda x: 1 / np.sqrt(x), POSITIVE, "fi"),
    "log": (np.log, POSITIVE, "fi"),
    "log1p": (np.log1p, POSITIVE, "fi"),
    "sigmoid": (special.expit, M, "fi"),
    "tanh": (np.tanh, M, "fi"),
    "erf": (special.erf, M, "fi"),
    "sin": (np.sin, M, "fi"),
    "cos": (np.cos, M, "fi"),
    "softplus": (lambda x: np.logaddexp(0, x), M, "f"),
    "gelu": (lambda x: x * special.ndtr(x), M, "f"),
    "elu": (lambda x: np.where(x > 0, x, np.expm1(x)), M, "f"),
    "selu": (lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)), M, "f"),
    "step": (lambda x: (x > 0).astype(x.dtype), M, "fi"),
    "logical_not": (np.logical_not, ties(*M), "fib"),
}
BINARY = {
    "add": (np.add, "fib"),
    "sub": (np.subtract, "fi"),
    "mul": (np.multiply, "fib"),
    "div": (lambda x, y: x // y if x.dtype.kind == "i" else x / y, "fi"),
    "truediv": (np.divide, "fi"),
    "realdiv": (np.divide, "fi"),
    "reciprocaldiv": (np.divide, "f"),
    "floordiv": (np.floor_divide, "fi"),
    "maximum": (np.maximum, "fib"),
    "minimum": (np.minimum, "fib"),
    "squared_difference": (lambda x, y: (x - y) ** 2, "fi"),
    "atan2": (np.arctan2, "f"),
}
PREDICATES = {
    "equal": np.equal,
    "notequal": np.not_equal,
    "greater": np.greater,
    "greaterequal": np.greater_equal,
    "less": np.less,
    "lessequal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}
for name, (reference, values, kinds) in UNARY.items():
    case(f"rtt_{name}", getattr(mt, f"rtt_{name}"), values, reference=reference, kinds=kinds)
for name, (reference, kinds) in BINARY.items():
    case(f"rtt_{name}", getattr(mt, f"rtt_{name}"), (2, 1, 5), SIGNED, reference=reference, kinds=kinds)
for name, reference in PREDICATES.items():
    case(f"rtt_{name}", getattr(mt, f"rtt_{name}"), ties(4, 1, 5), ties(*M), reference=reference, kinds="fib")
ELEMENTWISE = list(CASES)

for name, kinds in {"sum": "fib", "mean": "fi", "max": "fib", "min": "fi", "all": "b", "any": "b"}.items():
    ours, theirs = getattr(mt, f"rtt_{name}"), getattr(np, name)
    case(f"rtt_{name}", ours, T, reference=theirs, kinds=kinds)
    case(
        f"rtt_{name} axes",
        lambda x, f=ours: f(x, reduction_indices=[0, -1], keep_dims=True),
        (3, 2, 3),
        reference=lambda x, f=theirs: f(x, (0, -1), keepdims=True),
        kinds=kinds,
    )

GELU_TANH = lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))  # noqa: E731
PADS = [(1, 2), (0, 3)]
RTT = [
    ("pow", mt.rtt_pow, np.power, [uniform(0.3, 3, 3, 5), (5,)]),
    ("pow of integers", mt.rtt_pow, np.power, [integers(-9, 9, 5), integers(0, 40, 5)]),
    ("gelu tanh", lambda x: mt.rtt_gelu(x, True), GELU_TANH, [M]),
    ("step alpha", lambda x: mt.rtt_step(x, 0.25), lambda x: np.where(x > 0, 1, x * 0 + 0.25), [M]),
    ("clip_by_value", lambda x, y: mt.rtt_clip_by_value(x, -0.5, y), lambda x, y: x.clip(-0.5, y), [M, POSITIVE]),
    ("where", lambda x, y: mt.rtt_where(x > 0, x, y), lambda x, y: np.where(x > 0, x, y), [M, (5,)], "fib"),
    ("l2_loss", mt.rtt_l2_loss, lambda x: (x**2).sum() / 2, [M]),
    ("cast to int", lambda x: mt.rtt_cast(x * 8, np.int64), lambda x: (x * 8).astype(np.int64), [M], "fi"),
    ("cast to bool", lambda x: mt.rtt_cast(x, bool), lambda x: x != 0, [ties(*M)], "fib"),
    ("cast to float64", lambda x: mt.rtt_cast(x, np.float64), lambda x: x.astype(float), [M], "fib"),
    ("cast to float32", lambda x: mt.rtt_cast(x, np.float32).astype(x.dtype), lambda x: x, [ties(*M)], "fib"),
    ("zeros", lambda x: x + mt.rtt_zeros([2, 1, 1]), lambda x: x + np.zeros((2, 1, 1), np.float32), [M]),
    ("ones", lambda x: x * mt.rtt_ones(5, bool), lambda x: x, [M], "fib"),
    ("arg_max", mt.rtt_arg_max, lambda x: x.argmax(0), [ties(7, 9)], "fib"),
    ("arg_max axis", lambda x: mt.rtt_arg_max(x, -1), lambda x: x.argmax(-1), [ties(3, 1, 11)]),
    ("softmax", mt.rtt_softmax, lambda x: special.softmax(x, -1), [M]),
    ("softmax axis", lambda x: mt.rtt_softmax(x, 0), lambda x: special.softmax(x, 0), [(70, 2)]),
    ("log_softmax", mt.rtt_log_softmax, lambda x: special.log_softmax(x, -1), [M]),
    ("matmul", mt.rtt_matmul, np.matmul, [(2, 1, 3, 5), (4, 5, 2)], "fib"),
    ("matmul large", mt.rtt_matmul, np.matmul, [(2, 37, 41), (2, 41, 35)], "fi"),
    ("matmul transposed", lambda x, y: mt.rtt_matmul(x, y, True, True), lambda x, y: x.T @ y.T, [M, (7, 3)]),
    ("batch_dot", mt.rtt_batch_dot, np.matmul, [T, (2, 4, 5)], "fi"),
    ("batch_dot axes", lambda x, y: mt.rtt_batch_dot(x, y, 1), lambda x, y: (x * y).sum(1)[:, None], [M, M]),
    ("einsum", lambda *x: mt.rtt_einsum("bij,jk", *x), lambda *x: np.einsum("bij,jk", *x), [T, (4, 2)], "fi"),
    ("matrix_inverse", mt.rtt_matrix_inverse, np.linalg.inv, [well_conditioned(2, 4, 4)]),
    ("norm", mt.rtt_norm, np.linalg.norm, [M]),
    ("norm 1", lambda x: mt.rtt_norm(x, 1, 1, True), lambda x: abs(x).sum(1, keepdims=True), [M]),
    ("cumsum", lambda x: mt.rtt_cumsum(x, 1, True, True), lambda x: x[:, ::-1].cumsum(1)[:, ::-1] - x, [M], "fi"),
    ("conv2d", mt.rtt_conv2d, ref.conv2d, [IMAGE, (3, 2, 3, 4)], "fi"),
    (
        "conv2d SAME strided",
        lambda x, w: mt.rtt_conv2d(x, w, [1, 2, 3, 1], "SAME"),
        lambda x, w: ref.conv2d(x, w, (2, 3), "SAME"),
        [(2, 13, 12, 5), (4, 3, 5, 9)],
    ),
    (
        "conv2d NCHW EXPLICIT dilated",
        lambda x, w: mt.rtt_conv2d(
            x, w, [1, 1, 1, 2], "EXPLICIT", False, [0, 0, 0, 0, 1, 2, 0, 3], "NCHW", [1, 1, 2, 3]
        ),
        ref.in_nchw(lambda x, w: ref.conv2d(x, w, (1, 2), PADS, (2, 3))),
        [(2, 3, 7, 6), (3, 2, 3, 2)],
    ),
    (
        "depthwise_conv2d",
        lambda x, w: mt.rtt_depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        lambda x, w: ref.depthwise(x, w, (2, 2), "SAME"),
        [IMAGE, (3, 3, 3, 2)],
    ),
    (
        "max_pool",
        lambda x: mt.rtt_max_pool(x, 2, 2, "VALID"),
        lambda x: ref.pool(np.max, x, (2, 2), (2, 2), "VALID"),
        [IMAGE],
    ),
    (
        "max_pool SAME NCHW",
        lambda x: mt.rtt_max_pool(x, [1, 1, 3, 2], [1, 1, 2, 1], "SAME", "NCHW"),
        ref.in_nchw(lambda x: ref.pool(np.nanmax, x, (3, 2), (2, 1), "SAME")),
        [uniform(-9, -1, 2, 3, 7, 6)],
    ),
    (
        "avg_pool",
        lambda x: mt.rtt_avg_pool(x, 3, 1, "VALID"),
        lambda x: ref.pool(np.mean, x, (3, 3), (1, 1), "VALID"),
        [IMAGE],
    ),
    (
        "avg_pool SAME",
        lambda x: mt.rtt_avg_pool(x, 3, 2, "SAME"),
        lambda x: ref.pool(np.nanmean, x, (3, 3), (2, 2), "SAME"),
        [IMAGE],
    ),
    ("bias_add", mt.rtt_bias_add, np.add, [IMAGE, (3,)], "fi"),
    ("bias_add NCHW", lambda x, b: mt.rtt_bias_add(x, b, "NCHW"), ref.in_nchw(np.add), [IMAGE, V]),
    (
        "fused_batch_norm",
        lambda x, s, b: mt.rtt_fused_batch_norm(x, s, b, None, None)[:3],
        lambda x, s, b: (ref.normalized(x, (0, 1, 2), 1e-4) * s + b, x.mean((0, 1, 2)), x.var((0, 1, 2), ddof=1)),
        [IMAGE, (3,), (3,)],
    ),
    (
        "fused_batch_norm inference NCHW",
        lambda *x: mt.rtt_fused_batch_norm(*x, 1e-3, "NCHW", False)[0],
        ref.in_nchw(lambda x, s, b, m, v: (x - m) / np.sqrt(v + 1e-3) * s + b),
        [IMAGE, V, V, V, uniform(0.1, 3, 7)],
    ),
    ("layer_norm", mt.rtt_layer_norm, lambda x, g, b: ref.normalized(x, -1, 1e-3) * g + b, [M, (5,), (5,)]),
    (
        "local_response_normalization",
        lambda x: mt.rtt_local_response_normalization(x, 1, 2, 0.5, 0.75),
        lambda x: ref.local_response(x, 1, 2, 0.5, 0.75),
        [(1, 2, 2, 5)],
    ),
    ("resize_bilinear", lambda x: mt.rtt_resize_bilinear(x, (9, 4)), lambda x: ref.resize(x, (9, 4), False), [IMAGE]),
    (
        "resize_bilinear aligned",
        lambda x: mt.rtt_resize_bilinear(x, (3, 11), True),
        lambda x: ref.resize(x, (3, 11), True),
        [IMAGE],
    ),
    (
        "categorical_crossentropy",
        mt.rtt_categorical_crossentropy,
        lambda t, p: -(t * np.log(p / p.sum(-1, keepdims=True))).sum(-1),
        [uniform(0, 0.4, 3, 5), POSITIVE],
    ),
    (
        "categorical_crossentropy logits",
        lambda t, x: mt.rtt_categorical_crossentropy(t, x, True),
        lambda t, x: -(t * special.log_softmax(x, -1)).sum(-1),
        [uniform(0, 0.4, 3, 5), M],
    ),
    (
        "sigmoid_cross_entropy_with_logits",
        mt.rtt_sigmoid_cross_entropy_with_logits,
        lambda z, x: -z * special.log_expit(x) - (1 - z) * special.log_expit(-x),
        [uniform(0, 1, 3, 5), M],
    ),
    (
        "time_expand",
        lambda v, p: mt.rtt_time_expand(v, 1, 3, p),
        lambda v, p: ref.assigned(p, np.s_[:, 1], v),
        [(2, 4), T],
    ),
    ("time_expand zeros", lambda v: mt.rtt_time_expand(v, 2, 3), lambda v: np.stack([v * 0, v * 0, v], 1), [M]),
    ("reshape", lambda x: mt.rtt_reshape(x, [4, -1]), lambda x: x.reshape(4, 6), [T], "fib"),
    ("transpose", lambda x: mt.rtt_transpose(x, [1, 2, 0]), lambda x: x.transpose(1, 2, 0), [T], "fib"),
    ("reverse", lambda x: mt.rtt_reverse(x, [0, -1]), lambda x: x[::-1, :, ::-1], [T], "fib"),
    ("expand_dims", lambda x: mt.rtt_expand_dims(x, -1), lambda x: x[..., None], [M], "fib"),
    ("squeeze", mt.rtt_squeeze, np.squeeze, [(1, 3, 1)], "fib"),
    ("concat", lambda *x: mt.rtt_concat(x, 1), lambda *x: np.hstack(x), [M, (3, 0), (3, 2)], "fib"),
    ("stack", lambda *x: mt.rtt_stack(x, 1), lambda *x: np.stack(x, 1), [M, M], "fib"),
    ("split", lambda x: mt.rtt_split(x, [1, -1, 2], 1), lambda x: np.split(x, [1, 3], 1), [M], "fib"),
    ("pad", lambda x: mt.rtt_pad(x, PADS, constant_values=1), lambda x: np.pad(x, PADS, constant_values=1), [M], "fib"),
    ("pad reflect", lambda x: mt.rtt_pad(x, PADS, "REFLECT"), lambda x: np.pad(x, PADS, "reflect"), [M]),
    ("tile", lambda x: mt.rtt_tile(x, [2, 3]), lambda x: np.tile(x, (2, 3)), [M], "fib"),
    (
        "strided_slice",
        lambda x: mt.rtt_strided_slice(x, [1, 9, 2], [0, 0, 9], [1, -1, 1], 2, 1, shrink_axis_mask=4),
        lambda x: x[1:, :0:-1, 2],
        [T],
    ),
    (
        "one_hot",
        lambda i: mt.rtt_one_hot(i, 4),
        lambda i: np.float32(i[..., None] == np.arange(4)),
        [integers(-2, 6, 3, 5)],
    ),
    (
        "one_hot deep",
        lambda i: mt.rtt_one_hot(i, 300, 7, -1, 0),
        lambda i: np.where(np.arange(300)[:, None] == i, 7, -1),
        [integers(-40, 340, 40)],
    ),
    ("gather", lambda x, i: mt.rtt_gather(x, i, axis=1), lambda x, i: x[:, i], [T, integers(0, 3, 2, 5)], "fib"),
    ("gather many", mt.rtt_gather, lambda x, i: x[i], [(150, 2), integers(0, 150, 200)], "fi"),
    (
        "gather batched",
        lambda x, i: mt.rtt_gather(x, i, batch_dims=1),
        lambda x, i: np.take_along_axis(x, i, 1),
        [M, integers(0, 5, 3, 2)],
    ),
    ("gather_nd", mt.rtt_gather_nd, lambda x, i: x[i[:, 0], i[:, 1]], [T, integers(0, 2, 5, 2)], "fi"),
    ("sort", lambda x: mt.rtt_sort(x, 0, "DESCENDING"), lambda x: np.sort(x, 0)[::-1], [(23, 2)], "fib"),
    ("argsort", mt.rtt_argsort, lambda x: x.argsort(kind="stable"), [ties(2, 70)], "fi"),
    (
        "sort_by",
        mt.rtt_sort_by,
        lambda k, *c: [x[k.argsort(kind="stable")] for x in (k, *c)],
        [integers(0, 5, 30), (30, 2)],
        "fib",
    ),
    (
        "top_k",
        lambda x: mt.rtt_top_k(x, 3),
        lambda x: (-np.sort(-x)[:, :3], (-x).argsort(kind="stable")[:, :3]),
        [(2, 19)],
        "fi",
    ),
    ("top_k 1", mt.rtt_top_k, lambda x: (x.max(1, keepdims=True), x.argmax(1, keepdims=True)), [M]),
    ("shuffle", lambda x: np.sort(mt.rtt_shuffle(x)), np.sort, [(20,)], "fib"),
    (
        "unsorted_segment_sum",
        lambda x, i: mt.rtt_unsorted_segment_sum(x, i, 4),
        lambda x, i: ref.segment_sum(x, i, 4),
        [(9, 2), integers(-1, 4, 9)],
        "fi",
    ),
    (
        "unsorted_segment_sum many",
        lambda x, i: mt.rtt_unsorted_segment_sum(x, i, 90),
        lambda x, i: ref.segment_sum(x, i, 90),
        [(300,), integers(-1, 90, 300)],
    ),
]
for name, function, reference, inputs, *kinds in RTT:
    case(f"rtt_{name}", function, *inputs, reference=reference, kinds="".join(kinds) or "f", steps=2)

for name in "expm1 exp2 cbrt sinh cosh arcsinh arctan fabs deg2rad rad2deg positive".split():
    case(name, getattr(np, name), SIGNED, steps=2)
for name in ["tan", "arcsin", "arccos", "arctanh"]:
    case(name, getattr(np, name), UNIT, steps=2)
for name in ["ceil", "trunc", "rint", "signbit", "isfinite", "isnan"]:
    case(name, lambda x, f=getattr(np, name): f(x * 0.5), lambda rng: rng.integers(-9, 9, 30) / 2, smooth=False)
for name in ["log2", "log10"]:
    case(name, getattr(np, name), POSITIVE)
for name in ["remainder", "fmod", "divmod"]:
    case(name, getattr(np, name), M, SIGNED, kinds="fi")
for name in ["hypot", "logaddexp", "copysign", "heaviside", "isclose", "allclose", "array_equal"]:
    case(name, getattr(np, name), M, M)
for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]:
    case(name, getattr(np, name), M, (5,), kinds="ib")
for name in "prod cumprod ptp argmin count_nonzero cumsum median var std average".split():
    case(name, getattr(np, name), M, kinds="fi")
    case(f"{name} axis", lambda x, f=getattr(np, name): f(x, axis=1), T)
for name in "ravel flip fliplr flipud diagonal diag trace tril triu atleast_3d matrix_transpose ones_like sort".split():
    case(name, getattr(np, name), M, kinds="fi")
for name in ["hstack", "vstack", "dstack", "column_stack"]:
    case(name, lambda *x, f=getattr(np, name): f(x), V, V)
for name in ["dot", "inner", "vdot", "outer", "vecdot", "append", "cov", "corrcoef"]:
    case(name, getattr(np, name), V, V, kinds="fi")

MASK = np.array([True, False, True])
NUMPY = [
    ("operators", lambda x, y: (2 - x) * (y + 1) / 4 + -x + abs(+y), [M, (5,)], "fi"),
    ("reflected", lambda x: (3 / x, 7 // x, 7 % x, 2**x), [SIGNED]),
    ("public divisors", lambda x: (x // 3, x % -2, x / 7, x // 0.75), [uniform(-99, 99, 20)], "fi"),
    (
        "public arrays",
        lambda x: (x * named(x, np.arange(5) - 2), named(x, np.arange(5)) - x, x < named(x, np.arange(5))),
        [M],
        "fi",
    ),
    (
        "public matrices",
        lambda x: (
            x @ named(x, np.float32(np.cos(np.arange(900)).reshape(30, 30))),
            named(x, np.eye(40, dtype=np.float32)) @ x,
        ),
        [(40, 30)],
        "f",
        10,
    ),
    ("whole powers", lambda x: (x**0, x**2, x**3, x**7), [SIGNED], "fi"),
    ("other powers", lambda x: (x**-1, x**-3, x**0.5, x**-0.5, x**1.7, np.float_power(x, 2)), [POSITIVE]),
    ("negative base", lambda x: x ** named(x, np.float32([-2, -1, 0, 3, 18])), [uniform(-1.5, -0.5, 5)]),
    ("arccosh", np.arccosh, [uniform(1.1, 9, 7)]),
    ("shifts", lambda x: (x << 3, x >> 2, ~x), [M], "i"),
    ("round", lambda x: (np.round(x, 2), np.round(x * 64, -1), x.round()), [M]),
    ("clip", lambda x: (np.clip(x, -0.3, 0.8), x.clip(max=0), np.clip(x, -np.inf, np.inf)), [M]),
    ("matrix times vector", lambda x, v: (x @ v, v @ x.T, v @ v), [(170, 130), (130,)], "fi"),
    ("dot nd", np.dot, [T, (5, 4, 2)]),
    ("tensordot", lambda x, y: np.tensordot(x, y, ([2, 0], [0, 1])), [T, (4, 2, 5)], "fi"),
    ("einsum", lambda x, y, z: np.einsum("...ii,ij,...k->k...j", x, y, z), [(2, 3, 3), M, (1, 4)], "fi", 5),
    ("diff", lambda x: np.diff(x, 2, 0, prepend=1), [M], "fi"),
    (
        "moves",
        lambda x: (np.moveaxis(x, 0, -1), x.swapaxes(0, 1), x.T.reshape(4, 6, order="F"), x.flatten()),
        [T],
        "fib",
    ),
    (
        "repeats",
        lambda x: (np.repeat(x, [2, 0, 1], 0), np.roll(x, (1, -2), (0, 1)), np.roll(x, 4), np.delete(x, 1, 1)),
        [M],
    ),
    ("splits", lambda x: (*np.array_split(x, 2), *np.hsplit(x, [2]), np.broadcast_to(x, (2, 3, 5))), [M]),
    ("diag matrix", lambda x: (np.diag(x, 2), np.diag(x, -1)), [V]),
    ("pad modes", lambda x: [np.pad(x, 2, mode) for mode in ("constant", "edge", "wrap", "symmetric")], [M]),
    (
        "ufunc methods",
        lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1), np.add.accumulate(x), np.subtract.outer(x[0], x[1])),
        [M],
    ),
    ("slices", lambda x: (x[1], x[-1, ::-2, None], x[..., 1:3], x[:, 5:], x[1, 2, 3]), [T], "fib"),
    (
        "public indices",
        lambda x: (x[[1, 0, -1]], x[:, MASK], x[[0, 1], :, [3, 1]], x[0, :, [1, 2]], x[:, [[0], [2]], [1, 3]]),
        [T],
        "fib",
    ),
    ("secret indices", lambda x, i: (x[i], x[:, i[0]], x[i, :, i], x[..., i, 1]), [T, integers(-2, 2, 5)], "fi"),
    ("assign slice", lambda x, v: ref.assigned(x, np.s_[::2, 1:], v), [M, (4,)], "fib"),
    ("assign indices", lambda x, v: ref.assigned(x, [2, 0, 2], v), [M, M]),
    ("assign mask and column", lambda x: ref.assigned(x, (x[:, 1] < 0, 0), 2), [M], "fi"),
    ("assign mask after others", lambda x: ref.assigned(x, (slice(1, None), ..., x[0, 0] < 0), 2), [T]),
    ("mean where", lambda x: np.mean(x, 1, where=x >= x[:, :1] - 0.125), [M]),
    ("assign mask", lambda x: ref.assigned(x, x < 0, 2), [M], "fi"),
    (
        "assign secret indices",
        lambda x, i, v: (ref.assigned(x, i, v), ref.assigned(x, i[0], 5)),
        [V, integers(-7, 7, 9), (9,)],
    ),
    ("take", lambda x, i: (np.take(x, i, mode="wrap"), x.take(i, 1, mode="clip")), [M, integers(-20, 20, 4)]),
    ("take_along_axis", lambda x: np.take_along_axis(x, np.argsort(x, 0), 0), [M], "fi"),
    (
        "searchsorted",
        lambda a, v: [np.searchsorted(np.sort(a), v, side) for side in ("left", "right")],
        [ties(9), ties(*M)],
        "fi",
    ),
    (
        "searchsorted many",
        lambda a, v: [np.searchsorted(np.sort(a), v, side) for side in ("left", "right")],
        [ties(90), ties(80)],
    ),
    ("isin", lambda x, y: np.isin(x, y, invert=True), [integers(0, 9, 3, 5), integers(0, 9, 4)]),
    ("isin many", np.isin, [integers(0, 400, 200), integers(0, 400, 200)]),
    ("isin many repeats", np.isin, [integers(0, 40, 333), lambda rng: 3 * rng.integers(0, 12, 90)]),
    (
        "quantile",
        lambda x: (np.quantile(x, [0, 0.3, 1], 1), np.percentile(x, 95), np.quantile(x, 0.4, method="nearest")),
        [(3, 11)],
    ),
    ("var ddof", lambda x: (x.var((0, 2), ddof=1, keepdims=True), x.std(ddof=1)), [T]),
    ("average weighted", lambda x, w: np.average(x, 1, w), [M, uniform(1, 2, 5)]),
    ("cov matrix", lambda x: (np.cov(x), np.cov(x, rowvar=False, bias=True), np.corrcoef(x)), [M]),
    (
        "histogram",
        lambda x: (np.histogram(x, 4, (-2, 2))[0], np.histogram(x, [-1, 0.5, 2], density=True)[0]),
        [ties(50)],
        "fi",
    ),
    ("histogram weighted", lambda x, w: np.histogram(x, [-1, 0, 2], weights=w)[0], [integers(-2, 4, 50), (50,)]),
    ("histogram many", lambda x: np.histogram(x, 64, (-2, 2))[0], [(200,)]),
    ("bincount", lambda x, w: (np.bincount(x, minlength=6), np.bincount(x, w, 6)), [integers(0, 5, 30), (30,)]),
    ("norms", lambda x: [np.linalg.norm(x, order, 1) for order in (None, 0, 1, 3, np.inf)], [M], "f", 3),
    ("matrix norms", lambda x: [np.linalg.norm(x, order) for order in ("fro", 1, -1, np.inf)], [M]),
    (
        "solve",
        lambda a, b: (np.linalg.solve(a, b), np.linalg.solve(a[0], b[:, 0])),
        [well_conditioned(2, 3, 3), (3, 2)],
    ),
    ("cholesky", np.linalg.cholesky, [positive_definite]),
]
for name, function, inputs, *rest in NUMPY:
    case(name, function, *inputs, kinds=rest[0] if rest else "f", steps=rest[1] if rest[1:] else 2)

# These have inputs on a step or a tie.
for name in [*(f"rtt_{name}" for name in (*PREDICATES, "logical_not", "cast to float32")), "histogram"]:
    CASES[name].smooth = False
