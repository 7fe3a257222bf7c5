"""Repair, refresh, backups and the removal of a departed client's data."""

import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.protocol.shares import Bits
from party.share_files import ShareFile
from tests.checks import assert_right
from tests.models import normal, two_layers
from tests.served import COMMAND, Served, wait_until

VALUES = {
    "f": np.float32([[1.5, -1e6]]),
    "d": np.array([2.0**-30, -1e18]),
    "i": np.array([-(2**63), 7]),
    "b": np.array([True, False, True]),
    "scalar": np.array(2.5),
    "flag": np.array(True),
    "none": np.zeros((0, 2)),
    "large": np.arange(150_000),
}


def fill(served):
    with mt.connect(served.alice):
        x = mt.RttTensor(np.float32([0, 4]))
        mt.store("values", {**VALUES, "small": x * 1e-6, "log": np.log(x), "wrapped": x * 1e6 * 1e6})
        mt.store("ids", np.arange(1000), users=["bob"])
        mt.store("gone", [1.0], users=["bob"])
        mt.publish_model("net", mt.load_onnx(two_layers()[0]), ["bob"])
    with mt.connect(served.bob):
        mt.store("copy", mt.load("alice/gone"))
        for name in ("sample", "withdrawn"):
            with mt.joint_job(served.folder / f"{name}.job") as job:
                job.reveal(name, mt.rtt_shuffle(mt.load("alice/ids"))[:5], to="bob")
    with mt.connect(served.alice):
        for name in ("sample", "withdrawn"):
            mt.approve_job(served.folder / f"{name}.job")
    with mt.connect(served.bob):
        served.sample = mt.run_job(served.folder / "sample.job")["sample"].tolist()
    for role in range(3):
        served.run("backup", f"party{role}", f"early{role}")
    with mt.connect(served.alice):
        mt.approve_job(served.folder / "withdrawn.job", withdraw=True)
        mt.delete("gone")


def read_back(served):
    with mt.connect(served.alice):
        loaded = mt.load("values")
        for name, expected in VALUES.items():
            assert np.array_equal(loaded[name].reveal(), expected)
        assert_right((loaded["small"] * 1e6).reveal(), [0.0, 4])
        assert np.isnan(loaded["log"].reveal()).tolist() == [True, False]
        # A product reads the parts of a share that a reveal does not.
        assert np.array_equal((loaded["large"] * loaded["large"]).reveal(), VALUES["large"] ** 2)
        assert (loaded["b"] & ~loaded["b"][::-1] | loaded["flag"]).reveal().all()
        with pytest.raises(mt.RangeError):
            loaded["wrapped"].reveal()
        with pytest.raises(mt.AccessError, match="does not exist"):
            mt.load("gone")
    with mt.connect(served.bob):
        assert_right(mt.run_model("alice/net", {"x": normal(1, 4)})["y"], two_layers()[1](normal(1, 4)), steps=3)
        assert mt.run_job(served.folder / "sample.job")["sample"].tolist() == served.sample
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job(served.folder / "withdrawn.job")
        with pytest.raises(mt.AccessError, match="was deleted with alice/gone"):
            mt.load("copy")
    served.status()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("recovery"), clients=("alice", "bob", "carol")).start(0, 1, 2) as parties:
        fill(parties)
        yield parties


def shares(folder, role, name="values"):
    """The view and the pad of each tensor and of its evidence, within the ring."""
    (path,) = (folder / "tensors/alice" / name).iterdir()
    with path.open("rb") as file:
        parts = [x for share in ShareFile(file, role).shares() for x in share if x is not None]
    return [(x.view, x.pad) if isinstance(x, Bits) else (x.share.view(), x.share.pad) for x in parts]


@pytest.mark.parametrize("role", range(3))
def test_a_wiped_party_is_rebuilt_with_only_what_it_had(served, role):
    before = shares(served.state(role), role, "ids")
    shutil.rmtree(served.state(role))
    status = served.status(expect=1)
    assert "alice/values" in status and f"mpctensor repair party{role}" in status and "bob/" not in status
    listing = served.run("data", "list", "-c", served.alice)
    assert f"You cannot use alice/values: party{role} does not hold" in listing
    with mt.connect(served.alice), pytest.raises(mt.PartyError, match=f"^party{role} .*repair party{role}"):
        mt.load("values")
    assert "Repaired 8 entries" in served.run("repair", f"party{role}")
    read_back(served)
    assert np.array_equal(shares(served.state(role), role, "ids"), before)
    assert "Repaired 0 entries" in served.run("repair", f"party{role}")


def test_a_damaged_party(served):
    (tensors,), (model,) = ((served.state(1) / name).iterdir() for name in ("tensors/alice/values", "models/alice/net"))
    content = bytearray(tensors.read_bytes())
    content[-100] ^= 1
    tensors.write_bytes(content)
    model.write_bytes(b"")
    assert "its shares of alice/values, the model alice/net are damaged" in served.status(expect=1)
    assert "Repaired 2 entries" in served.run("repair", "party1")
    read_back(served)


def test_a_restored_backup_brings_nothing_back(served):
    assert "whole backup of party2" in served.run("backup", "party2", "early2", "--verify")
    served.stop(2)
    shutil.rmtree(served.state(2))
    shutil.copytree(served.folder / "early2", served.state(2))
    served.start(2)
    assert "missed the deletion of alice/gone" in served.status(expect=1)
    served.run("repair", "party0")
    served.run("repair", "party2")
    read_back(served)
    assert all(path.stat().st_size < 300 for path in served.state(2).glob("tensors/bob/copy/*"))


def test_a_backup_is_verified(served):
    assert "not empty" in served.run("backup", "party0", "early0", expect=1)
    assert "is a backup of party0" in served.run("backup", "party1", "early0", "--verify", expect=1)
    (ids,), (values,) = ((served.folder / "early0/tensors/alice" / name).iterdir() for name in ("ids", "values"))
    assert ids.stat().st_mode & 0o077 == 0
    values.unlink()
    ids.write_bytes(ids.read_bytes()[:-40] + bytes(40))
    output = served.run("backup", "party0", "early0", "--verify", expect=1)
    assert f"{ids.name} is damaged" in output and f"{values.name} is missing" in output


def test_refresh_changes_every_mask_and_keeps_approvals(served):
    before = [shares(served.state(role), role) for role in range(3)]
    assert "Refreshed 4 entries" in served.run("refresh")
    for role in range(3):
        for old, new in zip(before[role], shares(served.state(role), role), strict=True):
            assert all(a.nbytes < 8 or a.tobytes() != b.tobytes() for a, b in zip(old, new, strict=True))
    # P1's old (m, a) with P2's new b, and then with its old one.
    (m, a), old_b, new_b = (
        next(part for part in parts if part[0].size == 150_000)
        for parts in (before[1], before[2], shares(served.state(2), 2))
    )
    assert np.array_equal(m - a - old_b[1], VALUES["large"]) and not (m - a - new_b[1] == VALUES["large"]).any()
    read_back(served)


def test_loads_and_backups_during_overwrites_and_refreshes(served):
    stop = threading.Event()

    def overwrite():
        with mt.connect(served.alice):
            while not stop.is_set():
                mt.store("busy", np.full(1000, time.time_ns()), users=["bob"])
                mt.publish_model("busy", mt.load_onnx(two_layers()[0]), ["alice"], {"n": [1]})

    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        wait_until(lambda: list(served.state(2).glob("models/alice/busy/*.shares")))
        with mt.connect(served.alice):
            for turn in range(40):
                assert len(set(mt.load("busy").reveal())) == 1
                assert mt.run_model("busy", {"x": normal(1, 4)})["y"].shape == (1, 2)
                if turn % 10 == 0:
                    served.run("refresh", "party1")
                    served.run("backup", "party1", f"busy{turn}")
                    served.status()
    finally:
        stop.set()
        writer.join()


@pytest.mark.parametrize(("command", "victim"), [("repair", 1), ("repair", 0), ("refresh", 2)])
def test_a_kill_in_the_middle_loses_nothing(served, command, victim):
    with mt.connect(served.alice):
        for index in range(30):
            mt.store(f"many{index}", np.full(20_000, index))
    if command == "repair":
        shutil.rmtree(served.state(1))

    def done():
        log = served.state(1) / "audit.log"
        return log.read_text().count(f'"event": "{command}"') if log.exists() else 0

    before = done()
    with subprocess.Popen([*COMMAND, command, "party1"], cwd=served.folder, stderr=subprocess.PIPE) as process:
        while done() < before + 5:
            assert process.poll() is None
            time.sleep(0.002)
        served.stop(victim, how=signal.SIGKILL)
        assert f"party{victim}" in process.communicate()[1].decode() and process.returncode == 1
    served.start(victim)
    if command == "repair":
        served.run("repair", "party1")
    with mt.connect(served.alice):
        assert [int(mt.load(f"many{index}").reveal().mean()) for index in range(30)] == list(range(30))
    read_back(served)
    wait_until(lambda: not list(served.folder.glob("party?-state/*/*/*/*.p*")))


def test_what_two_parties_lost_is_reported_and_can_be_deleted(served):
    with mt.connect(served.alice):
        mt.store("doomed", [1])
        for role in (0, 1):
            shutil.rmtree(served.state(role) / "tensors/alice/doomed")
        assert "cannot be rebuilt" in served.run("repair", "party0", expect=1)
        assert "it and another party lack alice/doomed" in served.status(expect=1)
        mt.delete("doomed")
    served.status()


def test_two_backups_from_before_a_refresh_and_a_deletion(served):
    with mt.connect(served.alice):
        mt.publish_model("old", mt.load_onnx(two_layers()[0]), ["bob"])
        for role in (0, 1):
            served.run("backup", f"party{role}", f"late{role}")
        mt.store("later", [1])
    served.run("model", "delete", "old", "-c", served.alice)
    served.run("refresh")
    served.stop(0, 1)
    for role in (0, 1):
        shutil.rmtree(served.state(role))
        shutil.copytree(served.folder / f"late{role}", served.state(role))
    served.start(0, 1)
    with mt.connect(served.bob), pytest.raises(mt.AccessError, match="does not exist"):
        mt.run_model("alice/old", {"x": normal(1, 4)})
    served.run("data", "delete", "later", "-c", served.alice)
    served.run("repair", "party2")
    read_back(served)


def test_a_departed_clients_data_is_removed(served):
    with mt.connect(served.folder / "carol.toml"):
        mt.store("own", np.ones(1000), users=["bob"])
    with mt.connect(served.bob):
        mt.store("from-carol", mt.load("carol/own"))
    assert "must revoke it first" in served.run("client", "purge", "carol", "--yes", expect=1)
    served.run("client", "revoke", "carol")
    assert "carol/own\n  bob/from-carol" in served.run("client", "purge", "carol", "--yes")
    files = [path for name in ("carol/own", "bob/from-carol") for path in served.folder.glob(f"party?-*/*/{name}/*")]
    assert len(files) == 6 and max(path.stat().st_size for path in files) < 300


def read_back_0_2(served, wrapped=True):
    with mt.connect(served.alice):
        assert mt.load("pay").reveal().tolist() == [30, 50, 41.5]
        if wrapped:
            with pytest.raises(mt.RangeError):
                mt.load("wrapped").reveal()
    with mt.connect(served.bob):
        assert mt.run_job(served.folder / "top.job") == {"top": 52}
        assert_right(mt.run_model("alice/net", {"x": normal(1, 4)})["y"], two_layers()[1](normal(1, 4)), steps=3)
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job(served.folder / "never_seen.job")
        with pytest.raises(mt.AccessError, match="could give secrets away"):
            mt.run_model("alice/cache", {})


@pytest.mark.parametrize("lost", [None, 0, 1])
def test_data_of_0_2_is_rewritten_so_that_it_can_be_repaired(tmp_path, lost):
    stored = Path(__file__).parent / "stored_by_0_2"
    with Served(tmp_path) as served:
        for path in stored.glob("*.job"):
            shutil.copy(path, tmp_path)
        for role in {0, 1, 2} - {lost}:
            shutil.copytree(stored / f"state{role}", served.state(role))
        served.start(0, 1, 2)
        if lost is None:
            wait_until(lambda: (served.state(2) / "audit.log").read_text().count('"refresh"') == 9)
            shutil.rmtree(served.state(lost := 2))
        if lost == 1:
            flags = re.findall(r"--assume-in-range \S+", served.run("repair", "party1", expect=1))
            flags.remove("--assume-in-range alice/wrapped")
            assert "1 failed" in served.run("repair", "party1", *" ".join(flags).split(), expect=1)
            with mt.connect(served.alice):
                mt.delete("wrapped")
        served.run("repair", f"party{lost}")
        read_back_0_2(served, wrapped=lost != 1)
        served.status()
