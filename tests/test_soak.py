"""Ordinary traffic under a limit of 1,024 open files. `make soak` runs the long form."""

import gc
import os
import re
import resource
import time
from pathlib import Path

import numpy as np
import pytest

import mpctensor as mt
from tests.models import normal, two_layers
from tests.served import Served

CONNECTIONS = int(os.environ.get("SOAK_CONNECTIONS", 100))
OPEN_FILES = 1024


def usage(pids):
    """Open files, threads and megabytes of each process, at their lowest over a moment."""
    gc.collect()
    samples = []
    for _ in range(10):
        time.sleep(0.1)
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
        fields = [[int(re.search(rf"{name}:\s*(\d+)", text)[1]) for name in ("Threads", "VmRSS")] for text in statuses]
        samples.append(
            [(len(os.listdir(f"/proc/{p}/fd")), n, kb / 1e3) for p, (n, kb) in zip(pids, fields, strict=True)]
        )
    return np.min(samples, 0)


def traffic(served, count):
    for _ in range(count):
        with mt.connect(served.bob):
            assert mt.load("own").reveal() == 5
    with mt.connect(served.bob):
        for _ in range(count // 5):
            with pytest.raises(mt.AccessError):
                mt.load("alice/pay").reveal()
        for _ in range(count):
            assert mt.run_model("alice/net", {"x": normal(1, 4)})["y"].shape == (1, 2)


@pytest.mark.timeout(120 + CONNECTIONS)
def test_nothing_grows(tmp_path, request):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, limits[1]))
    with Served(tmp_path).start(0, 1, 2, before=["prlimit", f"--nofile={OPEN_FILES}"]) as served:
        with mt.connect(served.alice):
            mt.store("pay", [1.0], users=["bob"])
            mt.publish_model("net", mt.load_onnx(two_layers()[0]), ["bob"])
        with mt.connect(served.bob):
            mt.store("own", 5)
        pids = [*(process.pid for process in served.processes.values()), os.getpid()]
        traffic(served, CONNECTIONS // 5)
        before = usage(pids)
        traffic(served, CONNECTIONS)
        after = usage(pids)
    for name, old, new in zip(("party0", "party1", "party2", "client"), before, after, strict=True):
        print(
            name,
            *(f"{unit} {a:.0f} -> {b:.0f}," for unit, a, b in zip(("files", "threads", "MB"), old, new, strict=True)),
        )
    # A pool keeps the threads of its busiest moment, and the allocator their memory.
    assert (after - before <= [0, 12, 12]).all()
