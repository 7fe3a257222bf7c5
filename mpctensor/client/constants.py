"""Large public arrays, such as a model's weights, which the parties keep so that each is sent only once."""

import weakref
from collections.abc import Callable, Hashable

import numpy as np

from mpctensor.graph.special import Array

_SMALLEST_KEPT = 1 << 12


def _owner(array: Array) -> Array | None:
    """The array that owns the memory, if that is large and frozen, as the copy that `mt.public` makes is."""
    owner = array if array.base is None else array.base
    frozen = isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
    return owner if frozen and array.size >= _SMALLEST_KEPT else None


def _identity(array: Array) -> Hashable:
    """Each run makes new views of the same weights, so a view is known by where it lies."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


class Constants:
    def __init__(self, release: Callable[[int], None]) -> None:
        self._release = release
        self._kept: dict[Hashable, tuple[int, Callable[[], object]]] = {}

    @staticmethod
    def worth_keeping(array: Array) -> bool:
        return _owner(array) is not None

    def handle_of(self, array: Array) -> int | None:
        kept = self._kept.get(_identity(array)) if self.worth_keeping(array) else None
        return kept[0] if kept else None

    def add(self, array: Array, handle: int) -> None:
        """The parties hold `array` under this handle, until its memory is freed here."""
        key = _identity(array)
        if key in self._kept:
            self._release(handle)
        else:
            self._kept[key] = handle, weakref.finalize(_owner(array), self._forget, key)

    def _forget(self, key: Hashable) -> None:
        self._release(self._kept.pop(key)[0])

    def clear(self) -> None:
        for _, forget in list(self._kept.values()):
            forget()
