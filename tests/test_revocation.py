"""Revoking and renewing clients, on parties that keep running."""

import os
import shutil
import time

import grpc
import pytest

import mpctensor as mt
from mpctensor.transport import wire_pb2
from mpctensor.transport.setup import create_client
from mpctensor.transport.streams import delimited
from tests import raw
from tests.models import normal, two_layers
from tests.served import command, wait_until

NAMES = "bob", "linked", "hardlinked", "replaced", "revoked", "removed", "thief", "during"


@pytest.fixture(scope="module")
def folder():
    with mt.local(clients=NAMES) as cluster:
        yield cluster.parties.folder


def new_identity(folder, name):
    """A client folder with a new key, whose own copy of the cluster file lists it."""
    own = folder / f"new-{name}"
    own.mkdir()
    for path in [*folder.glob("*.crt"), folder / "cluster.toml"]:
        shutil.copy(path, own)
    create_client(own, name)
    return own


def grant(folder, name):
    """Stored data, a model and an approved job, all for Bob."""
    with mt.connect(folder / f"{name}.toml"):
        mt.store("pay", [3.0], users=["bob"])
        mt.publish_model("net", mt.load_onnx(two_layers()[0]), ["bob"])
        with mt.joint_job(folder / f"{name}.job") as job:
            job.reveal("pay", mt.load("pay"), to="bob")
        mt.approve_job(folder / f"{name}.job")
    with mt.connect(folder / "bob.toml"):
        assert mt.run_job(folder / f"{name}.job")["pay"] == 3


@pytest.mark.parametrize(("name", "link"), [("linked", os.symlink), ("hardlinked", os.link)])
def test_revoking_through_a_link(folder, name, link):
    link(folder / "cluster.toml", folder / f"{name}-cluster.toml")
    with mt.connect(folder / f"{name}.toml"):
        assert "Revoked" in command("client", "revoke", name, "--cluster", folder / f"{name}-cluster.toml")
        with pytest.raises(mt.AccessError, match="revoked"):
            mt.RttTensor(1).reveal()


def test_a_replaced_certificate_stops_at_once(folder):
    grant(folder, "replaced")
    own = new_identity(folder, "replaced")
    with mt.connect(folder / "replaced.toml"):
        shutil.copy(own / "replaced.crt", folder)
        with pytest.raises(mt.AccessError, match="replaced"):
            mt.load("pay")
    with mt.connect(own / "replaced.toml"):
        assert mt.load("pay").reveal() == 3
    with mt.connect(folder / "bob.toml"):
        assert mt.run_job(folder / "replaced.job")["pay"] == 3


def test_a_revoked_client_grants_nothing_and_its_name_is_not_reused(folder):
    grant(folder, "revoked")
    own = new_identity(folder, "revoked")
    with mt.connect(folder / "bob.toml"):
        held = mt.load("revoked/pay")
        command("client", "revoke", "revoked", cwd=folder)
        for use in (
            lambda: mt.run_job(folder / "revoked.job"),
            lambda: mt.run_model("revoked/net", {"x": normal(1, 4)}),
            lambda: mt.evaluate(held + 1),
        ):
            with pytest.raises(mt.AccessError, match="revoked has been revoked"):
                use()
        assert "another name" in command("client", "add", own / "revoked.crt", cwd=folder, expect=1)
        command("client", "renew", own / "revoked.crt", cwd=folder)
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job(folder / "revoked.job")
        with mt.connect(own / "revoked.toml"):
            assert mt.load("pay").reveal() == 3
            assert "You have not approved it" in mt.review_job(folder / "revoked.job")
            mt.approve_job(folder / "revoked.job")
        assert mt.run_job(folder / "revoked.job")["pay"] == 3
    shutil.rmtree(own)
    shutil.copy((own := new_identity(folder, "revoked")) / "revoked.crt", folder)
    with mt.connect(own / "revoked.toml"):
        assert mt.load("pay").reveal() == 3


def test_requests_that_were_held_back_die_with_the_key(folder):
    stalled = delimited(raw.compute([raw.leaf("input", (1,))], reveal=[0]))
    approve = delimited(wire_pb2.Request(approve=wire_pb2.Approve(digest="a" * 60)))
    with (
        mt.connect(folder / "thief.toml") as thief,
        raw.RawLine([thief] * 3) as first,
        raw.RawLine([thief] * 3) as second,
    ):
        for line, request in ((first, stalled), (second, approve)):
            for role in range(3):
                line.send(role, request)
            time.sleep(0.2)
        command("client", "revoke", "thief", cwd=folder)
        command("client", "renew", new_identity(folder, "thief") / "thief.crt", cwd=folder)
        first.send(0, bytes(32))
        first.send(1, bytes(8))
        for line in (first, second):
            with pytest.raises(grpc.RpcError):
                line.readers[1].read_message(wire_pb2.Result)
    assert not list(folder.glob("state?/approvals/thief/*"))


def test_a_line_removed_by_hand_is_a_revocation(folder):
    grant(folder, "removed")
    own, text = new_identity(folder, "removed"), (folder / "cluster.toml").read_text()
    (folder / "cluster.toml").write_text(text.replace('"removed" = "removed.crt"\n', ""))
    logs = list(folder.glob("state?/audit.log"))
    wait_until(lambda: all('"revoke", "client": "removed"' in log.read_text() for log in logs))
    command("client", "add", own / "removed.crt", cwd=folder)
    with pytest.raises(mt.AccessError, match="a new client needs a new name"):
        mt.connect(own / "removed.toml")
    assert "it refuses the client removed" in command("status", "-c", folder / "bob.toml", expect=1)
    command("client", "renew", own / "removed.crt", cwd=folder)
    with mt.connect(own / "removed.toml"):
        assert mt.load("pay").reveal() == 3


def test_revoking_while_the_rest_of_the_file_is_wrong(folder):
    with mt.connect(folder / "during.toml"):
        (folder / "bob.crt").rename(folder / "moved")
        try:
            assert "bob.crt does not exist" in command("client", "revoke", "during", cwd=folder)
            with pytest.raises(mt.AccessError, match="revoked"):
                mt.RttTensor(1).reveal()
        finally:
            (folder / "moved").rename(folder / "bob.crt")
