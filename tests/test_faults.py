"""Dead and frozen parties, Ctrl-C, and clients that die."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mpctensor as mt
from benchmarks.network import Relay
from mpctensor.transport.setup import write_cluster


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


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and Python then leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_cancels_the_job_and_keeps_the_tensors(secure, interruptible):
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


FORKS = """
import multiprocessing, os, sys
import mpctensor as mt

def attempts(*works):
    for work in works:
        try:
            work()
            sys.exit("no error")
        except RuntimeError as error:
            assert "spawn" in str(error), error

def connected():
    with mt.connect(sys.argv[1]):
        assert mt.RttTensor(2).reveal() == 2

def forked(work, *arguments):
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0

forked(connected)
with mt.connect(sys.argv[1]):
    mt.evaluate(x := mt.RttTensor(3))
    forked(attempts, x.reveal, connected, mt.local, lambda: mt.load("x"))
    # As a pre-forking server's worker, this child leaves the block and shuts its interpreter down.
    if not (pid := os.fork()):
        sys.exit(attempts(x.reveal))
    assert os.waitpid(pid, 0)[1] == 0
    assert x.reveal() == 3
forked(attempts, connected)
"""


def test_a_forked_child_is_told_what_to_do(cluster):
    command = [sys.executable, "-c", FORKS, cluster.parties.config("client")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_client_that_loses_its_connection_is_told_so(secure):
    mt.evaluate(x := mt.RttTensor(1))
    for channel in secure.remote.channels.values():
        channel.close()
    with pytest.raises(ConnectionError, match="this client lost its connection"):
        x.reveal()
    assert mt.RttTensor(2).reveal() == 2


def test_a_congested_link_and_a_paused_client(tmp_path):
    """Side by side, as each has to wait for longer than a frozen party is waited for."""
    script = "import sys, mpctensor as mt; mt.connect(sys.argv[1]); mt.evaluate(x := mt.RttTensor(7)); input('-'); "
    script += "assert x.reveal() == 7"
    with mt.local() as cluster:
        command = [sys.executable, "-c", script, cluster.parties.config("client")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as paused:
            paused.stdout.read(1)
            paused.send_signal(signal.SIGSTOP)
            try:
                ports = [int(address.split(":")[1]) for address in cluster.parties.addresses]
                relay, values = Relay(ports, 0, bytes_per_second=125_000), np.arange(320_000)
                write_cluster(cluster.parties.folder, [f"127.0.0.1:{port}" for port in relay.ports], ["client"])

                def total(operand):
                    with cluster.connect("client"):
                        return (mt.RttTensor([1]) * operand()).sum().reveal()

                # The first sends 2.6 MB from the client, and the second as much between the parties.
                operands = lambda: mt.public(values), lambda: np.broadcast_to(mt.RttTensor(1), values.shape)
                with ThreadPoolExecutor() as pool:
                    started = time.monotonic()
                    assert list(pool.map(total, operands)) == [values.sum(), len(values)]
                assert time.monotonic() - started > 20
            finally:
                paused.send_signal(signal.SIGCONT)
            paused.communicate(b"\n")
        assert paused.returncode == 0
