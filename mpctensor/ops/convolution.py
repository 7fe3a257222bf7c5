"""Convolution and pooling over any number of spatial axes, with channels last."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from mpctensor.ops.core import apply, constant, floats, kind, numbers, with_gradient
from mpctensor.ops.elementwise import maximum
from mpctensor.ops.shapes import flip, moveaxis, picked, reshaped, sliced, spread, transposed
from mpctensor.tensor import RttTensor


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    axis: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __post_init__(self) -> None:
        if min(self.size, self.stride, self.dilation) < 1 or min(self.before, self.after) < 0:
            raise ValueError("window sizes, strides and dilations must be positive, and padding not negative")

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: int) -> int:
        if length + self.before + self.after < self.reach:
            raise ValueError(f"a window of {self.reach} does not fit an axis of {length} with its padding")
        return (length + self.before + self.after - self.reach) // self.stride + 1

    def places(self, length: int) -> np.ndarray:
        """The index of each window's (rows) elements (columns). Those out of range are padding."""
        starts = np.arange(self.positions(length)) * self.stride - self.before
        return starts[:, None] + np.arange(self.size) * self.dilation

    def padded_to_same(self, length: int, extra_before: bool = False) -> "Slide":
        """With the padding that gives `ceil(length / stride)` windows."""
        total = max(0, (-(-length // self.stride) - 1) * self.stride + self.reach - length)
        before = (total + extra_before) // 2
        return Slide(self.axis, self.size, self.stride, self.dilation, before, total - before)


def _windows(x: RttTensor, slides: Sequence[Slide]) -> RttTensor:
    starts, shape = [0] * x.ndim, list(x.shape)
    for slide in slides:
        slide.positions(x.shape[slide.axis])
        starts[slide.axis] = slide.before
        shape[slide.axis] += slide.before + slide.after
    attrs = tuple(n for s in slides for n in (s.axis, s.size, s.stride, s.dilation))
    return apply("windows", spread(x, starts, shape), attrs=attrs)


def _grouped(x: RttTensor, groups: int) -> RttTensor:
    return reshaped(x, (*x.shape[:-1], groups, x.shape[-1] // groups))


def _patches(x: RttTensor, slides: Sequence[Slide], groups: int) -> RttTensor:
    """A view with axes (group, batch, *positions, *window, channel)."""
    d = len(slides)
    windows = _windows(_grouped(apply("settle", x), groups), slides)
    return transposed(windows, [d + 1, *range(d + 1), *range(d + 3, 2 * d + 3), d + 2])


def _ungrouped(x: RttTensor) -> RttTensor:
    return reshaped(moveaxis(x, 0, -2), (*x.shape[1:-1], x.shape[0] * x.shape[-1]))


def convolve(x: RttTensor, filters: RttTensor, slides: Sequence[Slide], groups: int = 1) -> RttTensor:
    """Cross-correlate `x[batch, *space, in]` with `filters[*window, in / groups, out]`."""
    x, filters = numbers(x, filters)
    d = len(slides)
    if groups < 1 or x.shape[-1] != filters.shape[-2] * groups or filters.shape[-1] % groups:
        raise ValueError(f"an input with {x.shape[-1]} channels does not fit filters of shape {filters.shape}")
    patches = _patches(x, slides, groups)
    result = _ungrouped(apply("contract", patches, moveaxis(_grouped(filters, groups), -2, 0), attrs=(1, d + 1)))

    def backward(g: RttTensor) -> list[RttTensor | None]:
        by_window = transposed(patches, [0, *range(d + 2, 2 * d + 3), *range(1, d + 2)])
        by_filters = apply("contract", by_window, moveaxis(_grouped(g, groups), -2, 0), attrs=(1, d + 1))
        return [convolve_transposed(g, filters, slides, groups, x.shape[1:-1]), _ungrouped(by_filters)]

    return with_gradient(result, [x, filters], backward)


def convolve_transposed(
    y: RttTensor, filters: RttTensor, slides: Sequence[Slide], groups: int, space: Sequence[int]
) -> RttTensor:
    """The adjoint of `convolve` in its input, whose spatial shape is `space`."""
    d = len(slides)
    # Stretch y by the strides, so that a convolution with the mirrored filters lands on the padded input.
    lengths = [n + s.before + s.after + s.reach - 1 for s, n in zip(slides, space, strict=True)]
    starts, steps = [0, *(s.reach - 1 for s in slides), 0], [1, *(s.stride for s in slides), 1]
    stretched = spread(apply("settle", y), starts, [len(y), *lengths, y.shape[-1]], steps)
    crop = [slice(s.before, s.before + n + s.reach - 1) for s, n in zip(slides, space, strict=True)]
    swapped = transposed(_grouped(flip(filters, range(d)), groups), [*range(d), d + 2, d + 1, d])
    mirrored = reshaped(swapped, (*swapped.shape[:-2], prod(swapped.shape[-2:])))
    plain = [Slide(s.axis, s.size, dilation=s.dilation) for s in slides]
    return convolve(sliced(stretched, [slice(None), *crop, slice(None)]), mirrored, plain, groups)


def _inside(slide: Slide, length: int) -> np.ndarray:
    places = slide.places(length)
    inside = (places >= 0) & (places < length)
    if not inside.any(1).all():
        raise ValueError("a window lies wholly in the padding")
    return inside


def max_pool(x: RttTensor, slides: Sequence[Slide]) -> RttTensor:
    """One axis at a time, which compares less than whole windows would. The first of a tie wins."""
    for slide in sorted(slides, key=lambda slide: -slide.axis):
        length = x.shape[slide.axis]
        places, inside = slide.places(length), _inside(slide, length)
        # Padding repeats an element of the same window.
        first = np.take_along_axis(places, inside.argmax(1)[:, None], 1)
        entries = [picked(x, slide.axis, column) for column in np.where(inside, places, first).T]
        while len(entries) > 1:
            entries = [*map(maximum, entries[0::2], entries[1::2]), *entries[len(entries) // 2 * 2 :]]
        x = entries[0]
    return x


def average_pool(x: RttTensor, slides: Sequence[Slide]) -> RttTensor:
    """Padding does not count."""
    (x,) = floats(x)
    share = np.ones((1,) * x.ndim)
    for slide in slides:
        fraction = _inside(slide, x.shape[slide.axis]).mean(1)
        if fraction.min() < 1:
            share = share * fraction.reshape([-1 if axis == slide.axis else 1 for axis in range(x.ndim)])
    windows = _windows(x, slides)
    axes = tuple(range(x.ndim, windows.ndim))
    if share.min() == 1:
        return windows.mean(axes)
    return windows.sum(axes) * constant(1 / (share * prod(slide.size for slide in slides)), kind(x))
