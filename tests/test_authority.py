"""Nobody gets what they were not given: tensors behind handles, others' programs, derived data, and reruns."""

import hmac
import re
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import grpc
import numpy as np
import pytest

import mpctensor as mt
from mpctensor.graph.kinds import INT
from mpctensor.graph.plan import Instruction
from mpctensor.graph.primitives import Type
from mpctensor.owners import catalog, job_files
from mpctensor.protocol import evidence
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import delimited, serialise
from tests import raw
from tests.checks import assert_right
from tests.served import command
from tests.threads import at_each_party

PAY = np.array([30.0, 50.0, 41.5, 77.25])


@pytest.fixture
def as_(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with cluster.connect("alice"):
        mt.store("pay", PAY, users=["bob"])
    yield cluster.connect
    for name in ("alice", "bob", "carol"):
        with cluster.connect(name) as session:
            for entry, _ in catalog.listing(session, wire_pb2.TENSORS):
                if entry.key.owner == name and catalog.exists(session, entry.key):
                    mt.delete(entry.key.name)


def write_job(path, build):
    with mt.joint_job(path) as job:
        build(job, mt.load("alice/pay"))


@pytest.mark.parametrize("odd", range(3))
def test_a_handle_must_be_the_same_tensor_at_every_party(as_, odd):
    shape = (2, 1)
    with as_("alice"):
        mt.store("ints", np.array([[7], [9]]), users=["bob"])
    with as_("bob") as clean, as_("bob") as tainted:
        mt.store("zeros", np.zeros(shape, int))
        assert raw.send([clean] * 3, [raw.load("bob/zeros", 101)] * 3)
        assert raw.send([tainted] * 3, [raw.load("alice/ints", 101)] * 3)
        steps = [raw.leaf("held", shape), Instruction("shuffle", (), shape), Instruction("permute", (0, 1), (0,))]
        request = raw.compute(steps, [101], {2: 102})
        assert raw.send([tainted] * 3, [request] * 3)
        assert not raw.send([tainted if role == odd else clean for role in range(3)], [request] * 3)


def test_an_abandoned_job_leaves_no_usable_mixture(as_):
    with as_("alice"):
        mt.store("ints", np.array([7, 9]), users=["bob"])
    with as_("bob") as bob:
        mt.store("zeros", np.zeros(2, int))
        for path, handle in (("bob/zeros", 101), ("alice/ints", 102)):
            assert raw.send([bob] * 3, [raw.load(path, handle)] * 3)
        copy, overwrite = (
            raw.compute([raw.leaf("held", (2,)), *more], [held], {0: keep})
            for held, keep, more in ((101, 103, []), (102, 101, [raw.leaf("input", (2,))]))
        )
        assert raw.send([bob] * 3, [copy] * 3)
        with raw.RawLine([bob] * 3) as line:
            for role in range(3):
                line.send(role, delimited(overwrite), bytes(32 * (role == 0)))
            line.readers[0].read_message(wire_pb2.Result)
        assert not raw.send([bob] * 3, [copy] * 3)


def test_two_calls_cannot_share_a_line(as_):
    with as_("bob") as bob, raw.RawLine([bob] * 3, b"line") as first:
        for role in range(3):
            first.send(role, delimited(raw.compute([])))
        for reader in first.readers:
            reader.read_message(wire_pb2.Result)
        with raw.RawLine([bob] * 3, b"line") as second, pytest.raises(grpc.RpcError, match="another call"):
            second.readers[1].read_message(wire_pb2.Result)


def test_a_model_cannot_carry_a_write_or_a_second_request(as_):
    steps = [raw.leaf("input", (1,)), raw.leaf("stored", (1,)), Instruction("add", (0, 1), ())]
    honest = wire_pb2.Variant(program=serialise(steps), inputs=["x"], weights=[0])
    honest.results.add(name="y", positions=[2])
    smuggled = wire_pb2.Variant(publics=delimited(wire_pb2.Request(delete=wire_pb2.Delete(name="pay"))))
    write = wire_pb2.Job(writes=[wire_pb2.Write(positions=[0])])

    def publish(extra):
        variant = wire_pb2.Variant.FromString(honest.SerializeToString() + extra)
        request = wire_pb2.Request(publish=wire_pb2.Publish(name="spy", users=["alice"], variants=[variant]))
        catalog.connection().store(request, [mt.RttTensor([5]).node])

    with as_("bob"):
        for extra, message in ((write, "a field that its kind cannot have"), (smuggled, "constants or weights")):
            with pytest.raises(mt.PartyError, match=message):
                publish(extra.SerializeToString())
        publish(b"")
    with as_("alice"):
        assert mt.run_model("bob/spy", {"x": [2]})["y"] == 7


def test_a_model_cannot_be_made_of_anothers_data(as_):
    with as_("bob") as bob, pytest.raises(mt.AccessError, match="publisher's own"):
        bob.store(wire_pb2.Request(publish=wire_pb2.Publish(name="copy")), [mt.load("alice/pay").node])


def test_running_a_job_names_no_user_and_replaces_nothing(as_):
    with as_("bob"):
        write_job("user.job", lambda job, pay: job.store("alice/tmp", pay + 0, users=["carol"]))
        write_job("replace.job", lambda job, pay: job.store("alice/notes", pay * 0))
    with as_("alice"):
        mt.store("notes", [1.0])
        assert "IT MAKES carol A NEW USER OF YOUR DATA" in mt.review_job("user.job")
        assert "IT REPLACES YOUR STORED alice/notes" in mt.review_job("replace.job")
        for path, message in (("user.job", "would let carol compute"), ("replace.job", "would replace alice/notes")):
            with pytest.raises(mt.AccessError, match=message):
                mt.run_job(path)
        assert mt.load("notes").reveal() == 1
        for path in ("user.job", "replace.job"):
            mt.approve_job(path)
            mt.run_job(path)
        assert not mt.load("notes").reveal().any()
        mt.store("notes", [2.0])
        with pytest.raises(mt.AccessError, match="would replace"):
            mt.run_job("replace.job")
    with as_("carol"):
        assert mt.load("alice/tmp").shape == (4,)


def test_an_authors_own_job_needs_no_approval_from_them(as_):
    with as_("alice"):
        for factor in (2, 3):
            write_job("own.job", lambda job, pay, factor=factor: job.store("scaled", pay * factor, users=["carol"]))
            mt.run_job("own.job")
            assert_right(mt.load("scaled").reveal(), PAY * factor)
        file = job_files.read("own.job")
        file.job.writes[0].target.entry.name = "pay"
        forged = wire_pb2.JobFile(job=file.job, publics=file.publics, author=file.author)
        with open("own.job", "wb") as out:
            out.write(job_files.MAGIC + forged.SerializeToString())
        with pytest.raises(mt.AccessError, match="would replace alice/pay"):
            mt.run_job("own.job")


def test_what_a_job_stored_unapproved_stays_under_its_sources(as_):
    with as_("bob"):
        write_job("copy.job", lambda job, pay: job.store("alice/summary", pay + 0, users=["bob"]))
    with as_("alice"):
        mt.run_job("copy.job")
        mt.run_job("copy.job")
    with as_("bob"), mt.joint_job("show.job") as job:
        job.reveal("summary", mt.load("alice/summary"), to="bob")
    with as_("alice"):
        assert "NOT APPROVED" in mt.review_job("show.job")
        mt.delete("pay")
        assert_right(mt.load("summary").reveal(), PAY)
    with as_("bob"), pytest.raises(mt.AccessError, match="alice/pay has been deleted"):
        mt.load("alice/summary")


def test_copying_makes_no_new_user(as_):
    with as_("carol"):
        mt.store("zero", np.zeros(4), users=["bob"])
    with as_("bob"):
        mt.store("mix", mt.load("alice/pay") + mt.load("carol/zero"))
        with pytest.raises(mt.AccessError, match="alice has not named carol"):
            mt.store("mix2", mt.load("mix"), users=["carol"])
        with mt.joint_job("mix.job") as job:
            job.store("bob/mix2", mt.load("mix"), users=["carol"])
        with pytest.raises(mt.AccessError, match="alice has not named carol"):
            mt.run_job("mix.job")
    with as_("alice"):
        mt.store("pay", PAY * 0, users=["bob", "carol"])
    with as_("bob"), pytest.raises(mt.AccessError, match="alice has not named carol"):
        mt.store("mix2", mt.load("mix"), users=["carol"])


def test_a_review_shows_a_copy_whoever_its_users_are(as_):
    with as_("bob"):
        mt.store("own", np.ones(4))
        mt.store("prices", mt.load("alice/pay") + 0)
        for name in ("own", "prices"):
            write_job(f"{name}.job", lambda job, pay, name=name: job.reveal("x", mt.load(name) + pay.mean(), to="bob"))
        write_job("copy.job", lambda job, pay: job.store("bob/model", pay + 0, users=["alice"]))
        mt.run_job("copy.job")
        mt.approve_job("copy.job")
        write_job("model.job", lambda job, _: job.reveal("model", mt.load("model"), to="bob"))
    with as_("alice"):
        assert "NOT APPROVED" not in mt.review_job("own.job")
        assert "bob/prices, of shape (4,), derived from the data of alice (alice/pay) BY" in mt.review_job("prices.job")
        assert "NOT APPROVED" in mt.review_job("model.job")
        with pytest.raises(mt.AccessError, match="not named alice"):
            mt.load("bob/prices")


def test_copies_go_with_their_source(as_, cluster):
    with as_("bob") as bob:
        held = mt.load("alice/pay")
        mt.store("own", np.ones(4))
        mt.store("copy", held + mt.load("own"))
        mt.store("copy2", mt.load("copy") * 2)
        with as_("alice"):
            mt.store("mine", mt.load("pay") + 1)
            mt.store("pay", PAY + 1, users=["bob"])
            with bob.use():
                assert mt.load("copy2").shape == (4,)
            output = command("data", "delete", "pay", "-c", cluster.parties.config("alice"))
            assert "Deleted alice/pay, and what derived from it: bob/copy, bob/copy2." in output
            mt.store("pay", PAY, users=["bob"])
            assert_right(mt.load("mine").reveal(), PAY + 1)
        for name in ("copy", "copy2"):
            with pytest.raises(mt.AccessError, match="was deleted with alice/pay"):
                mt.load(name)
            files = list(cluster.parties.folder.glob(f"state?/tensors/bob/{name}/*"))
            assert len(files) == 3 and max(file.stat().st_size for file in files) < 300
        with pytest.raises(mt.AccessError, match="alice/pay has been deleted"):
            mt.store("copy", held)
        assert mt.load("own").reveal().tolist() == [1] * 4


def test_a_former_user_loses_its_copies(as_):
    with as_("bob"):
        mt.store("copy", mt.load("alice/pay"))
    for users in ([], ["bob"]):
        with as_("alice"):
            mt.store("pay", PAY, users)
        with as_("bob"):
            if users:
                assert mt.load("copy").shape == (4,)
            else:
                with pytest.raises(mt.AccessError, match="alice no longer names bob"):
                    mt.load("copy")


def test_every_run_of_a_job_gives_the_same(as_, cluster):
    def build(job, pay):
        sample = mt.rtt_shuffle(np.tile(pay, 50) + mt.public(np.arange(200.0) * 100))
        job.reveal("sample", sample[0], to=["alice", "bob"])
        job.reveal("rounded", np.tile(pay, 50).astype(np.float32) ** 2 / 7, to="bob")
        job.store("alice/order", sample)

    def run(_):
        with as_("bob"):
            return tuple(value.tobytes() for value in mt.run_job("sample.job").values())

    with as_("bob"):
        write_job("sample.job", build)
        mt.approve_job("sample.job")
    with as_("alice"):
        mt.approve_job("sample.job")
    with ThreadPoolExecutor(6) as pool:
        (first,) = set(pool.map(run, range(12)))
    with as_("alice"):
        mt.approve_job("sample.job", withdraw=True)
        with pytest.raises(mt.AccessError, match="has not approved"):
            run(0)
        mt.approve_job("sample.job")
        assert run(0) == first
        assert mt.run_job("sample.job")["sample"].tobytes() == first[0] == mt.load("order")[0].reveal().tobytes()
        mt.store("pay", PAY, users=["bob"])
        assert not list(cluster.parties.folder.glob(f"state?/outcomes/*/{job_files.read('sample.job').digest}/*"))


def test_abandoned_first_runs_give_one_sample(as_):
    with as_("alice"):
        mt.store("ids", np.arange(10_000), users=["bob"])
    with as_("bob"), mt.joint_job("ids.job") as job:
        job.reveal("sample", mt.rtt_shuffle(mt.load("alice/ids"))[0], to="bob")
    with as_("alice"):
        mt.approve_job("ids.job")
    request, seen = wire_pb2.Request(run_job=wire_pb2.RunJob(job=job_files.read("ids.job").job)), set()
    with as_("bob") as bob:
        for delay in np.arange(0, 0.06, 0.004):
            with raw.RawLine([bob] * 3) as line:
                for role in range(3):
                    line.send(role, delimited(request))
                time.sleep(delay)
        for _ in range(3):
            seen.add(int(raw.send([bob] * 3, [request] * 3, types=[Type((), INT)])[1][0]))
    assert len(seen) == 1


def test_a_failed_check_stays_failed_in_a_rerun(as_):
    with as_("bob"):
        write_job("large.job", lambda job, pay: job.reveal("x", (pay * 1e17) * (pay * 1e17), to="bob"))
    with as_("alice"):
        mt.approve_job("large.job")
    with as_("bob"):
        for _ in range(2):
            with pytest.raises(mt.RangeError):
                mt.run_job("large.job")


def test_evidence_is_blinded_wherever_the_data_is_anothers(as_):
    """One more round than for the owner, who could read her data anyway."""
    rounds = {}
    for name in ("alice", "bob"):
        with as_(name):
            write_job("sum.job", lambda job, pay, name=name: job.reveal("x", pay.sum(), to=name))
            with as_("alice"):
                mt.approve_job("sum.job")
            with mt.profile() as profile:
                assert_right(mt.run_job("sum.job")["x"], PAY.sum())
        rounds[name] = profile.rounds
    assert rounds["bob"] == rounds["alice"] + 1


@pytest.mark.parametrize("curious", [1, 2])
def test_guessing_the_others_evidence_opens_nothing(curious):
    """A curious party knows all its own draws and messages, and even guesses the other's digest right."""
    digests = {role: [b"same".ljust(32), hmac.digest(b"", bytes([role]), "sha256")] for role in range(3)}

    def blind(keys_of_other):
        def run(p, wires, keys):
            for peer in range(3):
                known = curious in (p.role, peer) or peer == p.role
                p.streams[peer] = type(p.common)(bytes([p.role + peer] * 16) if known else keys_of_other)
            results = []
            p.scheduler.start(evidence.blinded(p, digests[p.role]), results.append)
            p.run()
            return results[0]

        return at_each_party(run)

    runs = [blind(bytes([seed] * 16)) for seed in range(100, 108)]
    assert all(first[0] == second[0] for _, first, second in runs)
    gaps = {(int.from_bytes(a[1], "little") - int.from_bytes(b[1], "little")) % (2**255 - 19) for _, a, b in runs}
    assert len(gaps) == len(runs) and 0 not in gaps


def test_runs_that_wait_while_an_input_is_replaced_give_one_sample(as_):
    with as_("alice"):
        mt.store("ids", np.arange(100_000), users=["bob"])
    with as_("bob"):
        mt.store("zero", 0)
        with mt.joint_job("ids.job") as job:
            job.reveal("sample", mt.rtt_shuffle(mt.load("alice/ids"))[0] + mt.load("zero"), to="bob")
    with as_("alice"):
        mt.approve_job("ids.job")

    def run():
        with as_("bob"), suppress(mt.AccessError):
            return int(mt.run_job("ids.job")["sample"])

    with ThreadPoolExecutor(10) as pool, as_("bob"):
        runs = [pool.submit(run) for _ in range(10)]
        next(as_completed(runs))
        while not all(run.done() for run in runs):
            mt.store("zero", 0)
    assert len({run.result() for run in runs} - {None}) == 1


def test_ones_own_data_that_comes_back_from_another_keeps_its_limits(as_):
    with as_("bob"):
        mt.store("prices", mt.load("alice/pay") * 1, users=["alice"])
    with as_("alice"):
        with pytest.raises(mt.AccessError, match="not named carol as a user of alice/pay"):
            mt.store("bobs", mt.load("bob/prices"), users=["carol"])
        mt.store("bobs", mt.load("bob/prices"), users=["bob"])
    with as_("bob"), mt.joint_job("show.job") as job:
        job.reveal("prices", mt.load("alice/bobs"), to="bob")
    with as_("alice"):
        assert "(alice/pay) BY STEPS THAT YOU HAVE NOT APPROVED" in mt.review_job("show.job")


def test_what_an_approved_job_stored_goes_out_of_use_with_its_source(as_):
    with as_("bob"):
        write_job("copy.job", lambda job, pay: job.store("alice/noised", {"pay": pay * 1}, users=["bob", "carol"]))
    with as_("alice"):
        mt.approve_job("copy.job")
        mt.run_job("copy.job")
    with as_("carol"):
        mt.store("copy", mt.load("alice/noised"))
        with mt.joint_job("show.job") as job:
            job.reveal("x", mt.load("alice/noised")["pay"], to="carol")
    with as_("alice"):
        assert "alice/noised['pay'], of shape (4,), derived from the data of alice (alice/pay) by job" in mt.review_job(
            "show.job"
        )
        mt.delete("pay")
    with as_("carol"):
        for name in ("copy", "alice/noised"):
            with pytest.raises(mt.AccessError, match="deleted"):
                mt.load(name)


def test_a_review_warns_of_a_user_who_had_been_removed(as_):
    with as_("alice"):
        mt.store("pay", PAY, users=["bob", "carol"])
    with as_("bob"):
        mt.store("old", mt.load("alice/pay"), users=["alice"])
        with mt.joint_job("out.job") as job:
            job.store("alice/out", mt.load("old"), users=["carol"])
    with as_("alice"):
        assert "NEW USER" not in mt.review_job("out.job")
        mt.store("pay", PAY, users=["bob"])
        assert "IT MAKES carol A NEW USER" in mt.review_job("out.job")


def test_a_deletion_spares_ones_own_entries_and_leaves_others_their_say(as_):
    with as_("bob"):
        mt.store("joined", mt.load("alice/pay") + np.ones(4), users=["alice"])
    with as_("alice"):
        mt.store("final", {"joint": mt.load("bob/joined"), "own": [1.0]})
        mt.delete("pay")
        assert mt.load("final")["own"].reveal() == 1
    with as_("bob"):
        mt.delete("joined")
    with as_("alice"), pytest.raises(mt.AccessError, match="deleted with bob/joined"):
        mt.load("final")


def test_a_rerun_keeps_the_version_that_it_stored(as_):
    with as_("bob") as bob:
        write_job("both.job", lambda job, pay: (job.store("kept", pay), job.reveal("x", pay.sum(), to="alice")))
        versions = set()
        for _ in range(2):
            mt.run_job("both.job")
            versions.add(catalog.find(bob, wire_pb2.Key(owner="bob", name="kept")).version)
    assert len(versions) == 1


def test_approvals_and_outcomes_can_be_listed_and_ended_without_the_file(as_, cluster):
    alice, bob = (("-c", cluster.parties.config(name)) for name in ("alice", "bob"))
    with as_("bob"):
        write_job("sum.job", lambda job, pay: job.reveal("x", pay.sum(), to="bob"))
        digest = job_files.read("sum.job").digest
        with as_("alice") as session:
            mt.approve_job("sum.job")
            with as_("bob"):
                mt.run_job("sum.job")
            with pytest.raises(mt.AccessError, match="counts against the quota of alice"):
                catalog.delete(session, wire_pb2.OUTCOMES, digest)
        assert re.search(f"{digest[:12]} .* approval", command("job", "list", *alice))
        assert re.search(f"{digest[:12]} .* outcome", command("job", "list", *bob))
        command("job", "discard", digest[:12], *bob)
        with pytest.raises(mt.AccessError, match="has been discarded"):
            mt.run_job("sum.job")
        command("job", "withdraw", digest[:12], *alice)
        with pytest.raises(mt.AccessError, match="has not approved"):
            mt.run_job("sum.job")


def test_a_job_that_only_stores_draws_once_too(as_):
    with as_("alice"):
        mt.store("ids", np.arange(1000), users=["bob"])
    with as_("bob"), mt.joint_job("draw.job") as job:
        job.store("alice/drawn", mt.rtt_shuffle(mt.load("alice/ids")))
    with as_("alice"):
        draws = set()
        for _ in range(2):
            mt.run_job("draw.job")
            draws.add(mt.load("drawn").reveal().tobytes())
            mt.delete("drawn")
    assert len(draws) == 1
