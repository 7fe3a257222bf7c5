"""Loopback traffic: counting it, and delaying it."""

import math
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def _spawn(function: Callable[..., None], *args: object) -> None:
    threading.Thread(target=function, args=args, daemon=True).start()


class Relay:
    """A loopback port in front of each of `targets`, which holds all bytes for half a round trip each way.

    Each connection takes all that it is sent, as a deep buffer would, and passes it on at `bytes_per_second`.
    """

    def __init__(self, targets: Sequence[int], round_trip: float, bytes_per_second: float = math.inf) -> None:
        self._delay, self._rate = round_trip / 2, bytes_per_second
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in targets]
        self.ports = [listener.getsockname()[1] for listener in listeners]
        for listener, target in zip(listeners, targets, strict=True):
            _spawn(self._accept, listener, target)

    def _accept(self, listener: socket.socket, target: int) -> None:
        while True:
            near, _ = listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", target))
            except ConnectionError:
                near.close()
                continue
            for source, sink in ((near, far), (far, near)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                queue: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
                _spawn(self._read, source, queue)
                _spawn(self._write, sink, queue)

    def _read(self, source: socket.socket, queue: "SimpleQueue[tuple[float, bytes]]") -> None:
        with suppress(OSError):
            while data := source.recv(int(min(1 << 20, self._rate / 10))):
                queue.put((time.monotonic() + self._delay, data))
        queue.put((0, b""))

    def _write(self, sink: socket.socket, queue: "SimpleQueue[tuple[float, bytes]]") -> None:
        with suppress(OSError):
            for due, data in iter(queue.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
                if self._rate < math.inf:
                    time.sleep(len(data) / self._rate)
            sink.shutdown(socket.SHUT_WR)
