"""Element-wise formulas, written once and compiled to one loop for each word width."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mpctensor.ring.jit import THREADS, in_parallel, kernel
from mpctensor.ring.words import Words, pointer, width_of


def _operator(instruction: str, reflected: bool = False) -> Callable[["Word", "Word | int"], "Word"]:
    def emit(self: "Word", other: "Word | int") -> "Word":
        operands = (self.value, self.coerce(other).value)
        return Word(self.builder, getattr(self.builder, instruction)(*operands[:: -1 if reflected else 1]))

    return emit


class Word:
    """An element inside a fused formula. Arithmetic wraps, and `>>` shifts zeros in."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __and__ = _operator("and_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rlshift__ = _operator("shl", reflected=True)
    __rshift__ = _operator("lshr")
    shift_signed = _operator("ashr")

    def __invert__(self) -> "Word":
        return self ^ -1

    def coerce(self, other: "Word | int") -> "Word":
        return other if isinstance(other, Word) else Word(self.builder, self.value.type(other))

    def low(self, bits: "Word") -> "Word":
        """The low `bits` bits, for `bits` of one or more."""
        return self & (self.coerce(-1) >> (self.value.type.width - bits))

    def any_of(self, bits: "Word") -> "Word":
        """1 if any of these bits is set, and else 0."""
        found = self.builder.icmp_unsigned("!=", (self & bits).value, self.value.type(0))
        return Word(self.builder, self.builder.zext(found, self.value.type))

    def signed(self, bits: "Word") -> "Word":
        """The low `bits` bits, sign-extended."""
        spare = self.value.type.width - bits
        return (self << spare).shift_signed(spare)


def _loop(formula: Callable[..., Any], inputs: int) -> Any:
    @intrinsic
    def loop(_: Any, operands: Any) -> Any:
        kinds = list(operands)
        arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
        if any(kind.layout != "C" or kind.ndim > 1 for kind in arrays):
            raise TypeError("a fused kernel takes flat, contiguous arrays")
        wide = ir.IntType(max(64, *map(width_of, arrays)))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = list(zip(kinds, cgutils.unpack_tuple(builder, args[0]), strict=True))
            rows = [(kind, value) for kind, value in values if getattr(kind, "ndim", 0)]
            sizes = [context.make_array(kind)(context, builder, value).nitems for kind, value in rows]
            agree = cgutils.true_bit
            for size in sizes:
                agree = builder.and_(agree, builder.icmp_signed("==", size, sizes[0]))

            def read(kind: Any, value: Any, index: Any) -> Word:
                if isinstance(kind, types.Array):
                    position = index if kind.ndim else index.type(0)
                    value = builder.load(pointer(context, builder, kind, value, position), align=1)
                    kind = kind.dtype
                extend = builder.sext if getattr(kind, "signed", False) else builder.zext
                return Word(builder, extend(value, wide))

            with builder.if_then(agree), cgutils.for_range(builder, sizes[0]) as step:
                results = formula(*(read(kind, value, step.index) for kind, value in values[:inputs]))
                results = results if isinstance(results, tuple) else (results,)
                for (kind, array), result in zip(values[inputs:], results, strict=True):
                    narrowed = builder.trunc(result.value, ir.IntType(width_of(kind)))
                    builder.store(narrowed, pointer(context, builder, kind, array, step.index), align=1)
            return agree

        return types.boolean(operands), emit

    return loop


def _template(*operands: Any) -> Any:
    return loop(operands)  # type: ignore[name-defined]  # noqa: F821


def fused(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a formula on `Word`s into a function of flat arrays, 0-d arrays and small integers.

    Operands are extended to the widest word among them and the results. The results take the dtype
    `out`, by default that of the first operand, which must be a flat array.
    """
    signature = inspect.signature(formula)
    results = len(getattr(signature.return_annotation, "__args__", "1"))
    # Each formula gets its own copy of the template, since numba cannot cache a closure.
    scope = {"loop": _loop(formula, len(signature.parameters)), "__name__": __name__}
    copy = FunctionType(_template.__code__, scope)
    copy.__qualname__ = f"{formula.__module__}.{formula.__name__}".replace(".", "_")
    compiled = kernel(copy)

    def run(*operands: Any) -> None:
        if not compiled(*operands):
            raise ValueError(f"the operands of {formula.__name__} differ in length")

    def call(first: Words, *rest: Any, out: Any = None) -> Any:
        size = len(first)
        outputs = [np.empty(size, out or first.dtype) for _ in range(results)]
        if THREADS == 1 or size < 1 << 16:
            run(first, *rest, *outputs)
        else:
            operands = (first, *rest, *outputs)
            in_parallel(lambda part: run(*(x[part] if np.ndim(x) else x for x in operands)), size, 16)
        return outputs[0] if results == 1 else outputs

    return call
