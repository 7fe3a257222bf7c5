"""From users' values to leaves of the graph."""

from typing import Any

import numpy as np

from mpctensor.client.session import current
from mpctensor.errors import RangeError
from mpctensor.graph import node
from mpctensor.graph.kinds import FLOAT32, INT, Kind, kind_of
from mpctensor.graph.node import Node, check_size
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import Array, first_position, peak
from mpctensor.ops import core
from mpctensor.tensor import RttTensor


def _copy_of(value: Any, dtype: Any) -> tuple[Array, Kind]:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError("a masked array has no value where it is masked; call .filled(value) first")
    if hasattr(value, "toarray"):
        check_size(value.shape)
        value = value.toarray()
    array = np.asarray(value)
    check_size(array.shape)
    if array.dtype == object:
        # A table with both numbers and booleans arrives as objects.
        array = np.array(array.tolist())
    own = kind_of(array.dtype)
    kind = own if dtype is None else kind_of(dtype)
    if kind is INT and (own.is_float or array.dtype == np.uint64) and not (fits := np.abs(array) < 2**63).all():
        raise RangeError(f"the element at {first_position(~fits)} does not fit int64")
    with np.errstate(over="ignore"):
        return np.array(array, kind.dtype, order="C"), kind


def checked_secret(value: Any, dtype: Any, encoded: bool) -> tuple[Array, Kind]:
    """A copy of a secret input. If it is to be `encoded`, it must be within its dtype's range."""
    array, kind = _copy_of(value, dtype)
    # Messages give the position and never the value.
    if kind.is_float and not peak(array) <= 2.0**kind.limit:
        if not np.isfinite(array).all():
            raise ValueError(f"the element at {first_position(~np.isfinite(array))} is NaN or infinite")
        if encoded:
            advice = "use float64" if kind is FLOAT32 else "scale the data down"
            position = first_position(np.abs(array) > 2.0**kind.limit)
            raise RangeError(
                f"the element at {position} is beyond {2.0**kind.limit:.2g}, the most for {kind}; {advice}"
            )
    return array, kind


def secret_node(value: Any, dtype: Any) -> Node:
    if isinstance(value, RttTensor):
        return (value if dtype is None else core.cast(value, kind_of(dtype))).node
    session = current()
    array, kind = checked_secret(value, dtype, session.is_secure)
    leaf = Node("input", Type(array.shape, kind), value=array)
    leaf.session = session
    session.backlog += array.nbytes
    return leaf


def convert_to_rtttensor(value: Any, dtype: Any = None) -> RttTensor:
    """Secret-share an array-like, as `RttTensor(value)` does."""
    return RttTensor(value, dtype)


def public(value: Any, dtype: Any = None) -> RttTensor:
    """A tensor that the parties may see. Ops with it cost less than with a secret."""
    if isinstance(value, RttTensor) and not value.is_public:
        raise TypeError("mt.public would reveal a secret tensor; use mt.public(x.reveal()) if that is meant")
    leaf = node.public(*_copy_of(value.reveal() if isinstance(value, RttTensor) else value, dtype))
    leaf.value.flags.writeable = False
    return RttTensor(leaf)
