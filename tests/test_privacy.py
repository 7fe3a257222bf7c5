"""What each party sees does not depend on the secrets.

The three roles run the real job code on threads, joined by queues that record every message. For each party
we keep what it received and all that it holds: its shares and the output of its PRG streams. Across runs
with fresh keys, a leak would show as a byte that is not uniform, alone or combined with others that it knows.
"""

import gc
import os

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.fixed import boundary
from mpctensor.graph.node import in_order
from mpctensor.graph.plan import flatten
from mpctensor.protocol import boolean, digits, permutation
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account
from mpctensor.protocol.shares import Shared
from mpctensor.ring.encoding import pack
from mpctensor.ring.prg import Stream
from mpctensor.transport.streams import load_plan, serialise
from party.execution import execute
from tests.threads import at_each_party

COUNT, RUNS = 16, 48
SECRETS = np.zeros(COUNT), np.full(COUNT, -987654.25)
PROGRAMS = {
    "multiply": lambda x: x * x,
    "matmul": lambda x: np.tile(x, (33, 1)) @ np.tile(x, (33, 1)).T[:, :32] > 0,
    "product of two": lambda x: x * x[::-1],
    "long inner product": lambda x: np.tile(x, (COUNT, 65)) @ np.tile(x, 65) > 0,
    "relu": mt.rtt_relu,
    "logic": lambda x: ((x == 0) & (x < 1)).astype(np.int64),
    "integers": lambda x: (n := x.astype(np.int64)) * n < n,
    "bitwise": lambda x: (n := np.tile(x, 4).astype(np.int64)) & n[::-1],
    "sigmoid": mt.rtt_sigmoid,
    "exp": lambda x: np.exp(-x),
    "rsqrt": mt.rtt_rsqrt,
    "shuffle": mt.rtt_shuffle,
}


class RecordingStream(Stream):
    def __init__(self, key, log):
        super().__init__(key)
        self.log = log

    def draw(self, shape, dtype):
        self.log.append(super().draw(shape, dtype))
        return self.log[-1].copy()


def views(program, secret):
    """For each party, the messages that it received, and the arrays that it holds."""
    with mt.plaintext():
        instructions, nodes, _ = flatten(in_order([program(mt.RttTensor(secret, np.float32)).node]))
    plan, seeds = load_plan(serialise(instructions)), [os.urandom(16) for _ in range(2)]
    (source,) = plan.leaves("input")
    masked = next(boundary.masked_input(nodes[source].value, nodes[source].kind, *map(Stream, seeds)))

    def run(p, wires, own):
        role, held = p.role, []
        p.streams |= {peer: RecordingStream(own[peer], held) for peer in range(3) if peer != role}
        mask = p.mask

        async def recording_mask(words, bits):
            # What P1 and P2 add up from a message and their own summand counts as received too.
            view, pad = await mask(words, bits)
            wires.received += [pack(view, bits)] * (role > 0)
            return view, pad

        p.mask = recording_mask
        masks = [Stream(seed) for seed in (seeds, seeds[:1], seeds[1:])[role]]
        x = boundary.accept_input(p, plan.types[source], masks, lambda size: masked.copy())
        wires.received += [masked] * (role == 1)
        values = {source: x, **{i: nodes[i].value for i in plan.leaves("public")}}
        execute(p, plan, values, set(), [Account() for _ in instructions])
        return wires.received, [*held, x.share.pad, *[x.share.view()] * (role == 0)]

    return at_each_party(run)


def elements(array):
    """The low byte of each of the first elements, however wide they are."""
    raw = np.ascontiguousarray(array).view(np.uint8).ravel()
    return raw[:: raw.size // COUNT][:COUNT] if raw.size >= COUNT and raw.size % COUNT == 0 else None


def is_uniform(samples):
    """Whether each column of bytes looks uniform: a chi-square test that uniform bytes fail once in 1e12."""
    counts = np.stack([np.bincount(column, minlength=256) for column in samples.T])
    expected = len(samples) / 256
    return bool((((counts - expected) ** 2 / expected).sum(1) < 500).all())


def leaks(program):
    """The ways in which some party could tell the two secrets apart."""
    runs = [[views(program, secret) for _ in range(RUNS)] for secret in SECRETS]
    found = set()
    for role in range(3):
        if len({tuple(message.size for message in run[role][0]) for batch in runs for run in batch}) > 1:
            return {"sizes"}
        for batch in runs:
            for messages in zip(*(run[role][0] for run in batch), strict=True):
                ones = np.unpackbits(np.concatenate(messages)).astype(float)
                if abs(ones.mean() - 0.5) > 3.75 / np.sqrt(ones.size):
                    found.add("contents")
            lows = [
                [[low for low in map(elements, arrays) if low is not None] for arrays in run[role]] for run in batch
            ]
            received, held = (
                (np.array([run[side] for run in lows]).swapaxes(1, 2) for side in (0, 1)) if lows[0][0] else ((), ())
            )
            for index in range(len(received) and received.shape[2]):
                message = received[:, :, index].reshape(-1, 1)
                known = np.concatenate([held, received[:, :, :index]], 2).reshape(len(message), -1)
                if not all(is_uniform(mix(message, known)) for mix in (np.add, np.subtract, np.bitwise_xor)):
                    found.add("combinations")
    return found


@pytest.mark.parametrize("name", PROGRAMS)
def test_views_do_not_depend_on_the_secret(name):
    assert leaks(PROGRAMS[name]) == set()


@pytest.mark.parametrize("name", ["relu", "logic"])
def test_views_of_the_comparison_for_large_tensors(monkeypatch, name):
    monkeypatch.setattr(digits, "_FEW_BITS_NEAR", 0)
    assert leaks(PROGRAMS[name]) == set()


@pytest.mark.parametrize(
    ("name", "pair", "symptom"),
    [
        ("multiply", {0, 1}, "combinations"),
        ("relu", {0, 1}, "contents"),
        ("sigmoid", {0, 1}, "contents"),
        ("relu", {0, 2}, "combinations"),
        ("shuffle", {0, 1}, "contents"),
    ],
)
def test_a_missing_mask_is_noticed(monkeypatch, name, pair, symptom):
    pad = Party.pad

    def weakened(self, peer, shape, dtype):
        drawn = pad(self, peer, shape, dtype)
        return np.zeros_like(drawn) if {self.role, peer} == pair else drawn

    monkeypatch.setattr(Party, "pad", weakened)
    assert symptom in leaks(PROGRAMS[name])


def test_opened_comparisons_of_a_sort_are_the_same_for_any_data(monkeypatch):
    """With a fixed shuffle, they would spell out the data's order. They are fair coins for sorted data and for ties."""
    opened = []

    async def recording(p, bits):
        result = await boolean.open_bits(p, bits)
        opened.extend([result] * (p.role == 0))
        return result

    monkeypatch.setattr(permutation, "open_bits", recording)
    for secret in (np.zeros(COUNT), np.arange(COUNT), -np.arange(COUNT)):
        below_first_pivot = []
        for _ in range(160):
            opened.clear()
            views(np.sort, secret)
            below_first_pivot.append(opened[0].sum())
        counts = np.bincount(below_first_pivot, minlength=COUNT)
        assert ((counts - 10) ** 2 / 10).sum() < 80


def test_nothing_is_revealed_implicitly(secure):
    x = mt.RttTensor([123456.0])
    assert repr(x) == str(x) == "RttTensor(shape=(1,), dtype=float64)"
    assert "123456" not in repr(x.node)
    for convert in (
        bool,
        float,
        int,
        np.asarray,
        np.array,
        mt.public,
        lambda x: x.tolist(),
        lambda x: 1 in x,
        np.unique,
    ):
        with pytest.raises(TypeError):
            convert(x)


def test_arrays_are_secret_operands_and_python_scalars_public(secure):
    x = mt.RttTensor([1.0])
    for operand, leaf in ((np.ones(1), "input"), ([1.0], "input"), (np.float64(1), "input"), (1.0, "public")):
        assert (x + operand).node.inputs[1].op == leaf


def test_no_share_outlives_its_job_in_a_reference_cycle():
    gc.collect()
    gc.disable()
    try:
        views(lambda x: mt.rtt_sigmoid(x * x[::-1]) / x, SECRETS[0])
        assert not [value for value in gc.get_objects() if type(value) is Shared]
    finally:
        gc.enable()
