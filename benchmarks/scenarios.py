"""Whole jobs at full size, each checked against NumPy or scikit-learn.

python -m benchmarks.scenarios [NAME ...]
"""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model, metrics, pipeline, preprocessing

import mpctensor as mt
from benchmarks.time_ours import memory, parties
from examples import pooled_statistics, train_cnn, train_logistic_regression


def best_time(action: Callable[[], Any], repeat: int = 5) -> float:
    times = []
    for _ in range(repeat + 1):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def overheads() -> str:
    script = "import mpctensor as mt; mt.local(); (mt.RttTensor(1.0) + 1).reveal()"
    start = best_time(lambda: subprocess.run([sys.executable, "-c", script], check=True), 2)
    array = np.ones(10**7, np.float32)
    x, scalar = mt.RttTensor(array), mt.RttTensor(np.float32(2))
    mt.evaluate(x, scalar)
    rates = [10 / best_time(action, 3) for action in (lambda: mt.evaluate(mt.RttTensor(array)), x.reveal)]
    ops = {"x + x": np.add, "x * x": np.multiply, "x < x": np.less}
    jobs = ", ".join(
        f"{name} {best_time(lambda op=op: op(scalar, scalar).reveal(), 50) * 1e3:.1f} ms" for name, op in ops.items()
    )
    return f"script with mt.local() {start:.1f} s; share {rates[0]:.0f} and reveal {rates[1]:.0f} million/s; {jobs}"


def statistics() -> str:
    data = pooled_statistics.make_data(10**6)
    found = mt.reveal(*pooled_statistics.statistics(*map(mt.RttTensor, data)).values())
    pairs = zip(found, pooled_statistics.statistics(*data).values(), strict=True)
    return f"relative error {max(np.abs(got / expected - 1).max() for got, expected in pairs):.1e}"


def solve() -> str:
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=(100, 100)))
    a, b = left * np.geomspace(1, 1e-3, 100) @ right, rng.normal(size=100)
    expected = np.linalg.solve(a, b)
    error = np.abs(np.linalg.solve(mt.RttTensor(a), b).reveal() - expected) / np.maximum(1, np.abs(expected))
    return f"100 x 100, condition number 1e3: error {error.max():.1e}"


def sort_scaling() -> str:
    tensors = [mt.RttTensor(np.random.default_rng(0).normal(size=n), np.float32) for n in (20_000, 200_000)]
    mt.evaluate(tensors)
    small, large = (best_time(lambda x=x: mt.evaluate(np.sort(x)), 2) for x in tensors)
    return f"200,000 rows take {large / small:.1f} times as long as 20,000"


def logistic() -> str:
    x, y = train_logistic_regression.make_data(100_000)
    shared = mt.RttTensor(x)
    ours = train_logistic_regression.train(shared, mt.RttTensor(y))(shared).reveal()
    theirs = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()).fit(x, y)
    areas = [metrics.roc_auc_score(y, scores) for scores in (ours, theirs.decision_function(x))]
    return f"AUC {areas[0]:.5f}, scikit-learn's {areas[1]:.5f}"


def cnn() -> str:
    def accuracy(seed: int, optimizer: Any) -> float:
        return float(train_cnn.train(train_cnn.initial_weights(seed), optimizer(), epochs=4, shuffle=False))

    gaps = []
    for optimizer in (lambda: mt.optim.SGD(0.1, 0.9), lambda: mt.optim.Adam(0.01)):
        for seed in range(5):
            secure = accuracy(seed, optimizer)
            with mt.plaintext():
                gaps.append(100 * abs(secure - accuracy(seed, optimizer)))
    return f"largest gap to plaintext in five runs: SGD {max(gaps[:5]):.2f} points, Adam {max(gaps[5:]):.2f}"


def long_loop(local: Any) -> str:
    x, w, used = mt.RttTensor(np.random.default_rng(0).normal(size=(256, 50)), np.float32), np.zeros(50, np.float32), {}
    sgd = mt.optim.SGD(0.1, 0.9)
    for step in range(1, 1001):
        w = sgd.step(w, mt.grad(lambda w: mt.rtt_softplus(x @ w).mean())(w))
        if step in (100, 1000):
            used[step] = memory(local, "VmRSS")
    return f"{used[100]:.0f} MB after 100 steps, {used[1000]:.0f} MB after 1,000"


def large_sum() -> str:
    return f"100 million ones add up to {mt.RttTensor(np.ones(10**8, np.float32)).sum().reveal():.0f}"


SCENARIOS = overheads, statistics, solve, sort_scaling, logistic, cnn, long_loop, large_sum

if __name__ == "__main__":
    for scenario in SCENARIOS:
        if scenario.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with parties() as local:
                started = time.perf_counter()
                outcome = long_loop(local) if scenario is long_loop else scenario()
                print(f"{scenario.__name__}: {outcome} ({time.perf_counter() - started:.1f} s, {memory(local):.0f} MB)")
