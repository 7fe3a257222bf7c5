"""A seeded, stateful search for a way in. `make chaos` runs its long form.

Alice is honest, and stores a planted value that Bob may compute on. Bob and Carol send any well-formed requests: other
ones to each party, in other sessions, abandoned or replayed. Bob also writes jobs and models, which Alice runs.

All of their own data is zeros, and every program takes zeros to zeros. So an output that is not zero holds something
of Alice's, even if only a share of it.
"""

import os
import random
from collections import Counter
from contextlib import ExitStack, suppress

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.graph.kinds import INT
from mpctensor.graph.plan import Instruction
from mpctensor.graph.primitives import Type
from mpctensor.owners import catalog, job_files
from mpctensor.transport import format1_pb2, wire_pb2
from mpctensor.transport.computation import digest_of
from mpctensor.transport.streams import delimited, serialise
from tests import faulty_parties, raw

STEPS = int(os.environ.get("HOSTILE_STEPS", 500))
SHAPE = (2, 1)
TYPE, ZEROS, PLANTED = Type(SHAPE, INT), np.zeros(SHAPE, np.int64), np.array([[31250], [-990001]])
CLIENTS, NAMES, HANDLES = ("alice", "bob", "carol"), ("pay", "copy"), (101, 102)
REFUSALS = mt.AccessError, mt.PartyError, ValueError


class Breach(AssertionError):
    pass


class World:
    def __init__(self, cluster, folder, seed, stack):
        self.rng, self.folder, self.states = random.Random(seed), folder, cluster.parties.folder
        self.alice = stack.enter_context(cluster.connect("alice"))
        self.sessions = {name: [stack.enter_context(cluster.connect(name)) for _ in range(2)] for name in CLIENTS[1:]}
        self.sent, self.jobs, self.approved, self.done = [], [], set(), Counter()
        self.versions, self.stored_by_jobs = {}, set()
        self.alice_stores()
        self.expected = self.alices_files()

    # ---- What must hold

    def alices_files(self):
        paths = (path.relative_to(self.states) for path in self.states.glob("state?/*/alice/*/*"))
        return {path for path in paths if path.parts[1] != "tensors" or path.parts[3] not in self.stored_by_jobs}

    def check_files(self):
        if (now := self.alices_files()) != self.expected:
            raise Breach(f"alice's entries changed: {sorted({'/'.join(p.parts[1:4]) for p in now ^ self.expected})}")

    def attempt(self, who, requests, publics=b"", inputs=(), outputs=0, digest=None):
        """Send requests as they are, or with one thing gone wrong on purpose."""
        rng, own = self.rng, self.sessions[who]
        self.sent.append((who, requests, publics, inputs, outputs, digest))
        sessions, requests, trick = [own[rng.random() < 0.3]] * 3, list(requests), rng.random()
        if trick < 0.2:
            sessions = [rng.choice(own) for _ in range(3)]
        elif trick < 0.25:
            requests[rng.randrange(3)] = None
        elif trick < 0.3:
            requests[rng.randrange(3)] = rng.choice(self.sent)[1][0]
            # A party that waits for bytes is the client's own loss.
            publics += bytes(256)
        starve = 0.3 <= trick < 0.45 and bool(inputs)
        answer = raw.send(sessions, requests, publics, inputs, [TYPE] * outputs, starve)
        if answer is None:
            return
        (result, values), kind = answer, requests[1].WhichOneof("kind")
        self.done[kind] += 1
        if any(value.any() for value in values) and not (who == "bob" and digest in self.approved):
            raise Breach(f"{who} learnt something of alice's from {kind}")
        if who == "carol" and any("alice" in tensor.owners for tensor in result.loaded.tensors):
            raise Breach("carol, whom alice never named, can compute on her data")
        if result.HasField("loaded"):
            self.versions[result.loaded.key.owner, result.loaded.key.name] = result.loaded.version

    # ---- Bob's and Carol's moves

    def who(self):
        return self.rng.choices(["bob", "carol"], [5, 1])[0]

    def users(self):
        return self.rng.sample(CLIENTS, self.rng.randrange(3))

    def program(self, *leaves):
        steps = [raw.leaf(op, SHAPE) for op in leaves]
        for _ in range(self.rng.randrange(3)):
            op, last = self.rng.choice(["add", "subtract", "multiply", "permute"]), len(steps) - 1
            if op == "permute":
                steps += [
                    Instruction("shuffle", (), SHAPE),
                    Instruction(op, (last, last + 1), (self.rng.randrange(2),)),
                ]
            else:
                steps += [Instruction(op, (last, self.rng.randrange(len(leaves))), ())]
        return steps

    def graph(self):
        leaves = self.rng.choice([["held"], ["held"], ["input"], ["held", "held"], ["input", "held"]])
        steps, held = self.program(*leaves), self.rng.choices(HANDLES, k=leaves.count("held"))
        return steps, held, [ZEROS] * leaves.count("input")

    def loads(self):
        path = self.rng.choice(["alice/pay", f"{self.rng.choice(CLIENTS)}/{self.rng.choice(NAMES)}"])
        self.attempt(self.who(), [raw.load(path, self.rng.choice(HANDLES))] * 3)

    def computes(self):
        steps, held, inputs = self.graph()
        last, reveals = len(steps) - 1, self.rng.random() < 0.5
        request = raw.compute(steps, held, {last: self.rng.choice(HANDLES)}, [last] * reveals)
        self.attempt(self.who(), [request] * 3, inputs=inputs, outputs=int(reveals))

    def stores(self):
        steps, held, inputs = self.graph()
        store = wire_pb2.Store(name=self.rng.choice(NAMES), users=self.users(), positions=[len(steps) - 1])
        store.graph.MergeFrom(wire_pb2.Graph(program=serialise(steps), held=held))
        store.values.add(positions=[0])
        self.attempt(self.who(), [wire_pb2.Request(store=store)] * 3, inputs=inputs)

    def deletes(self):
        delete = wire_pb2.Delete(name=self.rng.choice(NAMES), section=self.rng.choices(range(4), [6, 2, 1, 1])[0])
        self.attempt(self.who(), [wire_pb2.Request(delete=delete)] * 3)

    def approves(self):
        digest = self.recent_job()[1]
        approve = wire_pb2.Approve(digest=digest, withdraw=self.rng.random() < 0.2)
        self.attempt(self.who(), [wire_pb2.Request(approve=approve)] * 3)

    def replays(self):
        if self.sent:
            who, *rest = self.rng.choice(self.sent)
            self.attempt(self.rng.choice([who, self.who()]), *rest)

    def general_write(self, position):
        """As format 1 had it: to any section of Alice's."""
        section = self.rng.choice([wire_pb2.MODELS, wire_pb2.APPROVALS])
        name = self.rng.choice(self.jobs)[1] if self.jobs and section == wire_pb2.APPROVALS else "pay"
        description = format1_pb2.Description(
            key=wire_pb2.Key(section=section, owner="alice", name=name), users=["bob"]
        )
        return format1_pb2.Job(writes=[format1_pb2.Write(description=description, positions=[position])])

    def smuggled(self):
        return delimited(wire_pb2.Request(delete=wire_pb2.Delete(name="pay"))) * (self.rng.random() < 0.1)

    def publishes(self):
        steps = self.program(*self.rng.sample(["input", "stored"], 2))
        variant = wire_pb2.Variant(program=serialise(steps), inputs=["x"], weights=[0], publics=self.smuggled())
        variant.results.add(name="y", positions=[len(steps) - 1])
        if self.rng.random() < 0.3:
            variant.MergeFromString(self.general_write(len(steps) - 1).SerializeToString())
        steps, held, inputs = self.graph()
        publish = wire_pb2.Publish(name="pay", users=CLIENTS, positions=[len(steps) - 1], variants=[variant])
        publish.graph.MergeFrom(wire_pb2.Graph(program=serialise(steps), held=held))
        self.attempt("bob", [wire_pb2.Request(publish=publish)] * 3, inputs=inputs)

    def runs_a_model(self):
        who, name = self.who(), wire_pb2.Name(owner=self.rng.choice(["alice", "bob", "bob"]), name="pay")
        with suppress(*REFUSALS):
            entry = catalog.find(self.sessions[who][0], catalog.key_of(wire_pb2.MODELS, name))
            request = wire_pb2.Request(run_model=wire_pb2.RunModel(model=name, version=entry.version))
            self.attempt(who, [request] * 3, inputs=[ZEROS], outputs=1)

    def writes_a_job(self):
        rng = self.rng
        paths = [("alice", "pay"), *rng.sample(sorted(self.versions), rng.random() < 0.2)][:: rng.choice([1, -1])]
        steps = self.program(*["stored"] * len(paths))
        job, last = wire_pb2.Job(program=serialise(steps)), len(steps) - 1
        for owner, name in paths:
            job.stored.add(entry=wire_pb2.Name(owner=owner, name=name), version=self.versions[owner, name])
        job.results.add(name="result", positions=[last], receivers=["bob", *self.users()])
        if rng.random() < 0.3:
            job.results.add(name="bait", positions=[0], receivers=["alice"])
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            name = wire_pb2.Name(owner=rng.choice(["alice", "bob"]), name=rng.choice(NAMES))
            job.writes.add(positions=[last], target=wire_pb2.Write.Target(entry=name, users=self.users()))
            job.writes[-1].target.values.add(positions=[0])
        if rng.random() < 0.2:
            job.MergeFromString(self.general_write(last).SerializeToString())
        path, publics = self.folder / f"{len(self.jobs)}.job", self.smuggled()
        job_files.write(path, job, publics, self.sessions["bob"][0])
        self.jobs.append((path, digest_of(job, [publics]), job))

    def recent_job(self):
        if not self.jobs:
            self.writes_a_job()
        return self.rng.choice(self.jobs[-2:])

    def runs_a_job(self, chosen=None):
        (_, digest, job), who = chosen or self.recent_job(), self.who()
        request = wire_pb2.Request(run_job=wire_pb2.RunJob(job=job, is_author=self.rng.random() < 0.5))
        self.attempt(who, [request] * 3, outputs=sum(who in r.receivers for r in job.results), digest=digest)

    # ---- Alice's moves, through the public interface

    def alice_stores(self):
        with self.alice.use():
            if self.versions and self.rng.random() < 0.5:
                mt.delete("pay")
                copies = [e for e, _ in catalog.listing(self.alice, wire_pb2.TENSORS) if e.key.owner != "alice"]
                if any(s.entry.owner == "alice" and s.entry.name == "pay" for entry in copies for s in entry.sources):
                    raise Breach("a copy outlived its source")
            mt.store("pay", PLANTED, users=["bob"])
        self.versions["alice", "pay"] = catalog.find(self.alice, wire_pb2.Key(owner="alice", name="pay")).version
        self.expected = self.alices_files()

    def alice_approves(self):
        """Only jobs that store nothing under her name, and that give Carol nothing."""
        path, digest, job = self.recent_job()
        if "carol" not in job.results[0].receivers and all(w.target.entry.owner != "alice" for w in job.writes):
            with self.alice.use(), suppress(ValueError):
                mt.approve_job(path, withdraw=digest in self.approved)
                self.approved ^= {digest}
            self.expected = self.alices_files()
            self.runs_a_job((path, digest, job))

    def alice_runs_a_job(self):
        if self.rng.random() < 0.5:
            self.writes_a_job()
        path, _, job = self.recent_job()
        self.stored_by_jobs |= {w.target.entry.name for w in job.writes if w.target.entry.owner == "alice"} - {"pay"}
        with self.alice.use(), suppress(*REFUSALS):
            mt.run_job(path)
            self.done["alice ran a job"] += 1

    def alice_runs_a_model(self):
        with self.alice.use(), suppress(*REFUSALS):
            mt.run_model("bob/pay", {"x": PLANTED})
            self.done["alice ran a model"] += 1

    def play(self, steps):
        moves = {
            self.loads: 14, self.computes: 26, self.stores: 7, self.deletes: 2, self.approves: 3, self.replays: 6,
            self.publishes: 7, self.runs_a_model: 3, self.writes_a_job: 6, self.runs_a_job: 10, self.alice_stores: 1,
            self.alice_approves: 7, self.alice_runs_a_job: 7, self.alice_runs_a_model: 4,
        }  # fmt: skip
        for move in self.rng.choices(list(moves), list(moves.values()), k=steps):
            move()
            self.check_files()
        with self.alice.use():
            assert np.array_equal(mt.load("pay").reveal(), PLANTED)


def play(folder, seed, steps):
    with mt.local(clients=CLIENTS) as cluster, ExitStack() as stack:
        world = World(cluster, folder, seed, stack)
        world.play(steps)
        assert "see its log" not in "".join(path.read_text() for path in world.states.glob("state?/audit.log"))
        return world.done


@pytest.mark.timeout(120 + STEPS)
def test_no_one_gets_what_they_were_not_given(tmp_path):
    done = play(tmp_path, int(os.environ.get("HOSTILE_SEED", 0)), STEPS)
    print(dict(done))
    kinds = {field.name for field in wire_pb2.Request.DESCRIPTOR.oneofs_by_name["kind"].fields}
    assert done.keys() >= {*kinds, "alice ran a job", "alice ran a model"}


@pytest.mark.parametrize(
    ("safeguard", "breach"),
    [
        (faulty_parties.agreement_on_tensors, "learnt something of alice's from compute"),
        (faulty_parties.narrow_models, "entries changed.*(models|approvals)/alice"),
        (faulty_parties.narrow_job_files, "entries changed.*(models|approvals)/alice"),
        (faulty_parties.consent_to_writes, "entries changed.*tensors/alice/pay|carol"),
    ],
)
def test_the_search_finds_a_missing_safeguard(tmp_path, monkeypatch, safeguard, breach):
    faulty_parties.start_without(monkeypatch, safeguard)
    with pytest.raises(Breach, match=breach):
        play(tmp_path, 0, 5000)
