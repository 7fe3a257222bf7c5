"""The least time that a job's bytes and multiply-adds could take on this machine."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mpctensor as mt
from mpctensor.graph.node import in_order
from mpctensor.ring import matmul
from mpctensor.transport import rpc
from mpctensor.transport.cluster import load_client
from mpctensor.transport.rpc import grpc
from mpctensor.transport.setup import create_trial, write_cluster

_FRAMES, _SIDE = 200, 768


def multiply_adds(tensors: Iterable[mt.RttTensor]) -> int:
    """Those of the matrix products behind tensors that are not yet computed."""
    products = [node for node in in_order(x.node for x in tensors) if node.op == "contract"]
    return sum(prod(node.shape) * prod(node.inputs[1].shape[node.attrs[0] : sum(node.attrs)]) for node in products)


def _cpu_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(12):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def _per_byte(folder: Path) -> float:
    """Both ends of a bare stream with the parties' settings."""
    create_trial(folder, ["127.0.0.1:0"] * 3, ["client"])
    frame, keys = os.urandom(rpc.FRAME_BYTES), [(folder / f"party0.{end}").read_bytes() for end in ("key", "crt")]
    handler = grpc.unary_stream_rpc_method_handler(lambda *_: repeat(frame, _FRAMES))
    service = grpc.method_handlers_generic_handler(rpc.SERVICE, {"Link": handler})
    server = grpc.server(ThreadPoolExecutor(1), [service], options=rpc.OPTIONS)
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([keys]))
    server.start()
    write_cluster(folder, [f"127.0.0.1:{port}"] * 3, ["client"])
    cluster, credentials = load_client(folder / "client.toml")
    with rpc.open_channel(cluster, 0, credentials) as channel:
        seconds = _cpu_seconds(lambda: sum(map(len, channel.unary_stream(rpc.method("Link"))(b""))))
    server.stop(None)
    return seconds / (_FRAMES * len(frame))


@dataclass(frozen=True)
class Floor:
    """In CPU seconds."""

    per_byte: float
    per_multiply_add: float

    def seconds(self, sent: float, products: int) -> float:
        """Each party computes every product once, and all share this machine's cores."""
        return (sent * self.per_byte + 3 * products * self.per_multiply_add) / min(3, len(os.sched_getaffinity(0)))

    def __str__(self) -> str:
        rate = 1e-9 / self.per_multiply_add
        return f"{self.per_byte * 1e9:.2f} CPU seconds a GB, and {rate:.0f} billion multiply-adds a CPU second"


def measure_floor() -> Floor:
    words = np.ones((_SIDE, _SIDE), np.uint64)
    with TemporaryDirectory() as folder:
        return Floor(_per_byte(Path(folder)), _cpu_seconds(lambda: matmul.contract(words, words, 0, 1)) / _SIDE**3)
