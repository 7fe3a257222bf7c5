"""The demo's network, with trained weights and held-out digits. `examples/train_demo_weights.py` makes them."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np

import mpctensor as mt

CREDIT = (
    "Digits: E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits,\n"
    "UCI Machine Learning Repository (CC BY 4.0), as shipped with scikit-learn."
)


def load() -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Images of shape (n, 8, 8, 1), their labels, and the weights."""
    with files(__name__).joinpath("digits.npz").open("rb") as file:
        arrays = dict(np.load(file))
    return arrays.pop("images"), arrays.pop("labels"), arrays


def logits(images: Any, w: Mapping[str, Any], training: bool = False) -> Any:
    x = mt.rtt_conv2d(images, w["filters"], padding="SAME")
    x = mt.rtt_fused_batch_norm(x, w["scale"], w["offset"], w.get("mean"), w.get("variance"), is_training=training)[0]
    x = mt.rtt_relu(mt.rtt_max_pool(x, 2, 2, "VALID"))
    return x.reshape(len(x), -1) @ w["dense"] + w["bias"]


def classify(images: Any, weights: Mapping[str, Any]) -> Any:
    return mt.rtt_softmax(logits(images, weights))
