"""Activations, normalisations, losses and resampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mpctensor.graph.kinds import FLOAT32, WIDE, wider
from mpctensor.ops.convolution import Slide, average_pool
from mpctensor.ops.core import apply, cast, constant, floats, kind, undefined_where, with_gradient
from mpctensor.ops.elementwise import assume_within, quotient, where
from mpctensor.ops.masks import is_stand_in, with_finite_masks, with_masks_restored
from mpctensor.ops.shapes import pad, picked, sum_to_shape
from mpctensor.ops.transcendental import curve, exp_of_nonpositive, root_of_nonnegative
from mpctensor.tensor import RttTensor


def _shifted_exponentials(x: Any, axis: int) -> tuple[RttTensor, RttTensor, RttTensor, RttTensor]:
    """The logits with finite masks, those less their maximum, the exponentials of these, and their sum."""
    (x,) = floats(x)
    x, replaced = with_finite_masks(x)
    length = x.shape[normalize_axis_index(axis, x.ndim)]
    peak = x.max(axis, keepdims=True) if length else x.sum(axis, keepdims=True)
    shifted = x - peak
    if replaced:
        # In a row that is all mask, a finite mask swallows the logits, and an infinite one leaves no answer.
        empty = is_stand_in(peak)
        shifted = undefined_where(empty, shifted) if -np.inf in replaced else where(empty, 0, shifted)
    # The rounding errors of a long row add up, so its terms get more bits.
    terms = exp_of_nonpositive(shifted, extra_bits=max(0, length.bit_length() - 5))
    return x, shifted, terms, terms.sum(axis, keepdims=True)


def softmax(x: Any, axis: int = -1) -> RttTensor:
    x, _, terms, total = _shifted_exponentials(x, axis)
    inverse = quotient(constant(1, kind(x)), total, kind(x), size=1, positive=True)
    result = terms * assume_within(inverse, 0)
    return with_gradient(result, [x], lambda g: [result * (g - (g * result).sum(axis, keepdims=True))])


def log_softmax(x: Any, axis: int = -1) -> RttTensor:
    """A masked element's result is itself a mask."""
    (given,) = floats(x)
    x, shifted, terms, total = _shifted_exponentials(given, axis)

    def backward(g: RttTensor) -> list[RttTensor | None]:
        return [g - terms * quotient(g.sum(axis, keepdims=True), total, kind(x), positive=True)]

    return with_masks_restored(with_gradient(shifted - apply("log", total), [x], backward), with_finite_masks(given)[1])


def elu(x: Any, alpha: float = 1.0) -> RttTensor:
    (x,) = floats(x)
    positive = x > 0
    return where(positive, x, alpha * (exp_of_nonpositive(where(positive, 0, x)) - 1))


def selu(x: Any, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> RttTensor:
    return gamma * elu(x, alpha)


def normalize_with(x: RttTensor, mean: RttTensor, variance: RttTensor, scale: RttTensor, epsilon: float) -> RttTensor:
    """`(x - mean) * scale / sqrt(variance + epsilon)`."""
    of, shifted = kind(x), cast(variance, WIDE) + epsilon
    factor = quotient(cast(scale, WIDE), root_of_nonnegative(shifted, of), wider(of), positive=True)
    return cast(cast(x - mean, wider(of)) * undefined_where(shifted <= 0, factor), of)


def local_response(x: RttTensor, window: Slide, bias: float, alpha: float, beta: float) -> RttTensor:
    """`x / (bias + alpha * sum of squares in the window) ** beta`."""
    (x,) = floats(x)
    wide = cast(x, WIDE)
    widths = [(window.before, window.after) if axis == window.axis else (0, 0) for axis in range(x.ndim)]
    base = bias + alpha * window.size * average_pool(pad(wide * wide, widths), [Slide(window.axis, window.size)])
    # The root of the base is in range even where the base itself is not.
    inner = wider(FLOAT32)
    half_power = apply("exp", cast(apply("log", base) * (beta / 2), inner), attrs=(16, False))
    root = cast(half_power, WIDE)
    result = quotient(x, root * root, kind(x), positive=True)
    known = not isinstance(bias, RttTensor) and not isinstance(alpha, RttTensor)
    return result if known and bias > 0 and alpha >= 0 else undefined_where(base <= 0, result)


def sigmoid_cross_entropy(labels: Any, logits: Any) -> RttTensor:
    labels, logits = floats(labels, logits)
    result = curve("softplus", logits) - logits * labels

    def backward(g: RttTensor) -> list[RttTensor | None]:
        by_logits = g * (curve("sigmoid", logits) - labels)
        return [sum_to_shape(-g * logits, labels.shape), sum_to_shape(by_logits, logits.shape)]

    return with_gradient(result, [labels, logits], backward)


def resample(x: RttTensor, axis: int, sources: np.ndarray, weights: np.ndarray) -> RttTensor:
    """Output `i` along `axis` is the sum over `j` of `weights[i, j] * x[sources[i, j]]`."""
    (x,) = floats(x)
    if weights.shape[1] == 1 and (weights == 1).all():
        return picked(x, axis, sources[:, 0])
    shape: Sequence[int] = weights.shape + (1,) * (x.ndim - axis - 1)
    # Neighbours of opposite sign may cancel, so the weights need more digits than the result.
    terms = cast(picked(x, axis, sources), WIDE) * constant(weights.reshape(shape), WIDE)
    return cast(terms.sum(axis + 1), kind(x))


def interpolate(x: RttTensor, axis: int, positions: np.ndarray) -> RttTensor:
    """Linear interpolation at fractional indices, which are clamped to the axis."""
    positions = np.clip(positions, 0, x.shape[axis] - 1)
    sources = np.stack([np.floor(positions), np.ceil(positions)], 1).astype(np.int64)
    return resample(x, axis, sources, np.stack([1 - positions % 1, positions % 1], 1))
