"""The exact rounds and bytes of each protocol."""

import numpy as np
import pytest

import mpctensor as mt

N = 4096
COSTS = {
    "add": (lambda x, y: x + y, "float32", (0, 0)),
    "multiply": (lambda x, y: x * y, "float32", (1, 212992)),
    "multiply wide": (lambda x, y: x * y, "float64", (1, 495616)),
    "multiply integers": (lambda x, y: x * y, "int64", (1, 98304)),
    "public factor": (lambda x, y: x * 0.3, "float32", (1, 73728)),
    "matmul": (lambda x, y: x.reshape(64, 64) @ y.reshape(64, 64), "float32", (5, 148536)),
    "less": (lambda x, y: x < y, "float32", (5, 111104)),
    "less wide": (lambda x, y: x < y, "float64", (6, 241664)),
    "less integers": (lambda x, y: x < y, "int64", (13, 560128)),
    "equal": (lambda x, y: x == y, "float32", (5, 90624)),
    "and": (lambda x, y: x & y, "bool", (1, 1536)),
    "bit to number": (lambda x, y: x.astype(np.float32), "bool", (1, 98304)),
    "widen": (lambda x, y: x.astype(np.float64), "float32", (1, 131072)),
    "relu": (lambda x, y: mt.rtt_relu(x), "float32", (6, 242176)),
    "floor": (lambda x, y: np.floor(x), "float32", (6, 214016)),
    "sigmoid": (lambda x, y: mt.rtt_sigmoid(x), "float32", (7, 772096)),
    "exp": (lambda x, y: np.exp(x), "float32", (7, 579584)),
    "log": (lambda x, y: np.log(x), "float32", (14, 1138688)),
    "rsqrt": (lambda x, y: mt.rtt_rsqrt(x), "float32", (14, 1335296)),
    "divide": (lambda x, y: x / y, "float32", (22, 2073088)),
    "floor divide": (lambda x, y: x // y, "float32", (33, 4798464)),
    "bitwise and": (lambda x, y: x & y, "int64", (9, 3178496)),
    "public divisor": (lambda x, y: x // 3, "float32", (12, 1024000)),
    "small less": (lambda x, y: x[:16] < y[:16], "float32", (2, 18512)),
    "long inner product": (lambda x, y: np.tile(x, 8) @ np.tile(y, 8), "float32", (2, 28177)),
    "shuffle": (lambda x, y: mt.rtt_shuffle(x), "float32", (3, 163840)),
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
