"""What one party holds of a shared array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from math import prod
from typing import Any, Self, TypeVar, cast

import numpy as np

from mpctensor.protocol.party import Party, Shape
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.fused import Word, fused
from mpctensor.ring.words import Words, constant, flat, in_place_of

# Elements that go through a protocol at once: their arrays stay in cache, and messages near 512 KiB.
CHUNK = 1 << 16
# Chunks in flight. A few keep nearby parties busy; distant ones need many to pay for each round trip.
_NEAR_WINDOW, _DISTANT_WINDOW = 4, 64


class Elements:
    """Arrays of one shape that move together."""

    __slots__ = ()

    @property
    def arrays(self) -> tuple[Words, ...]:
        raise NotImplementedError

    def like(self, *arrays: Words) -> Self:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        return self.arrays[0].shape

    @property
    def size(self) -> int:
        return self.arrays[0].size

    def map(self, function: Callable[[Words], Any]) -> Self:
        return self.like(*[np.asarray(function(array)) for array in self.arrays])

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda array: array[index])

    def reshape(self, shape: Shape) -> Self:
        return self.map(lambda array: array.reshape(shape))


E = TypeVar("E", bound=Elements)


def concatenate(parts: Sequence[E], axis: int = 0) -> E:
    columns = zip(*(part.arrays for part in parts), strict=True)
    return parts[0].like(*[np.concatenate(column, axis) for column in columns])


@fused
def _view(term: Word, pad: Word) -> Word:
    return term + 2 * pad


@fused
def _term(view: Word, pad: Word) -> Word:
    return view - 2 * pad


@dataclass(slots=True)
class Shared(Elements):
    """A replicated share in the ring of `bits` bits.

    `pad` is `a` at P0 and P1, and `b` at P2. `term` is the view less twice the pad: that is all a
    product reads, so a matrix product takes its operands as they are stored.
    """

    term: Words
    pad: Words
    bits: int

    @property
    def arrays(self) -> tuple[Words, ...]:
        return self.term, self.pad

    def like(self, *arrays: Words) -> "Shared":
        return Shared(arrays[0], arrays[1], self.bits)

    @classmethod
    def from_view(cls, view: Words, pad: Words, bits: int) -> "Shared":
        return cls(_term(flat(view), flat(pad)).reshape(view.shape), pad, bits)

    @classmethod
    def public(cls, p: Party, words: Words, bits: int) -> "Shared":
        zeros = np.zeros(words.shape, words.dtype)
        return cls(words if p.role else zeros, zeros, bits)

    def view(self) -> Words:
        return in_place_of(_view, self.term, self.pad)

    def narrow(self, bits: int) -> "Shared":
        """The same value in a ring that is no larger, which is free."""
        assert bits <= self.bits
        return Shared(ring.resize(self.term, bits), ring.resize(self.pad, bits), bits)

    def __add__(self, other: "Shared") -> "Shared":
        return Shared(ring.add(self.term, other.term), ring.add(self.pad, other.pad), min(self.bits, other.bits))

    def __sub__(self, other: "Shared") -> "Shared":
        bits = min(self.bits, other.bits)
        return Shared(ring.subtract(self.term, other.term), ring.subtract(self.pad, other.pad), bits)

    def __mul__(self, factor: int) -> "Shared":
        return Shared(ring.times(self.term, factor), ring.times(self.pad, factor), self.bits)

    def plus(self, p: Party, number: int) -> "Shared":
        return Shared(ring.add(self.term, constant(number, self.bits)), self.pad, self.bits) if p.role else self


@dataclass(slots=True)
class Summand(Elements):
    """One of the parts that add up to a value. Unless `three`, P0's part counts as zero."""

    part: Words
    bits: int
    three: bool

    @property
    def arrays(self) -> tuple[Words, ...]:
        return (self.part,)

    def like(self, *arrays: Words) -> "Summand":
        return Summand(arrays[0], self.bits, self.three)


@dataclass(slots=True)
class Bits(Elements):
    """A replicated XOR share: of bytes that are 0 or 1, or, inside a protocol, of packed words."""

    view: Words
    pad: Words

    @property
    def arrays(self) -> tuple[Words, ...]:
        return self.view, self.pad

    def like(self, *arrays: Words) -> "Bits":
        return Bits(*arrays)

    @classmethod
    def public(cls, p: Party, values: Words) -> "Bits":
        zeros = np.zeros(values.shape, np.uint8)
        return cls(values.astype(np.uint8) if p.role else zeros, zeros)

    def __xor__(self, other: "Bits") -> "Bits":
        return Bits(np.asarray(self.view ^ other.view), np.asarray(self.pad ^ other.pad))

    def inverted(self, p: Party) -> "Bits":
        return Bits(np.asarray(self.view ^ 1), self.pad) if p.role else self

    def summand(self, p: Party) -> Words:
        """P1's and P2's XOR shares of the value."""
        return np.asarray(self.view ^ self.pad) if p.role == 1 else self.pad


F = TypeVar("F", bound=Callable[..., Any])


def elementwise(protocol: F) -> F:
    """Let a protocol on flat arrays take any shapes: broadcast them, and pipeline large ones in chunks."""

    @wraps(protocol)
    async def run(p: Party, *args: Any, **options: Any) -> Any:
        shapes = {arg.shape for arg in args if isinstance(arg, Elements)}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        size = prod(shape)

        def over(function: Callable[[Words], Words]) -> list[Any]:
            return [arg.map(function) if isinstance(arg, Elements) else arg for arg in args]

        args = tuple(over(lambda array: flat(array, shape)))
        if size <= CHUNK * 3 // 2:
            result = await protocol(p, *args, **options)
            return result if len(shape) == 1 or result is None else result.reshape(shape)
        chunks = -(-size // CHUNK)
        step = -(-size // (64 * chunks)) * 64
        starts = iter(range(0, size, step))
        whole: list[Any] = []

        async def work() -> None:
            for start in starts:
                span = slice(start, start + step)
                part = await protocol(p, *over(lambda array, span=span: array[span]), **options)  # type: ignore[misc]
                if part is None:
                    continue
                if not whole:
                    whole.append(part.map(lambda array: np.empty(size, array.dtype)))
                for target, array in zip(whole[0].arrays, part.arrays, strict=True):
                    target.view(np.uint8).reshape(size, -1)[span] = flat(array).view(np.uint8).reshape(len(array), -1)

        await p.together(*[work() for _ in range(min(chunks, _DISTANT_WINDOW if p.distant else _NEAR_WINDOW))])
        return whole[0].reshape(shape) if whole else None

    return cast(F, run)
