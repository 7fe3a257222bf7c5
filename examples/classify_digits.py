"""Classify handwritten digits. The three parties see neither the images nor the weights."""

import mpctensor as mt
from mpctensor import digits

images, labels, weights = digits.load()

with mt.local():
    w = {name: mt.RttTensor(value) for name, value in weights.items()}
    x = mt.rtt_conv2d(mt.RttTensor(images), w["filters"], padding="SAME")
    x = mt.rtt_fused_batch_norm(x, w["scale"], w["offset"], w["mean"], w["variance"], is_training=False)[0]
    x = mt.rtt_relu(mt.rtt_max_pool(x, 2, 2, "VALID"))
    probabilities = mt.rtt_softmax(x.reshape(len(x), -1) @ w["dense"] + w["bias"]).reveal()

print(f"accuracy {(probabilities.argmax(1) == labels).mean():.1%} on {len(labels)} digits")
