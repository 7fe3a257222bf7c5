"""Dead and frozen parties, Ctrl-C, and clients that die."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import mpctensor as mt


def long_job(x):
    for _ in range(300):
        x = mt.rtt_sigmoid(x)
    return x


def soon(action):
    threading.Timer(0.5, action).start()


@pytest.mark.parametrize(
    ("role", "fault"), [(0, signal.SIGKILL), (1, signal.SIGKILL), (2, signal.SIGKILL), (1, signal.SIGSTOP)]
)
def test_a_lost_party_is_named(role, fault):
    with mt.local() as cluster:
        x = mt.RttTensor(np.zeros(300_000, np.float32))
        mt.evaluate(x)
        soon(lambda: cluster.parties.processes[role].send_signal(fault))
        started = time.monotonic()
        with pytest.raises(mt.PartyError, match=f"^party{role} ") as caught:
            long_job(x).reveal()
        assert caught.value.party == role
        assert time.monotonic() - started < 30
        if fault == signal.SIGSTOP:
            cluster.parties.processes[role].send_signal(signal.SIGCONT)
            assert (mt.RttTensor([1, 2]) + 1).reveal().tolist() == [2, 3]
        else:
            with pytest.raises(mt.PartyError, match=f"^party{role} "):
                (x + 1).reveal()


def test_ctrl_c_cancels_the_job_and_keeps_the_tensors(secure):
    x = mt.RttTensor(np.ones(300_000, np.float32))
    mt.evaluate(x)
    soon(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        long_job(x).reveal()
    assert x.sum().reveal() == 300_000


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "pass"])
def test_no_party_outlives_its_client(tmp_path, ending):
    (tmp_path / "party.py").write_text("raise SystemExit('the wrong party')")
    script = (
        "import os, mpctensor as mt; parties = mt.local().parties; assert mt.RttTensor(2).reveal() == 2; "
        f"print(parties.folder, *[process.pid for process in parties.processes], flush=True); {ending}"
    )
    folder, *pids = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ).stdout.split()
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(pids) == 3
    assert not any(map(is_running, pids))
    assert not Path(folder).exists()


def test_local_parties_bind_loopback_only(cluster):
    assert all(address.startswith("127.0.0.1:") for address in cluster.parties.addresses)
    assert (cluster.parties.folder / "party0.key").stat().st_mode & 0o077 == 0


def test_a_closed_connection_says_so(cluster):
    with cluster.connect("client"):
        x = mt.RttTensor([1])
        with cluster.connect("client"), pytest.raises(ValueError, match="different connections"):
            x + mt.RttTensor([1])
    with pytest.raises(RuntimeError, match="closed"):
        x.reveal()
