"""Private image classification: python classify_image.py resnet18.onnx photo.jpg. Needs pillow."""

import sys

import numpy as np
from PIL import Image, ImageOps

import mpctensor as mt

model = mt.load_onnx(sys.argv[1])
photo = np.asarray(ImageOps.fit(Image.open(sys.argv[2]).convert("RGB"), (224, 224))) / 255
pixels = ((photo - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]

with mt.local():
    (logits,) = model.run({model.inputs[0].name: pixels}).values()
    probabilities, classes = mt.reveal(*mt.rtt_top_k(mt.rtt_softmax(logits[0]), 3))

for label, probability in zip(classes, probabilities, strict=True):
    print(f"ImageNet class {label}: {probability:.1%}")
