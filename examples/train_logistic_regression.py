"""Logistic regression on 30 raw columns of very different sizes, standardised on shares."""

import sys

import numpy as np
from rich.progress import track

import mpctensor as mt


def make_data(rows):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, 30))
    labels = signal @ rng.normal(0, 0.4, 30) + rng.logistic(size=rows) > 0
    return (signal + rng.normal(0, 3, 30)) * np.logspace(-2, 6, 30), labels


def loss(model, x, y):
    return mt.rtt_sigmoid_cross_entropy_with_logits(y, x @ model["w"] + model["b"]).mean()


def train(x, y, epochs=2):
    """Returns a function that scores raw rows."""
    mean, std = x.mean(0), x.std(0)
    x, y = ((x - mean) / std).astype(np.float32), y.astype(np.float32)
    model, sgd = {"w": np.zeros(30, np.float32), "b": np.float32(0)}, mt.optim.SGD(0.3, momentum=0.8)
    for _ in track(range(epochs), "Training"):
        for batch in mt.optim.batches(x, y, size=len(x) // 25):
            model = sgd.step(model, mt.grad(loss)(model, *batch))
    return lambda rows: (rows - mean) / std @ model["w"] + model["b"]


if __name__ == "__main__":
    columns, labels = make_data(int(sys.argv[1]) if sys.argv[1:] else 100_000)
    with mt.local():
        x, y = mt.RttTensor(columns), mt.RttTensor(labels)
        print(f"accuracy {((train(x, y)(x) > 0) == y).mean().reveal():.1%}")
