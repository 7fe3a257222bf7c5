"""Stored tensors, the reveal policy, joint jobs, served models and tables, between two clients."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.graph.kinds import FLOAT32
from mpctensor.graph.primitives import Type
from mpctensor.owners import catalog
from mpctensor.transport import wire_pb2
from tests.checks import assert_right
from tests.models import normal, two_layers

SALARIES = np.array([3.0, 1, 2])


@pytest.fixture
def as_(cluster):
    with cluster.connect("alice"):
        mt.store("salaries", SALARIES, users=["bob"])
    with cluster.connect("bob"):
        mt.store("bonus", SALARIES * 10, users=["alice"])
    return cluster.connect


def test_stored_values_outlive_the_connection(as_):
    values = {"f": np.float32([[1.5]]), "i": np.array([-(2**63), 7]), "b": np.array(True), "none": np.zeros((0, 2))}
    with as_("alice"):
        x = mt.RttTensor(np.float32([0, 4]))
        mt.store(
            "all", {**values, "small": x * 1e-6, "log": np.log(x), "wrapped": x * 1e6 * 1e6, "known": mt.rtt_ones(2)}
        )
    with as_("alice"):
        loaded = mt.load("alice/all")
        mt.delete("all")
        for name, expected in values.items():
            assert_right(loaded[name].reveal(), expected)
        assert_right((loaded["small"] * 1e6 + loaded["known"]).reveal(), [1.0, 5])
        assert np.isnan(loaded["log"].reveal()).tolist() == [True, False]
        with pytest.raises(mt.RangeError):
            loaded["wrapped"].reveal()
        with pytest.raises(mt.AccessError, match="does not exist"):
            mt.load("all")


def test_the_same_script_runs_in_plaintext():
    with mt.plaintext():
        mt.store("x", SALARIES, users=["bob"])
        assert mt.load("alice/x").reveal().tolist() == SALARIES.tolist()


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: x,
        lambda x: x * 0 + 1,
        lambda x: mt.RttTensor([1.0, 2, 3, 4])[x.astype(int)],
        lambda x: mt.RttTensor([1.0]) + (x * 1e18 * 1e18)[:0].sum(),
        lambda x: np.isnan(np.log(x - 2)),
        lambda x: mt.rtt_sort_by(x, np.arange(3))[1],
        lambda x: mt.evaluate(y := x + 1) or y,
        lambda x: mt.store("copy", x) or mt.load("copy"),
    ],
)
def test_another_owners_data_is_not_revealed(as_, leak):
    with as_("bob"):
        with pytest.raises(mt.AccessError, match="data of alice"):
            leak(mt.load("alice/salaries")).reveal()
        assert mt.load("bonus").reveal().tolist() == [30, 10, 20]


def test_only_named_users_may_load(as_):
    with as_("client"), pytest.raises(mt.AccessError, match="not named client"):
        mt.load("alice/salaries")
    with as_("bob"):
        with pytest.raises(mt.AccessError, match="not named client"):
            mt.store("passed-on", mt.load("alice/salaries") + 1, users=["client"])
        with pytest.raises(mt.AccessError, match="cannot write"):
            mt.delete("alice/salaries")


@pytest.mark.parametrize("name", ["../x", "a/../x", "", ".", "x\n", "X", "a" * 64])
def test_bad_names_are_refused_by_client_and_party(as_, name):
    with as_("bob") as session:
        with pytest.raises(ValueError, match="not a valid"):
            mt.store(name, [1])
        with pytest.raises(mt.PartyError, match="not a valid"):
            session.store(wire_pb2.Request(store=wire_pb2.Store(name=name)), [])


def write_job(path, factor=1, to="bob"):
    with mt.joint_job(path) as job:
        total = mt.load("alice/salaries") + mt.load("bob/bonus") * factor
        job.reveal("mean", total.mean(), to=to)
        job.reveal("top", total.max(), to="alice")
        job.store("bob/total", total, users=["alice"])


def test_a_joint_job_needs_every_other_owner(as_, tmp_path):
    path = tmp_path / "job"
    with as_("bob"):
        write_job(path)
        with pytest.raises(mt.AccessError, match="alice has not approved"):
            mt.run_job(path)
    with as_("alice"):
        review = mt.review_job(path)
        assert "bob will learn 'mean': float64 of shape (), computed from alice/salaries, bob/bonus" in review
        mt.approve_job(path)
        with pytest.raises(mt.AccessError, match="bob has not approved"):
            mt.run_job(path)
    with as_("bob"):
        mt.approve_job(path)
        assert mt.run_job(path) == {"mean": pytest.approx(22)}
        with mt.joint_job(tmp_path / "next") as job:
            job.reveal("sum", mt.load("total").sum(), to="bob")
    with as_("alice"):
        assert mt.run_job(path) == {"top": 33}
        assert "which you approved" in mt.review_job(tmp_path / "next")
        mt.approve_job(path, withdraw=True)
    with as_("bob"), pytest.raises(mt.AccessError, match="alice has not approved"):
        mt.run_job(path)


def test_any_change_needs_a_new_approval(as_, tmp_path):
    path = tmp_path / "job"
    with as_("alice"):
        write_job(path)
        mt.approve_job(path)
    with as_("bob"):
        for change in ({"factor": 0}, {"to": ["bob", "client"]}):
            write_job(tmp_path / "changed", **change)
            with pytest.raises(mt.AccessError, match="has not approved"):
                mt.run_job(tmp_path / "changed")
        mt.store("bonus", np.zeros(3), users=["alice"])
        with pytest.raises(mt.AccessError, match="replaced"):
            mt.run_job(path)
        write_job(path)
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job(path)


def test_a_review_warns_of_a_laundered_input(as_, tmp_path):
    with as_("bob"):
        mt.store("harmless", mt.load("alice/salaries"), users=["alice"])
        with mt.joint_job(tmp_path / "job") as job:
            job.reveal("x", mt.load("harmless"), to="bob")
        with pytest.raises(ValueError, match=r"mt\.load"), mt.joint_job(tmp_path / "other") as job:
            job.reveal("x", mt.load("harmless") * np.ones(3), to="bob")
    with as_("alice"):
        assert "NOT APPROVED" in mt.review_job(tmp_path / "job")


def test_a_served_model_gives_only_its_outputs(as_):
    (model, reference), x = two_layers(), normal(19, 4)
    with as_("alice"):
        mt.publish_model("net", mt.load_onnx(model), users=["bob"])
    with as_("client"), pytest.raises(mt.AccessError):
        mt.run_model("alice/net", {"x": x})
    with as_("bob") as session:
        assert_right(mt.run_model("alice/net", {"x": x})["y"], reference(x), steps=3)
        with pytest.raises(ValueError, match="the model takes"):
            mt.run_model("alice/net", {"x": x[:, :3]})
        with pytest.raises(mt.AccessError):
            mt.load("alice/net")
        entry = catalog.find(session, wire_pb2.Key(section=wire_pb2.MODELS, owner="alice", name="net"))
        run = wire_pb2.RunModel(model=wire_pb2.Name(owner="alice", name="net"), version=entry.version)
        # An input beyond the range could read a weight's low bits through wrap-around.
        with pytest.raises(mt.RangeError):
            session.submit(
                wire_pb2.Request(run_model=run),
                (),
                [(np.float32([[2.0**45, 0, 0, 0]]), FLOAT32)],
                [Type((1, 2), FLOAT32)],
            )


def test_tables_combine(secure):
    left = mt.tables.Table([[7, 1], [3, 2], [9, 3], [7, 4], [5, 5.0]], ["ID", "age"])
    right = mt.tables.Table([[0.5, 3], [0.25, 7], [8, 8], [1, 5], [2, 5]], ["score", "id"])
    joined, matched = mt.tables.join(left, right, on="id")
    assert joined.columns == ["ID", "age", "score"]
    assert matched.reveal().tolist() == [True, True, False, True, True]
    np.testing.assert_array_equal(joined["score"].reveal(), [0.25, 0.5, 0, 0.25, np.nan])
    stacked = mt.tables.by_rows(left, mt.tables.Table([[6.0, 1]], ["Age", "id"]))
    assert stacked["age"].reveal().tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match="twice"):
        mt.tables.by_columns(left, right)


def test_training_resumes_from_a_checkpoint(as_):
    def train(w, adam, steps):
        for _ in range(steps):
            w = adam.step(w, mt.grad(lambda w: ((w["a"] - mt.load("salaries")) ** 2).sum())(w))
        return w

    with as_("alice"):
        w = train({"a": np.zeros(3)}, adam := mt.optim.Adam(0.5), 3)
        adam.save("checkpoint", w)
        expected = train(w, adam, 3)["a"].reveal()
    with as_("alice"):
        adam = mt.optim.Adam(0.5)
        assert_right(train(adam.restore("checkpoint", {"a": np.zeros(3)}), adam, 3)["a"].reveal(), expected)


def test_bad_shares_are_never_combined(as_, cluster):
    def file(role):
        (path,) = (cluster.parties.folder / f"state{role}/tensors/alice/salaries").iterdir()
        return path

    with as_("alice"):
        old_path, old = file(1), file(1).read_bytes()
        mt.store("salaries", SALARIES + 1)
        good = file(1).read_bytes()
        assert stat.S_IMODE(file(1).stat().st_mode) == 0o600
        flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in (0, 20, 40, len(good) - 40)]
        for content in (*flipped, good[:-1], b"", old, file(2).read_bytes()):
            file(1).write_bytes(content)
            with pytest.raises(mt.PartyError, match=r"party1 .*damaged"):
                mt.load("salaries")
        file(1).unlink()
        old_path.write_bytes(old)
        with pytest.raises(mt.PartyError, match="party1 does not hold the same write"):
            mt.load("salaries")
        mt.store("salaries", SALARIES)
        assert mt.load("salaries").reveal().tolist() == SALARIES.tolist()


def test_reveals_and_refusals_are_audited(as_, cluster):
    with as_("bob"):
        mt.load("bonus").reveal()
        with pytest.raises(mt.AccessError):
            mt.load("alice/salaries").reveal()
    logs = [(cluster.parties.folder / f"state{role}/audit.log").read_text().splitlines() for role in range(3)]
    events = [[(entry["event"], entry["client"]) for entry in map(json.loads, lines[-3:])] for lines in logs]
    assert all(("reveal", "bob") in last for last in events)
    assert [("reveal", "bob"), ("load", "bob"), ("refusal", "bob")] in events


def test_eight_clients_at_once(cluster):
    def work(seed):
        x = np.random.default_rng(seed).normal(size=(40, 40))
        with cluster.connect(["alice", "bob"][seed % 2]):
            for _ in range(5):
                mt.store(f"own{seed}", x)
                assert_right(mt.rtt_relu(mt.load(f"own{seed}") @ x).reveal(), np.maximum(x @ x, 0))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
