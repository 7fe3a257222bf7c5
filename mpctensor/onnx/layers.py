"""Convolution, pooling, normalisation and softmax. ONNX puts channels first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mpctensor.onnx.layout import flatten
from mpctensor.onnx.steps import operator
from mpctensor.ops import convolution, indexed, networks, statistics
from mpctensor.ops.convolution import Slide
from mpctensor.ops.core import cast, kind
from mpctensor.ops.elementwise import where
from mpctensor.ops.reductions import axes_of
from mpctensor.ops.shapes import moveaxis, pad, reshaped, transposed
from mpctensor.ops.transcendental import rsqrt
from mpctensor.tensor import RttTensor

Tensor = RttTensor
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _slides(
    space: Sequence[int], sizes: Sequence[int], strides: Any, dilations: Any, pads: Any, auto_pad: str
) -> list[Slide]:
    """For a tensor with channels last."""
    d = len(space)
    pads = pads or [0] * 2 * d
    specs = zip(sizes, strides or [1] * d, dilations or [1] * d, pads[:d], pads[d:], strict=True)
    slides = [Slide(axis, *spec) for axis, spec in enumerate(specs, 1)]
    if auto_pad.startswith("SAME"):
        return [s.padded_to_same(n, auto_pad == "SAME_LOWER") for s, n in zip(slides, space, strict=True)]
    return slides


@operator("Conv", auto_pad=_AUTO_PADS)
def conv(
    x: Tensor,
    w: Tensor,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
    filters_last: bool = False,
) -> Tensor:
    filters = w if filters_last else transposed(w, [*range(2, w.ndim), 1, 0])
    slides = _slides(x.shape[2:], filters.shape[:-2], strides, dilations, pads, auto_pad)
    y = convolution.convolve(moveaxis(x, 1, -1), filters, slides, group)
    return moveaxis(y if bias is None else y + bias, -1, 1)


@operator("ConvTranspose", auto_pad=_AUTO_PADS)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
) -> Tensor:
    slides, space = _slides(x.shape[2:], w.shape[2:], strides, dilations, pads, "NOTSET"), []
    for i, (slide, n) in enumerate(zip(slides, x.shape[2:], strict=True)):
        full = (n - 1) * slide.stride + slide.reach + (output_padding[i] if output_padding else 0)
        if output_shape or auto_pad.startswith("SAME"):
            space.append(output_shape[i - len(slides)] if output_shape else n * slide.stride)
            cut = max(0, full - space[-1])
            before = cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2
            slides[i] = replace(slide, before=before, after=cut - before)
        else:
            space.append(full - slide.before - slide.after)
    filters = transposed(w, [*range(2, w.ndim), 1, 0])
    y = convolution.convolve_transposed(moveaxis(x, 1, -1), filters, slides, group, space)
    return moveaxis(y if bias is None else y + bias, -1, 1)


def _rounded_up(slide: Slide, length: int) -> Slide:
    """With the padding for one more window, if that one would start before the padding does."""
    start = slide.positions(length) * slide.stride
    missing = start + slide.reach - (slide.before + length + slide.after)
    partial = missing < slide.stride and start < slide.before + length
    return replace(slide, after=slide.after + missing) if partial else slide


def _pooling(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(
        x: Tensor,
        *,
        kernel_shape: Any,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        dilations: Any = None,
        pads: Any = None,
        strides: Any = None,
        count_include_pad: int = 0,
        storage_order: int = 0,
    ) -> Tensor:
        slides, x = _slides(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad), moveaxis(x, 1, -1)
        final = [_rounded_up(s, x.shape[s.axis]) for s in slides] if ceil_mode and auto_pad == "NOTSET" else slides
        if count_include_pad:
            if any(f != s and s.dilation > 1 for f, s in zip(final, slides, strict=True)):
                raise ValueError("runtimes disagree on ceil_mode together with count_include_pad and dilations")
            x = pad(x, [(0, 0), *((s.before, s.after) for s in slides), (0, 0)])
            final = [replace(f, before=0, after=f.after - s.after) for f, s in zip(final, slides, strict=True)]
        return moveaxis(pool(x, final), -1, 1)

    return run


operator("MaxPool", auto_pad=_AUTO_PADS)(_pooling(convolution.max_pool))
operator("AveragePool", auto_pad=_AUTO_PADS)(_pooling(convolution.average_pool))
operator("GlobalMaxPool")(lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True))
operator("GlobalAveragePool")(lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True))


@operator("ScaleChannels")
def scale_channels(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return moveaxis(moveaxis(x, 1, -1) * scale + bias, -1, 1)


@operator("BatchNormalization", training_mode=[0], spatial=[1])
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    return moveaxis(networks.normalize_with(moveaxis(x, 1, -1), mean, variance, scale, epsilon) + bias, -1, 1)


@operator("Standardize")
def standardize(x: Tensor, *, axes: Any, epsilon: float, centred: bool = True) -> Tensor:
    return statistics.standardize(x, axes_of(x, axes), epsilon, centred)


@operator("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: Any = (0, 2, 3)) -> Tensor:
    return standardize(x, axes=axes, epsilon=1e-18)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return scale_channels(standardize(x, axes=range(2, x.ndim), epsilon=epsilon), scale, bias)


@operator("GroupNormalization")
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    y = standardize(x.reshape(len(x), num_groups, -1), axes=2, epsilon=epsilon)
    return reshaped(scale_channels(y.reshape(len(x), len(scale), -1), scale, bias), x.shape)


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Any = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    axes = tuple(range(x.ndim)[axis:])
    y = standardize(x, axes=axes, epsilon=epsilon) * scale
    moments = (
        (x.mean(axes, keepdims=True), cast(rsqrt(x.var(axes, np.float64, keepdims=True) + epsilon), kind(x)))
        if outputs > 1
        else ()
    )
    return y if bias is None else y + bias, *moments


@operator("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Tensor:
    return standardize(x, axes=range(x.ndim)[axis:], epsilon=epsilon, centred=False) * scale


@operator("LpNormalization", p=(1, 2))
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = statistics.vector_norm(x.astype(np.float64), axis=axis, keepdims=True, ord=p)
    return cast(x / where(norm == 0, 1, norm), kind(x))


@operator("LRN")
def lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    return networks.local_response(x, Slide(1, size, before=(size - 1) // 2, after=size // 2), bias, alpha / size, beta)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return cast(moveaxis(indexed.one_hot(x.argmax(axis), x.shape[axis]), -1, axis), kind(x))


def _along_axis(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def run(x: Tensor, *, axis: int = -1, flattened: bool = False) -> Tensor:
        """Before opset 13, these worked on all axes from `axis` on."""
        return reshaped(function(flatten(x, axis=axis), 1), x.shape) if flattened else function(x, axis)

    return run


operator("Softmax")(_along_axis(networks.softmax))
operator("LogSoftmax")(_along_axis(networks.log_softmax))
operator("Hardmax")(_along_axis(_hardmax))
