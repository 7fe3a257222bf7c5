"""Small ONNX models, written in ONNX's text format."""

import numpy as np
import onnx


def build(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    return model


def normal(*shape, seed=0):
    return np.float32(np.random.default_rng(seed).normal(size=shape))


def two_layers():
    """The model and the same in NumPy."""
    w, b, v = normal(4, 6), normal(6, seed=1), normal(6, 2, seed=2)
    text = "(float[n, 4] x) => (float[n, 2] y) { h = Gemm(x, w, b) r = Relu(h) y = MatMul(r, v) }"
    return build(text, w=w, b=b, v=v), lambda x: np.maximum(x @ w.astype(float) + b, 0) @ v
