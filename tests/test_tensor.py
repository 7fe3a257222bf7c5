"""`RttTensor` as an object: errors at the call, views, laziness and the reports."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import sparse

import mpctensor as mt
from mpctensor.client.constants import Constants
from mpctensor.graph.node import in_order
from tests.checks import assert_right

IMAGE, FILTER = np.zeros((1, 4, 4, 2)), np.zeros((3, 3, 2, 1))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + np.ones(4),
        lambda x: x @ x,
        lambda x: x.sum(2),
        lambda x: x.sum((0, 0)),
        lambda x: x.reshape(4),
        lambda x: x.transpose(0, 0),
        lambda x: x[2],
        lambda x: x[0, 0, 0],
        lambda x: x[[0, 5]],
        lambda x: x[0.5],
        lambda x: x[::0],
        lambda x: x[np.array([True])],
        lambda x: x[[0, 1], [0, 1, 2]],
        lambda x: x[:0].max(0),
        lambda x: x & x,
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.take(x, 7),
        lambda x: np.sort(x, 3),
        lambda x: np.linalg.inv(x),
        lambda x: np.einsum("ij,ij->k", x, x),
        lambda x: np.quantile(x, 2),
        lambda x: len(x[0, 0]),
        lambda x: x.astype(int) ** -1,
    ],
)
def test_mistakes_raise_what_numpy_raises_at_the_call(mistake):
    with pytest.raises(Exception) as expected:
        mistake(np.ones((2, 3)))
    kind = next(base for base in expected.type.__mro__ if not base.__name__.startswith(("_", "UFunc")))
    with mt.plaintext(), pytest.raises(kind):
        mistake(mt.RttTensor(np.ones((2, 3))))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: mt.rtt_conv2d(IMAGE, FILTER, padding="FULL", name="first"), "first: padding"),
        (lambda x: mt.rtt_conv2d(IMAGE, FILTER, [2, 1, 1, 1]), "height and width only"),
        (lambda x: mt.rtt_conv2d(IMAGE, FILTER, padding="SAME", explicit_paddings=[0] * 8), "explicit_paddings"),
        (lambda x: mt.rtt_conv2d(IMAGE, np.zeros((5, 5, 2, 1))), "does not fit"),
        (lambda x: mt.rtt_conv2d(IMAGE, np.zeros((3, 3, 3, 1))), "channels"),
        (lambda x: mt.rtt_max_pool(IMAGE, 2, 0, "SAME"), "positive"),
        (lambda x: mt.rtt_bias_add(x, np.ones(1)), "bias"),
        (lambda x: mt.rtt_sum(x, 0, reduction_indices=1), "only one"),
        (lambda x: mt.rtt_fused_batch_norm(IMAGE, [1, 1], [0, 0], is_training=False), "required"),
        (lambda x: x.set_shape([None, 4]), "shape"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: np.fft.fft(x), "numpy.fft.fft is not supported"),
        (lambda x: np.add.at(x, 0, 1), "add.at"),
        (lambda x: np.histogram(x), "range"),
        (lambda x: np.add(x, 1, out=np.ones((2, 3))), "cannot hold a secret"),
        (lambda x: mt.RttTensor(["a"]), "not supported"),
        (lambda x: mt.RttTensor(np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda x: np.broadcast_to(x, (10**9, 2, 3)), "limit"),
        (lambda x: mt.grad(lambda x: x)(x), "scalar"),
        (lambda x: mt.grad(lambda x: x.mean())(np.arange(3)), "int64"),
    ],
)
def test_refusals_name_the_cause(mistake, message):
    with mt.plaintext(), pytest.raises((ValueError, TypeError), match=message):
        mistake(mt.RttTensor(np.ones((2, 3))))


def test_a_tensor_is_a_copy_of_its_array(secure):
    array = np.arange(3.0)
    x, known = mt.convert_to_rtttensor(array), mt.public(array)
    array[:] = 9
    assert (x + known).asarray().tolist() == [0, 2, 4]
    assert mt.RttTensor(sparse.csr_array([[0, 2]])).reveal().tolist() == [[0, 2]]


def test_views_and_in_place_operators_act_as_in_numpy(secure):
    def script(x):
        row, flat, copy = x[0], x.reshape(-1), x.copy()
        x[1][2] = 7
        row += 1
        x.T[0] *= 2
        flat[4] = -1
        for each in x:
            each -= 3
        np.add(x, 1, out=x)
        return x, row, flat, copy

    values = np.arange(6.0).reshape(2, 3)
    for got, expected in zip(mt.reveal(*script(mt.RttTensor(values))), script(values), strict=True):
        assert_right(got, expected)


def test_a_long_loop_flushes_by_itself(secure):
    x = mt.RttTensor(0)
    for _ in range(20_000):
        x = x + 1
    assert len(in_order([x.node])) < 20_000
    assert x.reveal() == 20_000


def test_a_shuffle_happens_once_and_differs_each_time(secure):
    first, second = (mt.rtt_shuffle(np.arange(50)) for _ in range(2))
    doubled = first * 2
    order, other = mt.reveal(first, second)
    assert sorted(order) == list(range(50))
    assert not np.array_equal(order, other)
    assert np.array_equal(doubled.reveal(), 2 * order)


def test_compare_names_the_first_bad_op_and_its_line(secure):
    def overflowing(x):
        y = x + 1
        return mt.rtt_mul(y, y, name="big") - 1

    report = mt.compare(overflowing, np.float32([1e5]))
    assert report.max_error == np.inf
    assert (report.first_problem.op, report.first_problem.problem) == ("big", "overflows")
    assert report.first_problem.source == f"{__file__}:{overflowing.__code__.co_firstlineno + 2}"
    assert "big" in str(report)

    report = mt.compare(lambda x: x * x * 1e8, np.full(9, 2.0**-13, np.float32))
    assert (report.first_problem.op, report.first_problem.problem) == ("multiply", "underflows")
    assert mt.compare(lambda x: np.sin(x / 3 * 1e4), np.float32(np.arange(50))).first_problem.problem == "drifts"


def test_assert_close(secure):
    mt.testing.assert_close(lambda x, y: mt.rtt_softmax(x @ y), np.eye(3), np.ones((3, 2)))
    with pytest.raises(AssertionError, match="exp at"):
        mt.testing.assert_close(np.exp, np.float32([30]))


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.data(), hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
def test_assignment_to_any_basic_index(data, shape):
    key, x = data.draw(hnp.basic_indices(shape, allow_newaxis=True)), np.zeros(shape)
    value = np.arange(1.0, x[key].size + 1).reshape(x[key].shape)
    with mt.plaintext():
        ours = mt.RttTensor(x)
        ours[key] = x[key] = value
        assert np.array_equal(ours.reveal(), x)
        ours[...] = 0
        assert not ours.is_public


@pytest.mark.parametrize("length", [0, 1, 2, 3, 6, 13, 32])
def test_scans_and_rotations_of_any_length(secure, length):
    x = np.random.default_rng(length).integers(-9, 9, (2, length))
    for function in (lambda x: x.cumprod(1), lambda x: np.roll(x, -7, 1), lambda x: x.repeat(length % 3, 1)):
        assert np.array_equal(function(mt.RttTensor(x)).reveal(), function(x))


def test_bitwise_ops_and_public_divisors_over_all_of_int64(secure):
    rng = np.random.default_rng(0)
    edges = [0, 1, -1, 2**63 - 1, -(2**63), 2**62, 255]
    x, y = (np.append(rng.integers(-(2**63), 2**63, 300) >> rng.integers(64, size=300), edges) for _ in range(2))
    y = np.where(np.isin(y[::-1], [0, -1]), 7, y[::-1])
    for function in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.floor_divide, np.remainder):
        for make in (mt.RttTensor, mt.public):
            assert np.array_equal(function(mt.RttTensor(x), make(y)).reveal(), function(x, y))
    small = mt.RttTensor(x > 0).astype(np.int64)
    assert np.array_equal(((-small & -2) < -1).reveal(), x > 0)


def test_a_large_public_array_is_sent_once(secure, monkeypatch):
    sent, submit = [], secure.submit

    def counting(job, publics, *rest):
        sent.append(sum(raw.size for raw in publics))
        return submit(job, publics, *rest)

    monkeypatch.setattr(secure, "submit", counting)
    x, values = np.eye(80), np.random.default_rng(0).integers(9, size=(80, 80)).astype(float)
    for _ in range(3):
        # New weights may lie where the old ones did.
        weights, values = mt.public(values + 1), values + 1
        for view in (np.copy, np.transpose, np.copy, np.transpose):
            assert np.array_equal((mt.RttTensor(x) @ view(weights)).reveal(), view(values))
        assert sent[-4:] == [values.nbytes] * 2 + [0] * 2
    # A refused job ends the line, after which the parties may have restarted.
    with pytest.raises(mt.PartyError, match="memory"):
        np.sort(np.broadcast_to(mt.RttTensor(1.0), (2**31,))).reveal()
    assert np.array_equal((weights @ mt.RttTensor(x)).reveal(), values)
    assert sent[-1] == values.nbytes


def test_kept_public_arrays_are_bounded_and_never_stale(secure, monkeypatch):
    kept, add = [], Constants.add
    monkeypatch.setattr(Constants, "add", lambda self, x, h: kept.append(x.value.size) or add(self, x, h))
    series, zeros = mt.public(np.arange(9000.0)), mt.RttTensor(np.zeros(5000))
    assert [(zeros + series[i : i + 5000])[0].reveal() for i in range(9)] == list(range(9))
    assert kept == [5000] * 3

    edges = np.arange(5000.0)
    alias, edges.flags.writeable = edges[:], False
    for dtype, factor, expected in [("float32", 1, 10), ("float64", 1, 10), ("float64", 2, 5)]:
        alias *= factor
        assert np.histogram(mt.RttTensor([10.5], dtype), edges)[0].reveal().argmax() == expected


def test_a_table_of_numbers_and_booleans_is_shared_as_floats(secure):
    assert mt.RttTensor(np.array([[1.5, True], [2, False]], object)).reveal().tolist() == [[1.5, 1], [2, 0]]
    with pytest.raises(TypeError, match="not supported"):
        mt.RttTensor(np.array([1.5, "text"], object))
