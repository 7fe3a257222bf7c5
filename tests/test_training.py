"""The gradient API, the optimisers and mini-batches."""

import numpy as np
import pytest

import mpctensor as mt
from mpctensor.transport.streams import load_plan
from tests.checks import assert_right


def test_trees_several_arguments_and_aux(secure):
    def loss(p, y):
        return (p["a"] * p["b"][0] * y).sum(), "aux"

    parameters = {"a": np.array([1.0, 2]), "b": [np.array([3.0, 4]), np.ones(3)]}
    (value, aux), (by_p, by_y) = mt.value_and_grad(loss, (0, 1), has_aux=True)(parameters, np.float64(2))
    assert aux == "aux"
    for got, expected in zip(
        mt.reveal(value, by_p["a"], *by_p["b"], by_y), [22, [6, 8], [2, 4], [0, 0, 0], 11], strict=True
    ):
        assert_right(got, np.array(expected, float))


def test_second_derivative_stop_gradient_and_a_reveal_inside(secure):
    x = np.float64(0.5)
    assert_right(mt.grad(mt.grad(lambda x: np.sin(x) * x))(x).reveal(), 2 * np.cos(x) - x * np.sin(x))
    assert_right(mt.grad(lambda x: mt.stop_gradient(x) * x)(x).reveal(), x)
    assert_right(mt.grad(lambda x: (y := np.exp(x * x)) * float(y.reveal() > 0))(x).reveal(), np.exp(0.25))


def test_a_custom_gradient_sees_the_true_cotangent(secure):
    @mt.custom_gradient
    def clipped(x):
        return x, lambda g: g.clip(-0.25, 0.25)

    got = mt.grad(lambda x: (clipped(x) * np.float32([0.5, 8, -8, 0])).mean())(np.ones(4, np.float32))
    assert_right(got.reveal(), [0.125, 0.25, -0.25, 0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (mt.rtt_relu, [0, 0, 1, 1]),
        (mt.rtt_abs, [-1, 0, 1, 1]),
        (lambda x: mt.rtt_maximum(x, 0), [0, 1, 1, 1]),
        (lambda x: mt.rtt_minimum(2, x), [1, 1, 0, 0]),
        (lambda x: mt.rtt_clip_by_value(x, 0, 2), [0, 1, 1, 1]),
        (mt.rtt_max, [0, 0, 0.5, 0.5]),
        (lambda x: mt.rtt_max_pool(x.reshape(1, 2, 2, 1), 2, 2, "VALID"), [0, 0, 1, 0]),
        (lambda x: mt.rtt_floor(x) + mt.rtt_sign(x) + mt.rtt_step(x) + x // 2, [0, 0, 0, 0]),
    ],
)
def test_ties_and_kinks_follow_tensorflow(secure, function, expected):
    assert_right(mt.grad(lambda x: function(x).sum())(np.float32([-1, 0, 2, 2])).reveal(), np.array(expected, float))


def test_the_backward_pass_reuses_the_forward_one(secure):
    x = mt.RttTensor(np.ones(4096, np.float32))
    mt.evaluate(x)
    with mt.profile() as profile:
        mt.evaluate(mt.value_and_grad(lambda x: mt.rtt_relu(x).sum())(x))
    assert profile.ops["gradient of rtt_relu"].rounds == 1


def test_the_gradient_of_a_large_mean_keeps_its_digits(secure):
    x = np.float32(np.random.default_rng(0).normal(size=(100_000, 2)))
    got = mt.grad(lambda w: np.tanh(x @ w).mean())(np.float32([0.5, -1])).reveal()
    assert_right(got, ((1 - np.tanh(x @ [0.5, -1]) ** 2) @ x) / len(x))


def reference_steps(optimizer, gradients, rate):
    w, m, v = 0, 0, 0
    for t, g in enumerate(gradients, 1):
        if optimizer == "SGD":
            m = 0.9 * m + g
            w = w - rate * m
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w = w - rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return w


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "size", "rate"), [("SGD", 1, 1e-7), ("SGD", 2**-12, 1e-3), ("Adam", 2**-17, 1e-3), ("Adam", 1e3, 1e-6)]
)
def test_small_gradients_and_rates_do_not_vanish(secure, dtype, name, size, rate):
    gradients = np.random.default_rng(0).integers(1, 9, (25, 6)) * size * np.array([1, -1, 1, -1, 1, 0])
    optimizer, w = mt.optim.SGD(rate, 0.9) if name == "SGD" else mt.optim.Adam(rate), np.zeros(6, dtype)
    for g in gradients:
        w = optimizer.step(w, mt.RttTensor(g, dtype))
    np.testing.assert_allclose(w.reveal(), reference_steps(name, gradients, rate), rtol=5e-3)


def test_a_diverging_run_raises(secure):
    w, sgd = np.ones(3, np.float32), mt.optim.SGD(10)
    for _ in range(12):
        w = sgd.step(w, mt.grad(lambda w: (w * w).sum())(w))
    with pytest.raises(mt.RangeError):
        w.reveal()


def test_batches_keep_rows_together_and_reshuffle(secure):
    x, y = mt.RttTensor(np.arange(50.0)[:, None] * [1, 2]), mt.RttTensor(np.arange(50))
    epochs = [[mt.reveal(*batch) for batch in mt.optim.batches(x, y, size=16)] for _ in range(2)]
    assert [len(labels) for _, labels in epochs[0]] == [16, 16, 16, 2]
    assert all(np.array_equal(rows, labels[:, None] * [1, 2]) for rows, labels in epochs[0])
    first, second = (np.concatenate([labels for _, labels in epoch]) for epoch in epochs)
    assert sorted(first) == list(range(50))
    assert not np.array_equal(first, second)


def test_a_repeated_step_is_the_same_program_and_holds_no_more(secure, monkeypatch):
    jobs, exchange = [], secure._exchange
    monkeypatch.setattr(secure, "_exchange", lambda job, *rest: jobs.append(job) or exchange(job, *rest))
    w, x, adam = np.ones(3, np.float32), mt.RttTensor(np.eye(3, dtype=np.float32)), mt.optim.Adam()
    for _ in range(8):
        w = adam.step(w, mt.grad(lambda w: np.tanh(x @ w).sum())(w))
    assert len({job.compute.graph.program for job in jobs[3:]}) == 1
    assert load_plan(jobs[-1].compute.graph.program) is load_plan(jobs[-2].compute.graph.program)
    assert all(len(job.compute.graph.keep) == len(job.release) for job in jobs[3:])
