"""Time mpctensor on a workload, with TLS and graph building counted."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import mpctensor as mt
from benchmarks.floors import multiply_adds
from benchmarks.network import Relay, loopback_bytes
from benchmarks.workloads import WORKLOADS
from mpctensor.client.local import LocalParties
from mpctensor.transport.setup import write_cluster

OPS = SimpleNamespace(
    **{name: getattr(mt, f"rtt_{name}") for name in ("relu", "sigmoid", "softmax", "log_softmax", "rsqrt", "tanh")},
    **{name: getattr(mt, f"rtt_{name}") for name in ("exp", "log", "sort", "reshape", "transpose", "mean", "concat")},
    gelu=lambda x: mt.rtt_gelu(x, approximate=True),
    argmax=mt.rtt_arg_max,
    conv2d=mt.rtt_conv2d,
    depthwise=lambda x, w: mt.rtt_depthwise_conv2d(x, w, 1, "SAME"),
    max_pool=mt.rtt_max_pool,
    grad=mt.grad,
)


@contextmanager
def parties(round_trip: float = 0) -> Iterator[LocalParties]:
    """Fresh local parties, behind delaying relays if there is a `round_trip`."""
    local = LocalParties(["client"])
    try:
        if round_trip:
            relay = Relay([int(address.split(":")[1]) for address in local.addresses], round_trip)
            write_cluster(local.folder, [f"127.0.0.1:{port}" for port in relay.ports], ["client"], distant=True)
        with mt.connect(local.config("client")):
            yield local
    finally:
        local.stop()


def memory(local: LocalParties, field: str = "VmHWM") -> float:
    """The most megabytes that a party has used, or with `VmRSS` uses now."""
    statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in local.processes]
    return max(int(re.findall(rf"{field}:\s*(\d+)", status)[0]) for status in statuses) / 1e3


def measure(name: str, dtype: str, repeat: int, round_trip: float = 0) -> dict[str, Any]:
    workload = WORKLOADS[name]
    arrays, runs = workload.arrays(dtype), []
    with parties(round_trip) as local:
        inputs = [mt.RttTensor(array) for array in arrays]
        mt.evaluate(inputs)
        # The first run loads the kernels and is not counted, like SPU's compilation.
        with mt.profile() as profile:
            result = workload.run(OPS, *inputs)
            products = multiply_adds([result])
            mt.evaluate(result)
        deadline = time.perf_counter() + 0.5
        while len(runs) < repeat or time.perf_counter() < deadline:
            sent, started = loopback_bytes(), time.perf_counter()
            result = workload.run(OPS, *inputs)
            mt.evaluate(result)
            runs.append((time.perf_counter() - started, loopback_bytes() - sent))
        values, peak = result.reveal(), memory(local)
    with mt.plaintext():
        expected = workload.run(OPS, *map(mt.RttTensor, arrays)).reveal()
    seconds, sent = min(runs)
    return {
        "seconds": seconds,
        "megabytes": sent / 1e6,
        "multiply_adds": products,
        "rounds": profile.rounds,
        "max_error": float(np.abs(values - expected).max()),
        "memory": peak,
    }
