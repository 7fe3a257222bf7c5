"""Train a recurrent network on secret sequences, to tell rising from falling. An argument sets the epochs."""

import sys

import numpy as np
from rich.progress import track

import mpctensor as mt

rng = np.random.default_rng(0)
rising = rng.random(640) < 0.5
series = np.float32(np.outer(np.where(rising, 1, -1), np.linspace(-0.7, 0.7, 8)) + rng.normal(0, 0.5, (640, 8)))
shapes = {"input": (1, 8), "hidden": (8, 8), "output": (8,)}
weights = {name: np.float32(rng.normal(0, 0.3, shape)) for name, shape in shapes.items()}


def score(w, x):
    state = mt.rtt_zeros((len(x), 8))
    for step in range(x.shape[1]):
        state = np.tanh(x[:, step, None] @ w["input"] + state @ w["hidden"])
    return state @ w["output"]


def loss(w, x, y):
    return mt.rtt_sigmoid_cross_entropy_with_logits(y, score(w, x)).mean()


with mt.local():
    x, y, adam = mt.RttTensor(series), mt.RttTensor(rising), mt.optim.Adam(0.03)
    for _ in track(range(int(sys.argv[1]) if sys.argv[1:] else 5), "Training"):
        for batch in mt.optim.batches(x[:512], y[:512], size=64):
            weights = adam.step(weights, mt.grad(loss)(weights, *batch))
    print(f"held-out accuracy {((score(weights, x[512:]) > 0) == y[512:]).mean().reveal():.1%}")
