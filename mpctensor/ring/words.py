"""Ring elements in arrays, and the intrinsics that let one kernel serve every width.

An element of the ring of `bits` bits sits in the low end of a word of 64, 128, 256, ... bits. What
lies above `bits` is arbitrary. NumPy moves wide words around as records; LLVM does their arithmetic.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Words = NDArray[Any]
U64 = np.dtype(np.uint64)
MAX_BITS = 1024


def word_bits(bits: int) -> int:
    """The width of the word that holds a ring element of `bits` bits."""
    return max(64, 1 << (bits - 1).bit_length())


@cache
def word_dtype(bits: int) -> np.dtype[Any]:
    width = word_bits(bits)
    if width > MAX_BITS:
        raise ValueError(f"a value needs a ring of more than {MAX_BITS} bits")
    if width != bits:
        return word_dtype(width)
    # NumPy copies a record field by field, so one field is ten times as fast as one for each limb.
    return U64 if width == 64 else np.dtype([("raw", f"S{width // 8}")])


def constant(value: int, bits: int) -> Words:
    """`value` as a 0-d array of one word."""
    dtype = word_dtype(bits)
    raw = (value % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little")
    return np.ndarray((), dtype, bytearray(raw))


def flat(array: Words, shape: tuple[int, ...] | None = None) -> Words:
    """The elements in one contiguous, writable row, after broadcasting to `shape`."""
    if shape is not None and array.shape != shape:
        array = np.broadcast_to(array, shape)
    return array.ravel() if array.flags.writeable else array.flatten()


def extent(array: Words) -> Words:
    """All the memory from the first to the last element of a view with no negative stride, as one row."""
    if array.flags.c_contiguous:
        return array.ravel()
    last = sum((length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True))
    return as_strided(array, (last // array.itemsize + 1,), (array.itemsize,))


def in_place_of(function: Callable[..., Words], x: Words, y: Words) -> Words:
    """An element-wise function of two arrays of one shape. A transpose, or overlapping windows, stay a view."""
    if not x.flags.c_contiguous and x.strides == y.strides and min(x.strides) >= 0 and extent(x).size <= x.size:
        return as_strided(function(flat(extent(x)), flat(extent(y))), x.shape, x.strides)
    return function(flat(x), flat(y)).reshape(x.shape)


def width_of(array_type: Any) -> int:
    dtype = array_type.dtype
    return int(8 * dtype.size if isinstance(dtype, types.Record) else dtype.bitwidth)


def pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any = None) -> Any:
    """The address of an element of a contiguous array, as a pointer to the LLVM type `to`."""
    element = ir.IntType(width_of(array_type))
    data = context.make_array(array_type)(context, builder, array).data
    address = builder.gep(builder.bitcast(data, element.as_pointer()), [index])
    return builder.bitcast(address, (to or element).as_pointer())


def _word_type(array_type: Any) -> Any:
    return types.Integer(f"uint{width_of(array_type)}")


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer(context, builder, array, *args), align=1)

    return _word_type(array)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], pointer(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, _word_type(array)), emit


@intrinsic
def multiply_add(_: Any, total: Any, x: Any, y: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(args[0], builder.mul(args[1], args[2]))

    return total(total, total, total), emit


@intrinsic
def shift_down(_: Any, word: Any, shift: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(args[0], builder.zext(args[1], args[0].type))

    return word(word, types.intp), emit


@intrinsic
def copy_word(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Copy one whole word between an array of words and an array of bytes, in either direction."""
    word = ir.IntType(max(width_of(target), width_of(source)))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = builder.load(pointer(context, builder, source, args[2], args[3], word), align=1)
        builder.store(value, pointer(context, builder, target, args[0], args[1], word), align=1)

    return types.void(target, types.intp, source, types.intp), emit
