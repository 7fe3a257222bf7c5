"""The exact rounds and bytes of each protocol."""

import numpy as np
import pytest

import mpctensor as mt

N = 4096
COSTS = {
PINS
}


def cost(function, dtype):
    x, y = (mt.RttTensor(np.ones(N), dtype) for _ in range(2))
    mt.evaluate(x, y)
    with mt.profile() as profile:
        mt.evaluate(function(x, y))
    return profile.rounds, profile.bytes


@pytest.mark.parametrize("name", COSTS)
def test_pinned(secure, name):
    function, dtype, expected = COSTS[name]
    assert cost(function, dtype) == expected


def test_independent_ops_share_rounds(secure):
    rounds, sent = cost(lambda x, y: mt.rtt_relu(x), "float32")
    assert cost(lambda x, y: [mt.rtt_relu(x), mt.rtt_relu(y)], "float32") == (rounds, 2 * sent)
    assert cost(lambda x, y: mt.rtt_relu(mt.rtt_relu(x)), "float32") == (2 * rounds, 2 * sent)
    assert cost(lambda x, y: [mt.rtt_relu(x), mt.rtt_relu(x)], "float32") == (rounds, sent)


def test_public_operands_cost_less(secure):
    known = mt.public(np.float32(np.cos(np.arange(N))).reshape(64, 64))
    for op in (np.multiply, np.matmul):
        secret = cost(lambda x, y, op=op: op(x.reshape(64, 64), y.reshape(64, 64)), "float32")[1]
        assert cost(lambda x, y, op=op: op(x.reshape(64, 64), known), "float32")[1] < secret


def test_the_profile_lists_ops_by_name(secure):
    x = mt.RttTensor(np.ones(N, np.float32))
    with mt.profile() as profile:
        mt.rtt_relu(mt.rtt_mul(x, x, "layer one")).reveal()
    assert set(profile.ops) == {"input", "layer one", "rtt_relu"}
    assert sum(op.bytes for op in profile.ops.values()) == profile.bytes
    assert profile.seconds > 0
    assert "layer one" in str(profile)
