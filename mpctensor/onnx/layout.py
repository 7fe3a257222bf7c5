"""Operators on shapes and indices, and resizing."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from onnx import helper

from mpctensor.graph.kinds import INT, kind_of
from mpctensor.graph.node import check_size
from mpctensor.graph.special import Array
from mpctensor.onnx.steps import operator
from mpctensor.ops import indexed, networks, shapes
from mpctensor.ops.conversion import public
from mpctensor.ops.core import cast, constant, kind
from mpctensor.ops.elementwise import where
from mpctensor.ops.numpy_api import TABLE
from mpctensor.ops.shapes import reshaped, transposed
from mpctensor.tensor import RttTensor

Tensor = RttTensor


def _given(as_input: Any, as_attribute: Any) -> Any:
    """Later opsets moved many attributes to inputs."""
    return as_attribute if as_input is None else np.ravel(as_input).tolist()


@operator("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(x.shape[start:end], INT)


@operator("Size")
def size(x: Tensor) -> Tensor:
    return constant(x.size, INT)


@operator("ConstantOfShape", structural=[0])
def constant_of_shape(lengths: Array, *, value: Any = None) -> Tensor:
    fill = value if isinstance(value, RttTensor) else public(np.float32(0) if value is None else value)
    return shapes.broadcast_to(fill.reshape(()), lengths)


@operator("Range", structural=[0, 1, 2])
def arange(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Tensor:
    check_size((int(abs((limit.item() - start.item()) / delta.item())),))
    return public(np.arange(start.item(), limit.item(), delta.item()), np.float32 if start.dtype.kind == "f" else None)


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    return constant(
        np.eye(x.shape[0], x.shape[1], k), kind_of(helper.tensor_dtype_to_np_dtype(dtype)) if dtype else kind(x)
    )


@operator("Reshape", structural=[1])
def reshape(x: Tensor, lengths: Array, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(lengths)])


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return reshaped(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@operator("Transpose")
def transpose(x: Tensor, *, perm: Any = None) -> Tensor:
    return shapes.transpose(x, perm)


@operator("Squeeze", structural=[1])
def squeeze(x: Tensor, given: Any = None, *, axes: Any = None) -> Tensor:
    return shapes.squeeze(x, _given(given, axes))


@operator("Unsqueeze", structural=[1])
def unsqueeze(x: Tensor, given: Any = None, *, axes: Any = None) -> Tensor:
    return shapes.expand_dims(x, _given(given, axes))


@operator("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    return shapes.concatenate(inputs, axis)


@operator("Split", structural=[1])
def split(x: Tensor, given: Any = None, *, outputs: int, axis: int = 0, split: Any = None, num_outputs: int = 0) -> Any:
    sizes = _given(given, split) or [-(-x.shape[axis] // outputs)] * outputs
    return shapes.split(x, np.cumsum(sizes)[:-1], axis)


@operator("Expand", structural=[1])
def expand(x: Tensor, lengths: Array) -> Tensor:
    return shapes.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(lengths)))


@operator("Tile", structural=[1])
def tile(x: Tensor, repeats: Array) -> Tensor:
    return shapes.tile(x, repeats)


@operator("Slice", structural=[1, 2, 3, 4])
def slice_(x: Tensor, *given: Any, starts: Any = None, ends: Any = None, axes: Any = None) -> Tensor:
    starts, ends, axes, steps = map(_given, (*given, *[None] * 4), (starts, ends, axes, None))
    parts = [slice(None)] * x.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        parts[axis] = slice(max(starts[i], -x.shape[axis]), ends[i], steps[i] if steps else 1)
    return shapes.sliced(x, parts)


@operator("Pad", structural=[1, 3], mode=("constant", "reflect", "edge", "wrap"))
def pad(
    x: Tensor,
    given: Any = None,
    fill: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
    pads: Any = None,
    value: Any = 0,
) -> Tensor:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[_given(axes, slice(None))] = np.reshape(_given(given, pads), (2, -1)).T

    def cropped(x: Tensor) -> Tensor:
        return shapes.sliced(x, [slice(max(0, -a), n + min(0, b)) for (a, b), n in zip(widths, x.shape, strict=True)])

    if mode == "constant":
        return cropped(shapes.pad(x, widths.clip(0), mode, value if fill is None else fill.reshape(())))
    return shapes.pad(cropped(x), widths.clip(0), mode)


@operator("Trilu", structural=[1])
def trilu(x: Tensor, k: Any = None, *, upper: int = 1) -> Any:
    return TABLE[np.triu if upper else np.tril](x, 0 if k is None else k.item())


@operator("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    split, order = ((b, b, -1), (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ((-1, b, b), (0, 1, 4, 2, 5, 3))
    return transposed(x.reshape(n, *split, h, w), order).reshape(n, c // b**2, h * b, w * b)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return indexed.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    parts = [slice(n) for n in indices.shape]
    parts[axis] = slice(None)
    return indexed.take_along_axis(shapes.sliced(x, parts), indices, axis)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return indexed.gather_nd(x, indices, batch_dims, negative=True)


def _scatter(x: Tensor, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "add":
        return x + reshaped(indexed.segment_sum(updates.ravel(), places.ravel(), x.size), x.shape)
    return reshaped(indexed.overwrite(x.ravel(), places.ravel(), updates.ravel()), x.shape)


def _flat_places(x: Tensor) -> Tensor:
    return constant(np.arange(x.size).reshape(x.shape), INT)


@operator("ScatterElements", "Scatter", reduction=("none", "add"))
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return _scatter(x, gather_elements(_flat_places(x), indices, axis=axis), updates, reduction)


@operator("ScatterND", reduction=("none", "add"))
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scatter(x, gather_nd(_flat_places(x), indices), updates, reduction)


@operator("OneHot", structural=[1])
def one_hot(indices: Tensor, depth: Array, values: Tensor, *, axis: int = -1) -> Tensor:
    index, length = cast(indices, INT), int(depth.item())
    hot = indexed.one_hot(where(index < 0, index + length, index), length)
    return where(shapes.moveaxis(hot, -1, axis), values[1], values[0])


_COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _source_positions(old: int, new: int, scale: float, mode: str) -> Array:
    index = np.arange(new)
    if mode == "align_corners":
        return index * (old - 1) / (new - 1) if new > 1 else index * 0.0
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and new == 1):
        return index / scale
    return (index + 0.5) / scale - 0.5 + (old - new / scale) / 2 * (mode == "half_pixel_symmetric")


def _kernel(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.maximum(0, 1 - distance)
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far * (distance < 2))


@operator(
    "Resize",
    structural=[1, 2, 3, "cubic_coeff_a"],
    mode=("nearest", "linear", "cubic"),
    coordinate_transformation_mode=_COORDINATES,
    nearest_mode=_ROUNDINGS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    axes: Any = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    if scales is None and sizes is None:
        raise ValueError("Resize needs opset 11 or later")
    axes = [normalize_axis_index(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths = np.array([x.shape[axis] for axis in axes])
    if sizes is None or not sizes.size:
        sizes = np.floor(np.float32(scales) * np.float32(lengths))
    elif keep_aspect_ratio_policy == "stretch":
        scales = sizes / lengths
    else:
        scales = np.full(len(axes), (min if keep_aspect_ratio_policy == "not_larger" else max)(sizes / lengths))
        sizes = np.floor(scales * lengths + 0.5)
    for axis, old, new, scale in zip(axes, lengths, map(int, sizes), scales, strict=True):
        if scale == 1:
            continue
        check_size((new,))
        positions = _source_positions(old, new, scale, coordinate_transformation_mode)
        if mode == "nearest":
            x = shapes.picked(x, axis, _ROUNDINGS[nearest_mode](positions).astype(np.int64).clip(0, old - 1))
            continue
        shrink = min(scale, 1) if antialias else 1
        radius = int(np.ceil((1 if mode == "linear" else 2) / shrink))
        sources = np.floor(positions).astype(np.int64)[:, None] + np.arange(1 - radius, radius + 1)
        weights = _kernel(np.abs(sources - positions[:, None]) * shrink, mode, cubic_coeff_a)
        weights *= (sources >= 0) & (sources < old) if exclude_outside else 1
        x = cast(networks.resample(x, axis, sources.clip(0, old - 1), weights / weights.sum(1, keepdims=True)), kind(x))
    return x
