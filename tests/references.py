"""TensorFlow's ops as plain loops and formulas, sharing no code with the product."""

import numpy as np


def same_padding(length, reach, stride):
    total = max((-(-length // stride) - 1) * stride + reach - length, 0)
    return total // 2, total - total // 2


def windows(x, size, strides, padding, dilations=(1, 1), fill=0.0):
    """NHWC windows, with axes (n, h, w, i, j, c)."""
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilations, strict=True)]
    if padding == "SAME":
        padding = [same_padding(*spec) for spec in zip(x.shape[1:3], reach, strides, strict=True)]
    if padding != "VALID":
        x = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    rows = [
        [
            x[:, i : i + reach[0] : dilations[0], j : j + reach[1] : dilations[1]]
            for j in range(0, x.shape[2] - reach[1] + 1, strides[1])
        ]
        for i in range(0, x.shape[1] - reach[0] + 1, strides[0])
    ]
    return np.moveaxis(np.array(rows), 2, 0)


def conv2d(x, w, strides=(1, 1), padding="VALID", dilations=(1, 1)):
    return np.einsum("nhwijc,ijco->nhwo", windows(x, w.shape[:2], strides, padding, dilations), w)


def depthwise(x, w, strides, padding):
    y = np.einsum("nhwijc,ijcm->nhwcm", windows(x, w.shape[:2], strides, padding), w)
    return y.reshape(*y.shape[:3], -1)


def pool(reduce, x, size, strides, padding):
    return reduce(windows(x.astype(float), size, strides, padding, fill=np.nan), axis=(3, 4))


def in_nchw(function):
    return lambda x, *rest: function(x.transpose(0, 2, 3, 1), *rest).transpose(0, 3, 1, 2)


def normalized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def local_response(x, radius, bias, alpha, beta):
    sums = [(x[..., max(0, c - radius) : c + radius + 1] ** 2).sum(-1) for c in range(x.shape[-1])]
    return x / (bias + alpha * np.stack(sums, -1)) ** beta


def resize(x, size, align_corners):
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        places = np.linspace(0, old - 1, new) if align_corners else np.arange(new) * old / new
        x = np.apply_along_axis(lambda row, places=places: np.interp(places, np.arange(len(row)), row), axis, x)
    return x


def segment_sum(data, ids, count):
    return np.stack([data[ids == segment].sum(0) for segment in range(count)])


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x
