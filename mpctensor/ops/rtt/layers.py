"""The layers and losses of neural networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mpctensor.ops import convolution, networks, statistics
from mpctensor.ops.convolution import Slide
from mpctensor.ops.core import floats, lift
from mpctensor.ops.elementwise import where
from mpctensor.ops.masks import with_finite_masks
from mpctensor.ops.reductions import axes_of, count_of
from mpctensor.ops.rtt.naming import op
from mpctensor.ops.shapes import as_ints, moveaxis, reshaped
from mpctensor.ops.transcendental import log
from mpctensor.tensor import RttTensor


def _channel_axis(data_format: str | None) -> int:
    if data_format not in (None, "NHWC", "NCHW"):
        raise ValueError(f"data_format must be 'NHWC' or 'NCHW', not {data_format!r}")
    return 1 if data_format == "NCHW" else -1


def _image(x: Any, data_format: str | None) -> RttTensor:
    """With channels last."""
    if (x := lift(x)).ndim != 4:
        raise ValueError(f"the input must have four axes, not shape {x.shape}")
    return moveaxis(x, _channel_axis(data_format), -1)


def _per_axis(value: Any, data_format: str | None, what: str) -> list[int]:
    """One, two or four numbers, as four in NHWC order."""
    numbers = list(as_ints(1 if value is None else value, what))
    if len(numbers) in (1, 2):
        return [1, numbers[0], numbers[-1], 1]
    if len(numbers) != 4:
        raise ValueError(f"{what} must have 1, 2 or 4 entries")
    numbers.append(numbers.pop(_channel_axis(data_format)))
    return numbers


def _slides(
    x: RttTensor, sizes: Sequence[int], strides: Any, dilations: Any, padding: Any, explicit: Any, data_format: Any
) -> list[Slide]:
    """For each of the four axes of an NHWC tensor."""
    steps = _per_axis(strides, data_format, "strides"), _per_axis(dilations, data_format, "dilations")
    slides = [Slide(axis, *spec) for axis, spec in enumerate(zip(sizes, *steps, strict=True))]
    if isinstance(padding, list | tuple):
        padding, explicit = "EXPLICIT", padding
    padding, explicit = str(padding).upper(), np.ravel(() if explicit is None else explicit)
    if padding not in ("SAME", "VALID", "EXPLICIT"):
        raise ValueError("padding must be 'SAME', 'VALID' or 'EXPLICIT'")
    if len(explicit) != (8 if padding == "EXPLICIT" else 0):
        raise ValueError("explicit_paddings must have 8 entries with padding='EXPLICIT', and none otherwise")
    if padding == "EXPLICIT":
        ends = zip(slides, *(_per_axis(explicit[end::2], data_format, "padding") for end in (0, 1)), strict=True)
        return [replace(slide, before=before, after=after) for slide, before, after in ends]
    return [slide.padded_to_same(x.shape[slide.axis]) for slide in slides] if padding == "SAME" else slides


def _convolve(x: RttTensor, filters: RttTensor, groups: int, *layout: Any) -> RttTensor:
    batch, *spatial, channel = _slides(x, [1, *filters.shape[:2], 1], *layout)
    if (batch, channel) != (Slide(0, 1), Slide(3, 1)):
        raise ValueError("strides, dilations and padding apply to height and width only")
    return moveaxis(convolution.convolve(x, filters, spatial, groups), -1, _channel_axis(layout[-1]))


def _filters(value: Any) -> RttTensor:
    if (filters := lift(value)).ndim != 4 or not filters.shape[2]:
        raise ValueError(f"the filter must have shape (height, width, in, out), not {filters.shape}")
    return filters


@op
def rtt_conv2d(
    input: Any,
    filter: Any,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = False,
    explicit_paddings: Any = (),
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
) -> RttTensor:
    """2-d convolution. The padding defaults to VALID. A filter with fewer input channels convolves in groups."""
    x, filters = _image(input, data_format), _filters(filter)
    layout = strides, dilations, padding or "VALID", explicit_paddings, data_format
    return _convolve(x, filters, x.shape[3] // filters.shape[2], *layout)


@op
def rtt_depthwise_conv2d(
    input: Any, filter: Any, strides: Any, padding: Any, data_format: str | None = None, dilations: Any = None
) -> RttTensor:
    """Convolves each channel with its own filters, of shape `(height, width, channels, multiplier)`."""
    x, filters = _image(input, data_format), _filters(filter)
    height, width, channels, multiplier = filters.shape
    merged = reshaped(filters, (height, width, 1, channels * multiplier))
    return _convolve(x, merged, channels, strides, dilations, padding, (), data_format)


def _pool(pool: Callable[..., RttTensor], value: Any, ksize: Any, strides: Any, padding: Any, data_format: str) -> Any:
    x = _image(value, data_format)
    slides = _slides(x, _per_axis(ksize, data_format, "ksize"), strides, 1, padding, (), data_format)
    return moveaxis(pool(x, [s for s in slides if s != Slide(s.axis, 1)]), -1, _channel_axis(data_format))


@op
def rtt_max_pool(value: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC") -> RttTensor:
    """The maximum of each window. Padding never counts as a value."""
    return _pool(convolution.max_pool, value, ksize, strides, padding, data_format)


@op
def rtt_avg_pool(value: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC") -> RttTensor:
    """The mean of each window. Padding never counts as a value."""
    return _pool(convolution.average_pool, value, ksize, strides, padding, data_format)


def _per_channel(vector: RttTensor, x: RttTensor, axis: int, what: str) -> RttTensor:
    if x.ndim < 1 + (axis == 1) or vector.shape != (x.shape[axis],):
        raise ValueError(f"{what} of shape {vector.shape} does not fit the channels of shape {x.shape}")
    return reshaped(vector, vector.shape + (1,) * (x.ndim - 2 if axis == 1 else 0))


@op
def rtt_bias_add(value: Any, bias: Any, data_format: str = "NHWC") -> RttTensor:
    """Adds a vector along the channel axis."""
    value = lift(value)
    return value + _per_channel(lift(bias), value, _channel_axis(data_format), "the bias")


@op
def rtt_fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.0001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> tuple[RttTensor, RttTensor, RttTensor, None, None]:
    """Batch norm. Returns `(y, mean, variance, None, None)`; in training that variance has Bessel's correction."""
    axis = _channel_axis(data_format)
    if not is_training and (mean is None or variance is None):
        raise ValueError("mean and variance are required unless is_training")
    x, *vectors = floats(x, scale, offset, *(() if is_training else (mean, variance)))
    names = "scale", "offset", "mean", "variance"
    scale, offset, *moments = (_per_channel(v, x, axis, what) for v, what in zip(vectors, names, strict=False))
    if not is_training:
        return (
            networks.normalize_with(x, moments[0], moments[1], scale, epsilon) + offset,
            vectors[2],
            vectors[3],
            None,
            None,
        )
    axes = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
    y = statistics.standardize(x, axes, epsilon) * scale + offset
    return y, x.mean(axes), x.var(axes, ddof=int(count_of(x, axes) > 1)), None, None


@op
def rtt_layer_norm(x: Any, gamma: Any = None, beta: Any = None, axis: Any = -1, epsilon: float = 0.001) -> RttTensor:
    """Normalises over `axis`, then scales by `gamma` and adds `beta`, which have the shape of those axes."""
    (x,) = floats(x)
    axes = axes_of(x, axis)

    def placed(value: Any) -> RttTensor:
        if (value := lift(value)).shape not in ((), tuple(x.shape[i] for i in axes)):
            raise ValueError(f"a parameter of shape {value.shape} does not fit axes {axes} of shape {x.shape}")
        return reshaped(value, [n if i in axes and value.ndim else 1 for i, n in enumerate(x.shape)])

    y = statistics.standardize(x, axes, epsilon)
    y = y if gamma is None else y * (gamma if type(gamma) in (int, float) else placed(gamma))
    return y if beta is None else y + (beta if type(beta) in (int, float) else placed(beta))


@op
def rtt_local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> RttTensor:
    """Divides by a power of the sum of squares over nearby channels."""
    window = Slide(3, 2 * depth_radius + 1, before=depth_radius, after=depth_radius)
    return networks.local_response(_image(input, "NHWC"), window, bias, alpha, beta)


@op
def rtt_resize_bilinear(images: Any, size: Any, align_corners: bool = False, half_pixel_centers: bool = False) -> Any:
    """Resizes NHWC images to `size = (height, width)`."""
    x, size = _image(images, "NHWC"), as_ints(size, "size")
    if len(size) != 2 or min(*size, *x.shape[1:3]) < 1 or (align_corners and half_pixel_centers):
        raise ValueError("size must be two positive numbers, and align_corners excludes half_pixel_centers")
    for axis, new in enumerate(size, 1):
        old, centre = x.shape[axis], 0.5 * half_pixel_centers
        step = (old - 1) / (new - 1) if align_corners and new > 1 else old / new
        x = networks.interpolate(x, axis, (np.arange(new) + centre) * step - centre)
    return x


@op
def rtt_softmax(logits: Any, axis: int | None = None) -> RttTensor:
    """`None` means the last axis. Public masks of any size, down to minus infinity, are fine."""
    return networks.softmax(logits, -1 if axis is None else axis)


@op
def rtt_log_softmax(logits: Any, axis: int | None = None) -> RttTensor:
    """The log of the softmax, without its loss of precision."""
    return networks.log_softmax(logits, -1 if axis is None else axis)


@op
def rtt_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> RttTensor:
    """Keras's loss for each row. Probabilities are scaled to sum to 1 and clipped to `[1e-7, 1 - 1e-7]`."""
    target, output = floats(target, output)
    if target.shape != output.shape:
        raise ValueError(f"target and output must have the same shape, not {target.shape} and {output.shape}")
    if from_logits:
        return -(target * networks.log_softmax(with_finite_masks(output)[0], axis)).sum(axis)
    # Subtracting logs keeps the digits that dividing a small probability would lose.
    logs = log(where(output > 0, output, 1)) - log(output.sum(axis, keepdims=True))
    return -(target * where(output > 0, logs, np.log(1e-7).item()).clip(np.log(1e-7).item(), -1e-7)).sum(axis)


@op
def rtt_sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None) -> RttTensor:
    """The logistic loss of each element."""
    if labels is None or logits is None:
        raise ValueError("both labels and logits are required")
    return networks.sigmoid_cross_entropy(labels, logits)
