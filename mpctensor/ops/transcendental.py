"""Exponentials, logarithms, roots, powers and angles."""

import math
from typing import Any

import numpy as np

from mpctensor.graph.kinds import FLOAT64, INT, KINDS, WIDE, Kind, wider
from mpctensor.ops.core import (
    apply,
    cast,
    cast_inverse,
    constant,
    floats,
    kind,
    numbers,
    undefined_where,
    with_gradient,
)
from mpctensor.ops.elementwise import assume_within, floor, maximum, quotient, where
from mpctensor.ops.masks import with_finite_masks
from mpctensor.ops.shapes import sum_to_shape
from mpctensor.tensor import RttTensor

# Up to this whole exponent, a power is a few products.
_MAX_PRODUCT_POWER = 16


def exp(x: Any) -> RttTensor:
    return apply("exp", with_finite_masks(floats(x)[0])[0], attrs=(0, False))


def exp_of_nonpositive(x: RttTensor, extra_bits: int = 0) -> RttTensor:
    return apply("exp", x, attrs=(extra_bits, True))


def expm1(x: Any) -> RttTensor:
    return exp(x) - 1


def exp2(x: Any) -> RttTensor:
    (x,) = floats(x)
    return cast(exp(cast(x, FLOAT64) * math.log(2)), kind(x))


def log(x: Any) -> RttTensor:
    (x,) = floats(x)
    return undefined_where(x <= 0, apply("log", x))


def log1p(x: Any) -> RttTensor:
    return log(floats(x)[0] + 1)


def log2(x: Any) -> RttTensor:
    return log(x) / math.log(2)


def log10(x: Any) -> RttTensor:
    return log(x) / math.log(10)


def root_of_nonnegative(x: RttTensor, accuracy: Kind) -> RttTensor:
    return apply("sqrt", x, attrs=(KINDS.index(accuracy),))


def sqrt(x: Any) -> RttTensor:
    (x,) = floats(x)
    return undefined_where(x < 0, root_of_nonnegative(x, kind(x)))


def rsqrt(x: Any) -> RttTensor:
    (x,) = floats(x)
    return undefined_where(x <= 0, apply("rsqrt", x, attrs=(KINDS.index(kind(x)),)))


def cbrt(x: Any) -> RttTensor:
    (x,) = floats(x)
    root = abs(x) ** (1 / 3)
    return where(x < 0, -root, root)


def hypot(x: Any, y: Any) -> RttTensor:
    x, y = floats(x, y)
    a, b = cast(x, WIDE), cast(y, WIDE)
    return cast(root_of_nonnegative(a * a + b * b, kind(x)), kind(x))


def _by_squaring(x: RttTensor, exponent: int) -> RttTensor:
    if exponent <= 1:
        return x if exponent else x * 0 + 1
    half = _by_squaring(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _whole_power(x: RttTensor, exponent: int) -> RttTensor:
    base = x if -1 <= exponent <= 2 else cast(x, wider(kind(x)))
    if exponent >= 0:
        return cast(_by_squaring(base, exponent), kind(x))
    # A wide float's inverse gets no extra bits of its own, but a small public factor adds them.
    factor = 2.0 ** kind(x).inverse_bits
    inverse = factor / base / factor if kind(base) is WIDE else 1 / base
    return cast_inverse(_by_squaring(inverse, -exponent), kind(x))


def _integer_power(x: RttTensor, y: RttTensor) -> RttTensor:
    if y.is_public and (y.node.value < 0).any():
        raise ValueError("integers to negative integer powers are not allowed")
    bits = int(y.node.value.max(initial=0)).bit_length() if y.is_public else 63
    flags = y[..., None] * constant(1 << (63 - np.arange(bits)), INT) < 0
    result = x * 0 + y * 0 + 1
    for bit in range(bits):
        result, x = result * where(flags[..., bit], x, 1), x * x
    return undefined_where(y < 0, result)


def real_power(x: RttTensor, y: RttTensor, extra_bits: int = 0) -> RttTensor:
    """`exp(y log |x|)` at a higher precision, with NumPy's rules for a zero or negative base."""
    inner = wider(kind(x))
    base, exponent = cast(abs(x), inner), cast(y, inner)
    # Near 1 the log needs relative accuracy, since the exponent may be huge.
    near = abs(base - 1) < 2**-10
    d = assume_within(where(near, base - 1, 0), -10)
    series = exponent * d * (1 - d * (1 / 2 - d * (1 / 3 - d / 4)))
    power = where(near, series, exponent * apply("log", where(base == 0, 1, base)))
    size = apply("exp", cast(maximum(where(base == 0, 0, power), -64), FLOAT64), attrs=(extra_bits, False))
    halves = y * 0.5
    signed = where((x < 0) & (halves != floor(halves)), -size, size)
    result = cast(where(x == 0, cast(y == 0, FLOAT64), signed), kind(x))
    return undefined_where(((x == 0) & (y < 0)) | ((x < 0) & (y != floor(y))), result)


def power(x: Any, y: Any) -> RttTensor:
    x, y = numbers(x, y)
    if x.is_public and y.is_public:
        with np.errstate(all="ignore"):
            return constant(x.node.value**y.node.value, kind(x))
    exponent = y.node.value.item() if y.is_public and not y.shape else math.nan
    if kind(x) is INT:
        return _by_squaring(x, int(exponent)) if exponent >= 0 else _integer_power(x, y)
    if exponent in (0.5, -0.5):
        result = sqrt(x) if exponent > 0 else rsqrt(x)
    elif abs(exponent) <= _MAX_PRODUCT_POWER and exponent == int(exponent):
        result = _whole_power(x, int(exponent))
    else:
        result = real_power(x, y)

    def backward(g: RttTensor) -> list[RttTensor | None]:
        by_base = g * y * x ** where(y == 0, 1, y - 1)
        by_exponent = g * result * log(where(x > 0, x, 1))
        return [sum_to_shape(by_base, x.shape), sum_to_shape(by_exponent, y.shape)]

    return with_gradient(result, [x, y], backward)


def float_power(x: Any, y: Any) -> RttTensor:
    return power(*(cast(z, FLOAT64) for z in floats(x, y)))


def curve(name: str, x: Any) -> RttTensor:
    """One of the functions that are primitives themselves."""
    return apply(name, *floats(x))


def logaddexp(x: Any, y: Any) -> RttTensor:
    x, y = floats(x, y)
    return y + curve("softplus", x - y) if y.is_public else maximum(x, y) + curve("softplus", -abs(x - y))


def _half_exponentials(x: Any) -> tuple[RttTensor, RttTensor]:
    (x,) = floats(x)
    return exp(x - math.log(2)), exp(-x - math.log(2))


def sinh(x: Any) -> RttTensor:
    up, down = _half_exponentials(x)
    return up - down


def cosh(x: Any) -> RttTensor:
    up, down = _half_exponentials(x)
    return up + down


def arcsinh(x: Any) -> RttTensor:
    (x,) = floats(x)
    below = x < 0
    size = apply("log", where(below, -x, x) + hypot(x, 1))
    return where(below, -size, size)


def _root_of_product(a: RttTensor, b: RttTensor) -> RttTensor:
    """`sqrt(a b)`, with no rounding before the root."""
    product = cast(a, WIDE) * cast(b, WIDE)
    return undefined_where(product < 0, cast(root_of_nonnegative(product, kind(a)), kind(a)))


def arccosh(x: Any) -> RttTensor:
    (x,) = floats(x)
    return undefined_where(x < 1, apply("log", x + _root_of_product(x - 1, x + 1)))


def arctanh(x: Any) -> RttTensor:
    return (log1p(x) - log1p(-floats(x)[0])) * 0.5


def tan(x: Any) -> RttTensor:
    """Undefined so close to a pole that the cosine's error would show."""
    (x,) = floats(x)
    sine, cosine = (apply(name, cast(x, WIDE)) for name in ("sin", "cos"))
    at_pole = abs(cosine) < 2.0 ** max(kind(x).accuracy - 50, -kind(x).limit)
    return undefined_where(at_pole, quotient(sine, where(at_pole, 1, cosine), kind(x)))


def arctan2(y: Any, x: Any) -> RttTensor:
    y, x = floats(y, x)
    height, width = abs(y), abs(x)
    steep = width < height
    low, high = where(steep, width, height), where(steep, height, width)
    angle = apply("arctan", quotient(low, where(high == 0, 1, high), kind(x), size=1, positive=True))
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)

    def backward(g: RttTensor) -> list[RttTensor | None]:
        a, b = cast(y, WIDE), cast(x, WIDE)
        squares = a * a + b * b
        by_y, by_x = (quotient(cast(g, WIDE) * z, squares, kind(x), positive=True) for z in (b, -a))
        return [sum_to_shape(undefined_where(squares == 0, d), z.shape) for d, z in ((by_y, y), (by_x, x))]

    return with_gradient(where(y < 0, -angle, angle), [y, x], backward)


def arctan(x: Any) -> RttTensor:
    return arctan2(floats(x)[0], 1)


def arcsin(x: Any) -> RttTensor:
    (x,) = floats(x)
    return arctan2(x, _root_of_product(1 - x, 1 + x))


def arccos(x: Any) -> RttTensor:
    return math.pi / 2 - arcsin(x)
