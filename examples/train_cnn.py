"""Train a small CNN on secret digits. Needs scikit-learn for the data. An argument sets the number of epochs."""

import sys

import numpy as np
from rich.progress import track
from sklearn.datasets import load_digits

import mpctensor as mt


def load_data():
    data, order = load_digits(), np.random.default_rng(0).permutation(1797)
    return np.float32(data.images[order, ..., None] / 16), np.eye(10, dtype=np.float32)[data.target[order]]


def initial_weights(seed):
    rng = np.random.default_rng(seed)
    return [np.float32(rng.normal(0, size, shape)) for size, shape in ((0.4, (3, 3, 1, 8)), (0.1, (128, 10)), (0, 10))]


def logits(weights, images):
    x = mt.rtt_relu(mt.rtt_max_pool(mt.rtt_conv2d(images, weights[0], padding="SAME"), 2, 2, "VALID"))
    return x.reshape(len(x), -1) @ weights[1] + weights[2]


def loss(weights, images, targets):
    return mt.rtt_categorical_crossentropy(targets, logits(weights, images), from_logits=True).mean()


def train(weights, optimizer, epochs, shuffle=True):
    """Returns the accuracy on held-out digits."""
    images, targets = map(mt.RttTensor, load_data())
    for _ in track(range(epochs), "Training"):
        for batch in mt.optim.batches(images[:1280], targets[:1280], size=64, shuffle=shuffle):
            weights = optimizer.step(weights, mt.grad(loss)(weights, *batch))
    return (logits(weights, images[1280:]).argmax(1) == targets[1280:].argmax(1)).mean().reveal()


if __name__ == "__main__":
    with mt.local():
        accuracy = train(initial_weights(0), mt.optim.Adam(0.01), int(sys.argv[1]) if sys.argv[1:] else 8)
    print(f"held-out accuracy {accuracy:.1%}")
