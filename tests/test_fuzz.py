"""Seeded mutations of real programs and frames, against our own parties under a memory cap."""

import os
import random
import resource
import threading

import grpc
import numpy as np
import pytest

import mpctensor as mt
from mpctensor.client.draft import Draft
from mpctensor.graph.node import in_order
from mpctensor.graph.plan import LEAVES
from mpctensor.graph.primitives import PRIMITIVES
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import delimited, deserialise, serialise
from tests.cases import CASES
from tests.checks import as_list
from tests.served import Served

TRIALS = int(os.environ.get("FUZZ_TRIALS", 500))
EDGES = [0, 1, -1, 2, 3, 5, 63, 64, 199, -1000, 2**31, -(2**63), 2**63 - 1]


def mutated_program(rng, program):
    steps = deserialise(program)
    position = rng.randrange(len(steps))
    op, inputs, attrs = steps[position][0], *map(list, steps[position][1:])
    choice = rng.randrange(5)
    if choice == 0:
        op = rng.choice([*PRIMITIVES, *LEAVES, "eval"])
    elif choice == 1 and inputs:
        inputs[rng.randrange(len(inputs))] = rng.randrange(len(steps))
    elif choice == 2:
        rng.choice([inputs, attrs])[-1:] = [0] * rng.randrange(3)
    elif attrs:
        attrs[rng.randrange(len(attrs))] = rng.choice(EDGES)
    steps[position] = op, inputs, attrs
    return serialise(steps)


def mutated_job(rng):
    case = CASES[rng.choice(list(CASES))]
    dtype = {"f": rng.choice(["float32", "float64"]), "i": "int64", "b": "bool"}[rng.choice(case.kinds)]
    nodes = [y.node for y in as_list(case.function(*map(mt.RttTensor, case.arrays(dtype))))]
    draft = Draft(in_order(nodes))
    graph, publics = wire_pb2.Graph(program=draft.program), bytearray(draft.public_bytes())
    choice = rng.randrange(10)
    if choice < 7:
        graph.program = mutated_program(rng, graph.program)
    elif choice == 7 and publics:
        publics[rng.randrange(len(publics))] = rng.randrange(256)
    request = wire_pb2.Request(compute=wire_pb2.Compute(graph=graph, reveal=draft.places(nodes)))
    if choice == 8:
        store = wire_pb2.Store(graph=graph, name="x", positions=[rng.randrange(len(draft.labels) + 1)])
        request = wire_pb2.Request(store=store)
    data = bytearray(delimited(request) + publics)
    if choice == 9:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


@pytest.mark.timeout(60 + TRIALS)
def test_no_crash_and_no_hang(tmp_path):
    rng, outcomes = random.Random(0), set()
    with (
        Served(tmp_path, "\n[limits]\nmemory_gb = 0.5\n").start(0, 1, 2) as served,
        mt.connect(served.alice) as session,
    ):
        for process in served.processes.values():
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        for trial in range(TRIALS):
            data, line, hung = mutated_job(rng), session.remote.line(), []
            # Random bytes stand in for shares, and then the stream ends.
            for role in range(3):
                line.send(role, [data, rng.randbytes(1 << 16)])
                line._queues[role].put(None)
            watchdog = threading.Timer(40, lambda hung=hung, line=line: (hung.append(True), line.close()))
            watchdog.start()
            try:
                line.readers[1].read_message(wire_pb2.Result)
                outcomes.add("ran")
            except (grpc.RpcError, EOFError):
                outcomes.add("refused")
            watchdog.cancel()
            line.close()
            assert not hung, trial
        assert outcomes == {"ran", "refused"}
        assert np.exp(mt.RttTensor(0.0)).reveal() == pytest.approx(1)
        assert all("see its log" not in (tmp_path / f"party{role}-state/audit.log").read_text() for role in range(3))
