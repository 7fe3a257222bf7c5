"""Killing or freezing a random party during a job or a store. `make chaos` runs 100 rounds."""

import os
import random
import signal
import threading
import time

import numpy as np
import pytest

import mpctensor as mt
from tests.served import Served

ROUNDS = int(os.environ.get("CHAOS_ROUNDS", 6))
FREEZE_EVERY = 5


@pytest.mark.timeout(60 * ROUNDS)
def test_faults_are_named_and_lose_nothing(tmp_path):
    rng, base, slowest = random.Random(0), np.arange(50_000), 0
    with Served(tmp_path).start(0, 1, 2) as served, mt.connect(served.alice):
        mt.store("counter", base)
        acknowledged = 0
        for round_ in range(1, ROUNDS + 1):
            role, fault = rng.randrange(3), signal.SIGKILL if round_ % FREEZE_EVERY else signal.SIGSTOP
            delay, started = rng.uniform(0, 0.3), time.monotonic()
            threading.Timer(delay, served.processes[role].send_signal, [fault]).start()
            with pytest.raises(mt.PartyError, match=f"^party{role} "):
                while True:
                    x = mt.load("counter") + 1
                    if round_ % 2:
                        assert np.array_equal(abs(x).reveal(), base + acknowledged + 1)
                    mt.store("counter", x)
                    acknowledged += 1
            slowest = max(slowest, time.monotonic() - started - delay)
            if fault == signal.SIGSTOP:
                served.processes[role].send_signal(signal.SIGCONT)
            else:
                served.stop(role)
                served.start(role)
            # The write in flight has either happened or not.
            (found,) = np.unique(mt.load("counter").reveal() - base)
            assert found in (acknowledged, acknowledged + 1)
            mt.store("counter", base + (acknowledged := found))
    print(f"{ROUNDS} faults and {acknowledged} writes; the slowest report took {slowest:.1f} s")
    assert slowest < 30
