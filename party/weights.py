"""The weights of the models that were served last, which would else be read and verified at each request."""

from collections.abc import Callable
from threading import Lock

from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of
from party.sessions import Secret

_MODELS = 2


class Weights:
    def __init__(self) -> None:
        self._recent: dict[str, tuple[str, list[Secret]]] = {}
        self._lock = Lock()

    def get(self, model: wire_pb2.Entry, read: Callable[[], list[Secret]]) -> list[Secret]:
        edition, weights = self._recent.get(path := path_of(model.key), ("", []))
        weights = weights if edition == model.edition else read()
        with self._lock:
            others = [item for item in self._recent.items() if item[0] != path]
            self._recent = dict([*others, (path, (model.edition, weights))][-_MODELS:])
        return weights

    def forget(self, key: wire_pb2.Key) -> None:
        with self._lock:
            self._recent.pop(path_of(key), None)
