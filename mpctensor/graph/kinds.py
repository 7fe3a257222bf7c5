"""The types of values, and the fixed-point format of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    dtype: np.dtype[Any]
    ring: int = 0
    """Bits of the ring in which values rest."""
    fraction: int = 0
    """The resolution is `2**-fraction`."""
    promised: int = 0
    """Values up to `2**promised` never raise."""
    limit: int = 0
    """Inputs beyond `2**limit` are refused, and results well beyond it raise."""
    accuracy: int = 0
    """Functions are approximated to `2**-accuracy`."""

    @property
    def is_float(self) -> bool:
        return self.fraction > 0

    @property
    def inverse_bits(self) -> int:
        """Extra bits of resolution with which the inverse of any value in range keeps its digits."""
        return 0 if self is WIDE else self.promised

    @property
    def plain_dtype(self) -> np.dtype[Any]:
        """The dtype of public values and of the plaintext path."""
        return np.dtype(np.float64) if self.is_float else self.dtype

    def __repr__(self) -> str:
        return self.name


BOOL = Kind("bool", np.dtype(bool))
INT = Kind("int64", np.dtype(np.int64), ring=64, promised=63, limit=63)
FLOAT32 = Kind("float32", np.dtype(np.float32), ring=64, fraction=18, promised=20, limit=24, accuracy=15)
FLOAT64 = Kind("float64", np.dtype(np.float64), ring=128, fraction=30, promised=60, limit=63, accuracy=28)
# For the inner steps of a function, such as the squares in a variance. Its ring grows as its values need.
WIDE = Kind("wide", np.dtype(np.float64), ring=64, fraction=56, promised=190, limit=190, accuracy=42)
# A secret permutation, held as a shuffle and an opened order. Only `permute` takes it.
ORDER = Kind("order", np.dtype(np.int64))

KINDS = (BOOL, INT, FLOAT32, FLOAT64, WIDE, ORDER)


def kind_of(dtype: Any) -> Kind:
    """The kind that holds a NumPy dtype. Narrower dtypes are widened."""
    if isinstance(dtype, Kind):
        return dtype
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return BOOL
    if dtype.kind in "iu":
        return INT
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
    raise TypeError(f"dtype {dtype} is not supported; use float32, float64, int64 or bool")


def promote(*kinds: Kind) -> Kind:
    """NumPy's promotion: int64 with float32 gives float64."""
    kind = max(kinds, key=KINDS.index)
    return FLOAT64 if kind is FLOAT32 and INT in kinds else kind


def wider(kind: Kind) -> Kind:
    return FLOAT64 if kind is FLOAT32 else WIDE
