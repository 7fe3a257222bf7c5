"""Train the demo's network in plaintext, and write mpctensor/digits/digits.npz. Needs scikit-learn."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import mpctensor as mt
from mpctensor import digits

rng = np.random.default_rng(0)
data = load_digits()
images, labels = np.float32(data.images[..., None] / 16), data.target
held_out, train = np.split(rng.permutation(len(images)), [360])
weights = {
    "filters": rng.normal(0, 0.3, (3, 3, 1, 16)),
    "scale": np.ones(16),
    "offset": np.zeros(16),
    "dense": rng.normal(0, 0.05, (256, 10)),
    "bias": np.zeros(10),
}


def loss(w, rows):
    scores = digits.logits(images[rows], w, training=True)
    return mt.rtt_categorical_crossentropy(np.eye(10)[labels[rows]], scores, from_logits=True).mean()


with mt.plaintext():
    adam = mt.optim.Adam(0.005)
    for _ in range(30):
        for rows in np.array_split(rng.permutation(train), 24):
            weights = adam.step(weights, mt.grad(loss)(weights, rows))
    features = mt.rtt_conv2d(images[train], weights["filters"], padding="SAME")
    weights |= {"mean": features.mean((0, 1, 2)), "variance": features.var((0, 1, 2))}
    trained = {name: np.float32(value.reveal()) for name, value in weights.items()}

path = Path(digits.__file__).with_name("digits.npz")
np.savez_compressed(path, images=images[held_out], labels=labels[held_out], **trained)
