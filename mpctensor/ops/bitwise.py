"""NumPy's bit operators, on integers and booleans."""

from typing import Any

import numpy as np

from mpctensor.graph.kinds import BOOL, INT
from mpctensor.ops.core import apply, constant, kind, known, unify
from mpctensor.ops.elementwise import floor_divide, logical_not, logical_or, logical_xor, multiply
from mpctensor.tensor import RttTensor


def _integers(*values: Any) -> list[RttTensor]:
    operands = unify(*values)
    if kind(operands[0]).is_float:
        raise TypeError("bitwise operators take bool or int64, not floats")
    return operands


def bitwise_and(x: Any, y: Any) -> RttTensor:
    return apply("and", *_integers(x, y))


def bitwise_or(x: Any, y: Any) -> RttTensor:
    x, y = _integers(x, y)
    return logical_or(x, y) if kind(x) is BOOL else x + y - (x & y)


def bitwise_xor(x: Any, y: Any) -> RttTensor:
    x, y = _integers(x, y)
    return logical_xor(x, y) if kind(x) is BOOL else x + y - 2 * (x & y)


def invert(x: Any) -> RttTensor:
    (x,) = _integers(x)
    return logical_not(x) if kind(x) is BOOL else -1 - x


def _shift_factor(x: Any, bits: Any) -> tuple[RttTensor, RttTensor]:
    bits = np.asarray(known(bits, "a shift"))
    if bits.dtype.kind not in "iu" or not ((bits >= 0) & (bits < 63)).all():
        raise ValueError("a shift must be an integer from 0 to 62")
    x, factor = _integers(x, constant(1 << bits.astype(np.int64), INT))
    return x, factor


def left_shift(x: Any, bits: Any) -> RttTensor:
    return multiply(*_shift_factor(x, bits))


def right_shift(x: Any, bits: Any) -> RttTensor:
    return floor_divide(*_shift_factor(x, bits))
