"""What earlier releases stored still opens, unless it was crafted.

`stored_by_0_1` and `stored_by_0_2` hold three state folders and the job files that those releases wrote. In the second,
alice/pay is 30, 50 and 41.5 with Bob as its user, and Alice has run the crafted jobs `publishes` and `approves`.
"""

import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.transport import wire_pb2
from mpctensor.transport.versions import version_at
from party import policy
from tests.checks import assert_right
from tests.models import normal, two_layers

STORED = Path(__file__).parent / "stored_by_0_1"
SECOND = STORED.with_name("stored_by_0_2")


def cluster_with(folder):
    with mt.local(clients=["alice", "bob", "carol"]) as cluster:
        shutil.copytree(folder, cluster.parties.folder, dirs_exist_ok=True)
        yield cluster.connect


@pytest.fixture(scope="module")
def as_():
    yield from cluster_with(STORED)


@pytest.fixture(scope="module")
def second():
    yield from cluster_with(SECOND)


def test_tensors(as_):
    with as_("alice"):
        values = mt.load("values")
        assert values["float32"].reveal().tolist() == [1.5, -1e6]
        assert values["float64"].reveal().tolist() == [2.0**-30, -1e18]
        assert values["int64"].reveal().tolist() == [-(2**63), 7]
        assert values["bool"].reveal().tolist() == [True, False]
        assert_right((values["small"] * 1e6).reveal(), [0.0, 4])
        assert np.isnan(values["log"].reveal()).tolist() == [True, False]
        with pytest.raises(mt.RangeError):
            values["wrapped"].reveal()


def test_a_checkpoint(as_):
    with as_("alice"):
        adam = mt.optim.Adam(0.5)
        (w,) = adam.step(adam.restore("checkpoint", [np.zeros(2)]), [mt.RttTensor([1.0, -2])])
        assert_right(w.reveal(), [-1.0, 1])


def test_a_published_model_and_an_approved_job(as_):
    with as_("bob"):
        assert_right(mt.run_model("alice/net", {"x": np.float32([[1, -2, 0.5, 3]])})["y"], [[1.652876, 0.556008]])
        assert_right(mt.run_job(STORED / "spread.job")["spread"], np.std([30**2 // 7, 50**2 // 7]))


def test_honest_data_jobs_approvals_and_models_of_0_2(second):
    with second("alice"):
        assert "which you approved" in mt.review_job(SECOND / "top.job")
        with pytest.raises(mt.RangeError):
            mt.load("wrapped").reveal()
        with pytest.raises(mt.AccessError, match="does not exist"):
            mt.load("gone")
        assert mt.load("bob/kept").shape == (3,)
    with second("bob"):
        assert mt.tables.load("staff")["id"].reveal().tolist() == [7, 8, 9]
        assert mt.run_job(SECOND / "top.job") == {"top": 52}
        for _ in range(2):
            assert_right(mt.run_job(SECOND / "total.job")["mean"], 42.5)
        assert_right(mt.run_model("alice/net", {"x": normal(1, 4)})["y"], two_layers()[1](normal(1, 4)), steps=3)
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job(SECOND / "withdrawn.job")
        with pytest.raises(mt.AccessError, match="not named carol"):
            mt.store("passed-on", mt.load("kept"), users=["carol"])


@pytest.mark.parametrize("name", ["publishes", "approves", "deletes", "smuggles"])
@pytest.mark.parametrize("action", [mt.review_job, mt.approve_job, mt.run_job])
def test_crafted_job_files_of_0_2(second, name, action):
    with second("alice"), pytest.raises(ValueError, match=r"not written by mt\.joint_job"):
        action(SECOND / f"{name}.job")


@pytest.mark.parametrize(
    ("client", "name", "message"),
    [
        ("alice", "names_a_user", "would let carol"),
        ("alice", "overwrites", "would replace alice/pay"),
        ("bob", "hidden_copy", "must review and approve it again"),
        ("bob", "never_seen", "alice has not approved"),
    ],
)
def test_approvals_that_0_2_forged_or_got_with_a_misleading_review(second, client, name, message):
    with second(client), pytest.raises(mt.AccessError, match=message):
        mt.run_job(SECOND / f"{name}.job")


@pytest.mark.parametrize(
    ("client", "name"),
    [("bob", "alice/spy"), ("bob", "alice/smuggler"), ("bob", "alice/cache"), ("alice", "bob/cache")],
)
def test_crafted_models_of_0_2(second, client, name):
    with second(client), pytest.raises(mt.AccessError, match="could give secrets away"):
        mt.run_model(name, {"x": np.zeros((1, 3))})


@pytest.mark.parametrize(("owners", "was_hidden"), [(["alice"], True), (["alice", "bob"], False)])
def test_an_old_approval_of_a_copy_that_a_job_put_under_its_owners_name(owners, was_hidden):
    """The review of 0.2 warned of such an entry only if it held another's data too."""
    approval = wire_pb2.Entry(version=version_at(1, "a"))
    facts = SimpleNamespace(
        current=lambda key: approval if key.name == "shows" else None, is_client=bool, revoked_at=lambda name: 0
    )
    copy = wire_pb2.Entry(key=wire_pb2.Key(owner="alice", name="copy"), origin="copies", tensors=[{"owners": owners}])
    with pytest.raises(mt.AccessError, match="approve it again") if was_hidden else nullcontext():
        policy.check_results(facts, "bob", "shows", policy.Lineage(frozenset(owners)), [copy])
