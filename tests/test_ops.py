"""The table of cases, through three real parties and in plaintext."""

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.ops.rtt.naming import OPS
from tests.cases import CASES, ELEMENTWISE
from tests.checks import BOUND, as_list, assert_right, exact, run

DTYPES = {"f": ["float32", "float64"], "i": ["int64"], "b": ["bool"]}
ALL = [(name, dtype) for name, case in CASES.items() for kind in case.kinds for dtype in DTYPES[kind]]


def check(case, arrays, dtype):
    expected = as_list(case.reference(*map(exact, arrays)))
    for got, wanted in zip(run(case.function, *arrays), expected, strict=True):
        assert_right(got, wanted, BOUND.get(dtype), case.steps)


@pytest.mark.parametrize(("name", "dtype"), ALL)
def test_secure_value(secure, name, dtype):
    check(CASES[name], CASES[name].arrays(dtype), dtype)


@pytest.mark.parametrize("name", CASES)
def test_plaintext_value(name):
    dtype = DTYPES[CASES[name].kinds[0]][-1]
    with mt.plaintext():
        check(CASES[name], CASES[name].arrays(dtype), dtype)


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,), (67,)])
def test_elementwise_shapes(secure, name, shape):
    check(CASES[name], [np.resize(array, shape) for array in CASES[name].arrays("float32")], "float32")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(1),
        lambda x: x.sum(0),
        lambda x: x.max(0),
        lambda x: x.argmax(0),
        lambda x: x @ x.T,
        lambda x: x.T @ x,
        lambda x: (x > 0).all(1),
        lambda x: np.sort(x, 1),
        lambda x: np.argsort(x, 0),
        lambda x: x.cumsum(1),
        lambda x: x.std(0),
        lambda x: np.pad(x, 1),
    ],
)
def test_empty_axes(secure, function):
    empty = np.zeros((3, 0), np.float32)
    assert_right(run(function, empty)[0], function(empty))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "std", "cumsum", "ravel"])
def test_reductions_of_a_scalar(secure, name):
    assert_right(run(getattr(np, name), np.float32(2.5))[0], getattr(np, name)(np.float32(2.5)))


def test_layers_on_an_empty_batch(secure):
    x, w = mt.RttTensor(np.zeros((0, 4, 4, 2), np.float32)), np.ones((3, 3, 2, 2), np.float32)
    y = mt.rtt_avg_pool(mt.rtt_max_pool(mt.rtt_conv2d(x, w, 1, "SAME"), 2, 1, "SAME"), 2, 2, "VALID")
    y = mt.rtt_fused_batch_norm(mt.rtt_bias_add(y, w[0, 0, 0]), *w[0, 0], *w[0, 1], is_training=False)[0]
    assert mt.rtt_softmax(y).reveal().shape == (0, 2, 2, 2)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("rtt_") and "f" in CASES[name].kinds])
def test_dtypes_follow_numpy(name):
    case = CASES[name]
    arrays = case.arrays("float32")
    with mt.plaintext():
        ours = as_list(case.function(*map(mt.RttTensor, arrays)))
    assert [x.dtype for x in ours] == [np.asarray(x).dtype for x in as_list(case.reference(*arrays))]


def test_every_op_has_a_case():
    assert set(OPS) == {name.split()[0] for name in CASES if name.startswith("rtt_")}
    assert all(hasattr(mt, name) for name in OPS)
