"""Arithmetic, comparison, logic and rounding."""

from typing import Any

import numpy as np

from mpctensor.errors import RangeError
from mpctensor.graph.kinds import BOOL, INT, KINDS, WIDE, Kind
from mpctensor.graph.primitives import UNKNOWN
from mpctensor.ops import core, masks
from mpctensor.ops.core import apply, cast, constant, floats, kind, lift, numbers, undefined_where, unify
from mpctensor.tensor import RttTensor

# A public divisor this far below the resolution is still encoded with all the digits that a quotient needs.
_DIVISOR_EXTRA_BITS = 36


def add(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return logical_or(x, y) if kind(x) is BOOL else apply("add", x, y)


def subtract(x: Any, y: Any) -> RttTensor:
    return apply("subtract", *unify(x, y))


def negative(x: Any) -> RttTensor:
    return apply("negative", lift(x))


def multiply(x: Any, y: Any) -> RttTensor:
    x, y = (z if type(z) in (int, float) else lift(z) for z in (x, y))
    for bits, other in ((x, y), (y, x)):
        # Selecting is cheaper, but would turn an undefined element times False into zero.
        undefined = isinstance(other, RttTensor) and other.node.invalid is not None
        if isinstance(bits, RttTensor) and kind(bits) is BOOL and not undefined:
            return where(bits, other, False)
    x, y = unify(x, y)
    if kind(x) is BOOL:
        return logical_and(x, y)
    for number, other in ((x.node, y), (y.node, x)):
        # Exporters switch an attention mask off by multiplying it with a cast bit.
        if other.node.masked and number.op == "cast" and number.inputs[0].kind is BOOL:
            return where(RttTensor(number.inputs[0]), other, 0)
    return apply("multiply", x, y)


def square(x: Any) -> RttTensor:
    (x,) = numbers(x)
    return x * x


def assume_within(x: RttTensor, size: int) -> RttTensor:
    """`x`, which the caller knows to be at most `2**size`."""
    return apply("assume", x, attrs=(size,))


def quotient(x: RttTensor, y: RttTensor, result: Kind, size: int = UNKNOWN, positive: bool = False) -> RttTensor:
    """`x / y` for floats of any kinds, where the caller knows that `y` is not zero."""
    if y.is_public:
        return cast(x / cast(y, kind(x)), result)
    return apply("divide", x, y, attrs=(KINDS.index(result), size, positive))


def divide(x: Any, y: Any) -> RttTensor:
    x, y = floats(x, y)
    if not y.is_public:
        return undefined_where(y == 0, quotient(x, y, kind(x)))
    if x.is_public:
        return apply("divide", x, y, attrs=(KINDS.index(kind(x)), UNKNOWN, False))
    return x * divide(1, y)


def reciprocal(x: Any) -> RttTensor:
    return divide(1, x)


def _whole_division(op: str, x: Any, y: Any) -> RttTensor:
    x, y = numbers(x, y)
    if y.is_public and kind(y).is_float and not x.is_public and x.node.session.is_secure:
        smallest = 2.0 ** -(kind(y).fraction + _DIVISOR_EXTRA_BITS)
        if ((y.node.value != 0) & (np.abs(y.node.value) < smallest)).any():
            raise RangeError(f"a divisor below {smallest:.1g} is too small for whole division in {y.dtype}")
    return undefined_where(y == 0, apply(op, x, y))


def floor_divide(x: Any, y: Any) -> RttTensor:
    return _whole_division("floor_divide", x, y)


def remainder(x: Any, y: Any) -> RttTensor:
    return _whole_division("remainder", x, y)


def fmod(x: Any, y: Any) -> RttTensor:
    x, y = numbers(x, y)
    rest = x % y
    return where((rest != 0) & ((x < 0) ^ (y < 0)), rest - y, rest)


def less(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return ~x & y if kind(x) is BOOL else masks.compare("less", x, y)


def equal(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return ~(x ^ y) if kind(x) is BOOL else masks.compare("equal", x, y)


def greater(x: Any, y: Any) -> RttTensor:
    return less(y, x)


def less_equal(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return constant(x.node.value <= y.node.value, BOOL) if x.is_public and y.is_public else ~less(y, x)


def greater_equal(x: Any, y: Any) -> RttTensor:
    return less_equal(y, x)


def not_equal(x: Any, y: Any) -> RttTensor:
    return ~equal(x, y)


def _truth(x: Any) -> RttTensor:
    return cast(lift(x), BOOL)


def logical_not(x: Any) -> RttTensor:
    return logical_xor(x, True)


def logical_and(x: Any, y: Any) -> RttTensor:
    return apply("and", _truth(x), _truth(y))


def logical_xor(x: Any, y: Any) -> RttTensor:
    return apply("xor", _truth(x), _truth(y))


def logical_or(x: Any, y: Any) -> RttTensor:
    x, y = _truth(x), _truth(y)
    return x ^ y ^ (x & y)


def where(condition: Any, x: Any = None, y: Any = None) -> RttTensor:
    if x is None or y is None:
        raise TypeError("listing the true elements would reveal how many there are; use where(condition, x, y)")
    condition, (x, y) = _truth(condition), unify(x, y)
    if kind(x) is not BOOL:
        return apply("select", condition, x, y)
    if x.node.invalid is None and y.node.invalid is None:
        return y ^ (condition & (x ^ y))
    # Through numbers, an undefined element on the side that is not chosen does not count.
    return where(condition, cast(x, INT), cast(y, INT)) != 0


def maximum(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return where(x < y, y, x)


def minimum(x: Any, y: Any) -> RttTensor:
    x, y = unify(x, y)
    return where(y < x, y, x)


def relu(x: Any) -> RttTensor:
    (x,) = numbers(x)
    return where(x <= 0, 0, x)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> RttTensor:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    a = lift(a) if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


def absolute(x: Any) -> RttTensor:
    x = lift(x)
    if kind(x) is BOOL:
        return x
    result = where(x < 0, -x, x)
    return core.with_gradient(result, [x], lambda g: [g * sign(x)])


def sign(x: Any) -> RttTensor:
    (x,) = numbers(x)
    return cast(x > 0, kind(x)) - cast(x < 0, kind(x))


def copysign(x: Any, y: Any) -> RttTensor:
    x, y = floats(x, y)
    return where((x < 0) ^ (y < 0), -x, x)


def heaviside(x: Any, at_zero: Any) -> RttTensor:
    x, at_zero = floats(x, at_zero)
    return where(x == 0, at_zero, cast(x > 0, kind(x)))


def floor(x: Any) -> RttTensor:
    x = lift(x)
    return apply("floor", x) if kind(x).is_float else x


def ceil(x: Any) -> RttTensor:
    x = lift(x)
    return -floor(-x) if kind(x).is_float else x


def trunc(x: Any) -> RttTensor:
    x = lift(x)
    if not kind(x).is_float:
        return x
    below = x < 0
    whole = floor(where(below, -x, x))
    return where(below, -whole, whole)


def rint(x: Any) -> RttTensor:
    """Halves go to the even neighbour."""
    (x,) = floats(x)
    if x.is_public:
        return constant(np.rint(x.node.value), kind(x))
    even = 2 * floor(x * 0.5)
    return even + cast(x - even > 0.5, kind(x)) + cast(x - even >= 1.5, kind(x))


def round(a: Any, decimals: int | None = 0) -> RttTensor:
    a = lift(a)
    if not kind(a).is_float and (decimals or 0) >= 0:
        return a
    if not decimals:
        return rint(a)
    if abs(decimals) > 18:
        raise ValueError("decimals must be from -18 to 18")
    wide, unit = cast(a, WIDE), 10 ** abs(decimals)
    if decimals > 0:
        return cast(rint(wide * unit) / unit, kind(a))
    # Floor division is exact, so a tie stays a tie.
    even = wide // (2 * unit) * (2 * unit)
    return cast(even + where(wide - even > unit / 2, unit, 0.0) + where(wide - even >= 1.5 * unit, unit, 0.0), kind(a))


def isfinite(x: Any) -> RttTensor:
    x = lift(x)
    if x.is_public:
        return constant(np.isfinite(x.node.value), BOOL)
    marks = core.undefined_marks(x)
    return constant(np.ones(x.shape), BOOL) if marks is None else ~marks


def isnan(x: Any) -> RttTensor:
    """On shares, NaN and infinity are one thing: an element with no finite value."""
    x = lift(x)
    return constant(np.isnan(x.node.value), BOOL) if x.is_public else ~isfinite(x)


def nan_to_num(x: Any, *, nan: float = 0.0) -> RttTensor:
    x = lift(x)
    return where(isfinite(x), x, nan) if kind(x).is_float else x


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> RttTensor:
    a, b = floats(a, b)
    return abs(a - b) <= atol + rtol * abs(b)
