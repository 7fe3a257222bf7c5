"""Faults of files, disks, clocks and memory: the cluster stays up, and says what is wrong."""

import datetime
import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

import mpctensor as mt
from mpctensor import machine
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import load_cluster
from mpctensor.transport.setup import create_client, create_trial
from mpctensor.transport.versions import version_at
from party import metrics
from party.store import Store
from tests.served import Served, cli, free_ports, wait_until

LIMITS = "\n[limits]\nmemory_gb = 0.1\nstored_gb = 0.01\n"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("operating"), LIMITS).start(0, 1, 2) as parties:
        yield parties


def works(config):
    with mt.connect(config):
        return (mt.RttTensor([2.0]) * mt.RttTensor([3.0])).reveal() == 6


def test_an_idle_client_leaves_room_and_its_dropped_tensors_are_freed(served):
    with mt.connect(served.alice):
        hoard = []
        with pytest.raises(mt.PartyError, match="half of `memory_gb`"):
            while True:
                mt.evaluate(x := mt.RttTensor(np.arange(500_000)))
                hoard.append(x)
        assert served.metric(1, "mpctensor_held_bytes") == 48e6
        with mt.connect(served.bob):
            assert mt.RttTensor(np.ones(1_000_000, int)).sum().reveal() == 1_000_000
        hoard.clear()
        wait_until(lambda: not any(served.metric(role, "mpctensor_held_bytes") for role in range(3)))


def test_held_bytes_returns_to_zero_after_refusals(served):
    with mt.connect(served.alice):
        for _ in range(3):
            mt.evaluate(x := mt.RttTensor(np.ones(1000)))
            del x
            with pytest.raises(mt.PartyError, match="needs about"):
                np.outer(mt.RttTensor(np.ones(9000)), np.ones(9000)).reveal()
        assert served.metric(0, "mpctensor_held_bytes") == 0


def test_a_typo_keeps_the_last_good_cluster_file(served, tmp_path):
    for path in served.folder.glob("*.*"):
        shutil.copy(path, tmp_path)
    good = served.cluster.read_text()
    served.cluster.write_text(good.replace("distant", "distnat"))
    try:
        assert works(tmp_path / "alice.toml")
        status = served.run("status", "-c", tmp_path / "alice.toml", expect=1)
        assert "last good cluster file" in status and "distnat" in status and "certificate" not in status
        assert served.log(0).count("distnat") == 1 and not served.metric(0, "mpctensor_cluster_file_ok")
    finally:
        served.cluster.write_text(good)
    served.status()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":7401", ":74010", "from 1 to 65535"),
        ("one:7400", "one:0", "from 1 to 65535"),
        ("two:7401", "ONE:07400", "party0 and party1 have the same address"),
        *(("jobs = 1", f"jobs = {value}", "jobs must be") for value in ("0", "-1", "true", "1.5")),
        *(("jobs = 1", f"{name} = {v}", "above zero") for name in ("memory_gb", "stored_gb") for v in (0, -1, "nan")),
        ("distant = false", "lanes = 0", "lanes must be"),
    ],
)
def test_settings_that_cannot_work(tmp_path, old, new, message):
    create_trial(tmp_path, ["one:7400", "two:7401", "three:7402"], [])
    path = tmp_path / "cluster.toml"
    path.write_text((path.read_text() + "[limits]\njobs = 1\n").replace(old, new))
    with pytest.raises(ValueError, match=message):
        load_cluster(path)


def recertify(folder, name, days=(-1, 100), subject=None):
    """The same key under a certificate with other dates, or another's subject."""
    key = serialization.load_pem_private_key((folder / f"{name}.key").read_bytes(), None)
    own = x509.load_pem_x509_certificate((folder / f"{name}.crt").read_bytes())
    who = x509.load_pem_x509_certificate((folder / f"{subject or name}.crt").read_bytes()).subject
    start, end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=n) for n in days)
    builder = x509.CertificateBuilder(who, who, key.public_key(), 1, start, end, list(own.extensions))
    (folder / f"{name}.crt").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


@pytest.mark.parametrize("name", ["alice", "party1"])
@pytest.mark.parametrize(("days", "message"), [((2, 9), "is not yet valid"), ((-9, -2), "expired on")])
def test_status_names_a_certificates_dates(served, name, days, message):
    good = (served.folder / f"{name}.crt").read_bytes()
    recertify(served.folder, name, days)
    try:
        status = served.status(expect=1)
        assert message in status and "does not accept" not in status
        assert name == "alice" or "party1 has a certificate that" in status
    finally:
        (served.folder / f"{name}.crt").write_bytes(good)


def test_two_clients_with_one_subject(served):
    (other := served.folder / "other").mkdir()
    create_client(other, "alice")
    shutil.copy(other / "alice.crt", served.folder / "twin.crt")
    served.run("client", "add", "twin.crt")
    (other / "alice.toml").write_text((other / "alice.toml").read_text().replace("cluster.toml", "../cluster.toml"))
    assert works(other / "alice.toml") and works(served.alice)
    create_client(served.folder, "clone")
    recertify(served.folder, "clone", subject="bob")
    assert "bob and clone have the same subject name" in served.run("client", "add", "clone.crt", expect=1)


def test_a_slip_in_a_clients_line_is_named_and_undone(served, tmp_path):
    for path in served.folder.glob("*.*"):
        shutil.copy(path, tmp_path)
    with mt.connect(served.alice), mt.connect(tmp_path / "alice.toml"):
        mt.store("slip", [1.0], users=["bob"])
        with mt.joint_job(tmp_path / "job") as job:
            job.reveal("x", mt.load("slip"), to="bob")
        mt.approve_job(tmp_path / "job")
        good = served.cluster.read_text()
        served.cluster.write_text(good.replace('"alice" =', '"alcie" ='))
        try:
            with pytest.raises(mt.AccessError, match="as alcie and not alice"):
                mt.load("slip")
            with pytest.raises(mt.PartyError, match="as alcie and not alice"):
                mt.connect(tmp_path / "alice.toml")
            assert "as alcie and not alice" in served.run("status", "-c", tmp_path / "alice.toml", expect=1)
        finally:
            served.cluster.write_text(good)
    with mt.connect(served.bob):
        assert mt.run_job(tmp_path / "job")["x"] == 1


def test_a_second_party_on_one_state_folder_touches_nothing(served):
    (partial := served.state(0) / "tensors/alice/x/1.partial").parent.mkdir(parents=True)
    partial.touch()
    assert "another party is running on the state folder" in cli("serve", "party0", cwd=served.folder, expect=1)
    partial.unlink()


def test_an_overwrite_needs_quota_only_for_the_new_value(served):
    with mt.connect(served.alice):
        for _ in range(2):
            mt.store("six", np.zeros(375_000, int))
        assert 6e6 < served.metric(2, 'mpctensor_stored_bytes{owner="alice"}') < 6.1e6
        with pytest.raises(mt.PartyError, match="may store"):
            mt.store("another", np.zeros(375_000, int))
        mt.delete("six")


def test_a_store_looks_at_no_other_entry(served, monkeypatch):
    with mt.connect(served.alice):
        for index in range(3):
            mt.store(f"name{index}", [index])
    shutil.copytree(served.state(0), copy := served.folder / "copy")
    store, listed, listdir = Store(copy, 0), [], os.listdir
    entry = next(copy.entry for key in store.keys(0) for copy in store.copies(key) if key.name == "name1")
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path.name) or listdir(path))
    monkeypatch.setattr(os, "scandir", None)
    assert store.used_bytes("alice") > store.used_bytes("alice", [entry.key]) > 0
    entry.edition = "9" + entry.edition[1:]
    store.prepare(entry, [])
    store.commit(entry)
    assert not store.dependents(entry.key) and set(listed) == {"name1"}


def test_the_audit_log_says_what_happened_to_which_data(served, tmp_path):
    start = len((served.state(1) / "audit.log").read_text().splitlines())
    with mt.connect(served.alice):
        mt.store("pay", [1.0], users=["bob"])
        with mt.joint_job(tmp_path / "job") as job:
            job.reveal("total", mt.load("pay").sum(), to="bob")
        mt.approve_job(tmp_path / "job")
        with mt.connect(served.bob):
            mt.store("copy", mt.load("alice/pay"))
            mt.run_job(tmp_path / "job")
        mt.approve_job(tmp_path / "job", withdraw=True)
        mt.delete("pay")
    create_client(served.folder, "dave")
    for change in (("add", "dave.crt"), ("revoke", "dave")):
        served.run("client", *change)
        wait_until(
            lambda change=change: f'"{change[0]}", "client": "dave"' in (served.state(1) / "audit.log").read_text()
        )
    lines = [json.loads(line) for line in (served.state(1) / "audit.log").read_text().splitlines()[start:]]
    assert [
        line["event"] for line in lines
    ] == "store approve load store reveal withdraw delete erase add revoke".split()
    stored, approved, _, _, reveal = lines[:5]
    assert reveal["job"] == approved["job"]
    assert reveal["values"] == [
        {"name": "total", "shape": [], "owners": ["alice"], "data": [f"alice/pay@{stored['version']}"]}
    ]


def test_metrics(served):
    wait_until(lambda: served.metric(0, 'mpctensor_peer_up{peer="party2"}'))
    assert served.metric(0, "mpctensor_disk_free_bytes") > 0 and served.metric(0, "mpctensor_disk_writable")
    assert served.metric(0, "mpctensor_quota_bytes") == 1e7
    assert served.metric(0, 'mpctensor_job_seconds_bucket{le="3600.0"}')
    left = (
        served.metric(0, 'mpctensor_certificate_expiry_timestamp_seconds{name="bob"}')
        - datetime.datetime.now().timestamp()
    )
    assert 3649 < left / 86400 < 3651
    served.stop(2)
    wait_until(lambda: not served.metric(0, 'mpctensor_peer_up{peer="party2"}'))
    served.start(2)


def test_metrics_on_ipv6(monkeypatch):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    monkeypatch.setattr(metrics.REGISTRY, "register", lambda collector: None)
    metrics.serve(f"[::1]:{(port := free_ports(1))}", None)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"mpctensor_job_seconds" in opener.open(f"http://[::1]:{port}/metrics").read()
    with pytest.raises(ValueError, match="HOST:PORT"):
        metrics.serve("::1", None)


def test_certificates_are_renewed_without_a_restart(served, tmp_path):
    """The commands of the deployment page. Each owner has a folder of its own, and the parties share one."""
    for path in served.folder.glob("*.*"):
        shutil.copy(path, tmp_path)
    with mt.connect(served.bob):
        mt.store("kept", [7])
        held = mt.load("kept")
        assert "--renew" in served.run("keygen", "party1", expect=1)
        served.run("keygen", "party1", "--renew")
        for folder in (served.folder, tmp_path):
            shutil.copy(served.folder / "party1.next.crt", folder / "party1.crt")
        assert works(tmp_path / "bob.toml")
        served.run("keygen", "party1", "--switch")
        assert works(tmp_path / "bob.toml") and works(served.bob) and held.reveal() == 7
        assert "party1 refused" not in served.status()
        stolen = "--cluster", tmp_path / "cluster.toml"
        assert "does not accept the certificate of party1" in served.run("repair", "party1", *stolen, expect=1)
    served.run("keygen", "bob", "--renew")
    served.run("client", "renew", "bob.next.crt")
    served.run("keygen", "bob", "--switch")
    with mt.connect(served.bob):
        assert mt.load("kept").reveal() == 7
    with pytest.raises(mt.AccessError, match="replaced"):
        mt.connect(tmp_path / "bob.toml")


def mount(*arguments):
    return subprocess.run(["mount", *map(str, arguments)], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("disk")) as served, ExitStack() as stack:
        served.state(1).mkdir()
        if not mount("-t", "tmpfs", "-o", "size=4m", "tmpfs", served.state(1)):
            pytest.skip("mounting a small disk needs root")
        stack.callback(subprocess.run, ["umount", "--lazy", served.state(1)])
        yield served.start(0, 1, 2)


@pytest.mark.parametrize("fault", ["No space left", "Read-only"])
def test_a_disk_that_cannot_be_written(small_disk, fault):
    served = small_disk
    with mt.connect(served.alice):
        for name in ("kept", "unwanted"):
            mt.store(name, np.arange(10_000))
        if fault == "Read-only":
            wait_until(lambda: mount("-o", "remount,ro", served.state(1)))
        else:
            with pytest.raises(OSError), (served.state(1) / "filler").open("wb") as filler:
                filler.write(bytes(5 << 20))
        assert f"it cannot write to its disk at {served.state(1)}: {fault}" in served.status(expect=1)
        assert not served.metric(1, "mpctensor_disk_writable")
        for name in ("kept", "new"):
            with pytest.raises(mt.PartyError, match=f"^party1 cannot write to its disk: {fault}.*nothing was stored"):
                mt.store(name, np.zeros(10_000))
        with pytest.raises(mt.PartyError, match=f"^party1 .*audit log.*{fault}"):
            for _ in range(100):
                mt.RttTensor(1).reveal()
        assert "alice/unwanted" in served.run("data", "list", "-c", served.alice)
        mt.delete("unwanted")
        assert mount("-o", "remount,rw", served.state(1))
        (served.state(1) / "filler").unlink(missing_ok=True)
        if fault == "Read-only":
            assert "missed the deletion of alice/unwanted" in served.status(expect=1)
            served.run("repair", "party1")
        assert mt.load("kept").reveal()[-1] == 9999
        for name in ("new", "unwanted"):
            with pytest.raises(mt.AccessError, match="does not exist"):
                mt.load(name)
    served.status()
    assert not list(served.folder.glob("party?-state/*/*/*/*.p*"))
    assert all(map(json.loads, (served.state(1) / "audit.log").read_text().splitlines()))


def test_a_damaged_kernel_cache_costs_only_a_compilation(tmp_path):
    script = "import logging; logging.basicConfig(); from mpctensor.ring.prg import Stream; import os, shutil; "
    script += "{}; print(sorted(Stream(bytes(16)).permutations(1, 3)[0].tolist()))"

    def run(first="pass"):
        command = [sys.executable, "-c", script.format(first)]
        done = subprocess.run(
            command, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, capture_output=True, text=True
        )
        assert done.stdout == "[0, 1, 2]\n", done.stderr
        return done.stderr

    assert not run(f"shutil.rmtree({str(tmp_path / 'mpctensor')!r})")
    for ending in ("nbi", "nbc"):
        (path,) = tmp_path.rglob(f"*.{ending}")
        path.write_bytes(b"")
        assert "cannot read the cache" in run()
    assert all(path.stat().st_size for path in tmp_path.rglob("*.nb?"))


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000", "sys/fs/cgroup/memory.max": "1000000"},
        {
            "proc/self/cgroup": "0::/pod/party\n",
            "sys/fs/cgroup/pod/party/cpu.max": "max 100000",
            "sys/fs/cgroup/pod/party/memory.max": "max",
            "sys/fs/cgroup/pod/cpu.max": "100000 100000",
            "sys/fs/cgroup/pod/memory.max": "1000000",
        },
        {
            "proc/self/cgroup": "4:memory:/host/path\n2:cpu,cpuacct:/host/path\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000",
        },
    ],
)
def test_a_containers_limits(tmp_path, monkeypatch, files):
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert machine.cores() == 64 and machine.memory_bytes() > 1e8
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.cores(), machine.memory_bytes()) == (1, 1_000_000)


def test_a_deletion_that_is_caught_up_on_late_hides_no_later_write(tmp_path):
    store, key = Store(tmp_path, 0), wire_pb2.Key(owner="alice", name="x")
    later = wire_pb2.Entry(key=key, edition=version_at(2, "a"))
    store.prepare(later, [])
    store.commit(later)
    store.erase(wire_pb2.Entry(key=key, edition=version_at(1, "a"), deleted=True))
    assert store.current(key) == later
