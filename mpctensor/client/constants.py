"""Large public arrays, such as a model's weights, which the parties keep so that each is sent only once."""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from mpctensor.graph.node import Node
from mpctensor.graph.special import Array

_SMALLEST_KEPT = 1 << 12
# Enough for a matrix and its transpose. Windows that slide over one array must not pile up.
_MAX_COPIES = 2


@dataclass
class _Views:
    """What the parties hold of one array."""

    forget: Callable[[], object]
    handles: dict[Hashable, int] = field(default_factory=dict)
    elements: int = 0


def _owner(node: Node) -> Array:
    return node.value.base if isinstance(node.value.base, np.ndarray) else node.value


def _view_of(node: Node) -> Hashable:
    """Each run makes new views of the same weights, so a view is known by where it lies."""
    return node.value.ctypes.data, node.value.strides, node.type


class Constants:
    def __init__(self, release: Callable[[Iterable[int]], None]) -> None:
        self._release = release
        self._by_owner: dict[int, _Views] = {}

    def handle_of(self, node: Node) -> int | None:
        views = self._by_owner.get(id(_owner(node)))
        return views.handles.get(_view_of(node)) if views else None

    def worth_keeping(self, nodes: Iterable[Node]) -> list[Node]:
        """The large views of frozen arrays, which are those that `mt.public` made."""
        chosen, added = {}, Counter[int]()
        for node in nodes:
            owner = _owner(node)
            if node.value.size < _SMALLEST_KEPT or owner.flags.writeable or not owner.flags.owndata:
                continue
            views = self._by_owner.get(id(owner))
            total = added[id(owner)] + (views.elements if views else 0) + node.value.size
            if total <= _MAX_COPIES * owner.size and _view_of(node) not in chosen:
                chosen[_view_of(node)] = node
                added[id(owner)] += node.value.size
        return list(chosen.values())

    def add(self, node: Node, handle: int) -> None:
        """The parties hold the node's values under this handle, until their memory is freed here."""
        key = id(owner := _owner(node))
        if key not in self._by_owner:
            self._by_owner[key] = _Views(weakref.finalize(owner, self._forget, key))
        self._by_owner[key].handles[_view_of(node)] = handle
        self._by_owner[key].elements += node.value.size

    def _forget(self, key: int) -> None:
        self._release(self._by_owner.pop(key).handles.values())

    def clear(self) -> None:
        for views in list(self._by_owner.values()):
            views.forget()
