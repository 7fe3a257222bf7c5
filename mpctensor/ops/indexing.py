"""`x[key]` and `x[key] = value`, by NumPy's rules."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mpctensor.graph.kinds import BOOL, INT
from mpctensor.ops.core import cast, constant, kind, known, lift, unify
from mpctensor.ops.elementwise import where
from mpctensor.ops.indexed import as_index, checked_index, gather, overwrite
from mpctensor.ops.shapes import along, broadcast_to, concatenate, moveaxis, reshaped, sliced, transposed
from mpctensor.tensor import RttTensor


def _is_secret_mask(item: Any) -> bool:
    return isinstance(item, RttTensor) and kind(item) is BOOL and not item.is_public


def _item(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, a NumPy mask or a tensor of indices."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if _is_secret_mask(item):
        raise TypeError("a secret mask as an index would reveal how many elements it picks; use np.where(mask, x, y)")
    if isinstance(item, np.integer):
        return operator.index(item)
    if not isinstance(item, RttTensor) or item.is_public:
        item = np.asarray(known(item, "an index"))
        if item.dtype == bool:
            return item
    return as_index(item)


def _axes_used(item: Any) -> int:
    return item.ndim if isinstance(item, np.ndarray) else int(item is not None and item is not Ellipsis)


class _Key(NamedTuple):
    """Slice each axis, reshape, and then gather along the axes that have indices."""

    slices: list[slice]
    shape: list[int]
    indices: dict[int, RttTensor]
    adjacent: bool


def _parse(x: RttTensor, key: tuple[Any, ...]) -> _Key:
    spare = x.ndim - sum(map(_axes_used, key))
    ellipses = sum(item is Ellipsis for item in key)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"too many indices for {x.ndim} axes" if spare < 0 else "an index can have only one ellipsis")
    advanced = any(isinstance(item, np.ndarray | RttTensor) for item in key)
    slices: list[slice] = []
    shape: list[int] = []
    indices: dict[int, RttTensor] = {}
    places = []
    for place, item in enumerate(key if ellipses else (*key, ...)):
        lengths = x.shape[len(slices) : len(slices) + (spare if item is Ellipsis else _axes_used(item))]
        if isinstance(item, slice):
            slices.append(item)
            shape.append(len(range(lengths[0])[item]))
        elif isinstance(item, int) and not advanced:
            if not -lengths[0] <= item < lengths[0]:
                raise IndexError(f"index {item} is out of bounds for axis {len(slices)} with size {lengths[0]}")
            slices.append(slice(item, item + 1 or None))
        else:
            slices += [slice(None)] * len(lengths)
            if isinstance(item, np.ndarray):
                if item.shape != lengths:
                    raise IndexError(f"a mask of shape {item.shape} does not match axes of lengths {lengths}")
                item, lengths = np.flatnonzero(item), (item.size,)
            if item is not None and item is not Ellipsis:
                indices[len(shape)] = checked_index(as_index(item), lengths[0])
                places.append(place)
            shape += [1] if item is None else lengths
    return _Key(slices, shape, indices, adjacent=not places or places[-1] - places[0] < len(places))


def _select(x: RttTensor, key: _Key) -> RttTensor:
    x = reshaped(sliced(x, key.slices), key.shape)
    return _gathered(x, key.indices, key.adjacent) if key.indices else x


def _gathered(x: RttTensor, indices: dict[int, RttTensor], adjacent: bool) -> RttTensor:
    """Index several axes at once, as one flat axis."""
    try:
        np.broadcast_shapes(*[index.shape for index in indices.values()])
    except ValueError:
        raise IndexError(f"index shapes {[i.shape for i in indices.values()]} cannot be broadcast together") from None
    first, *others = indices
    flat = indices[first]
    for axis in others:
        flat = flat * x.shape[axis] + indices[axis]
    if not others and adjacent:
        return gather(x, flat, first)
    rest = [axis for axis in range(x.ndim) if axis not in indices]
    rows = reshaped(transposed(x, [*indices, *rest]), (prod(x.shape[i] for i in indices), *(x.shape[i] for i in rest)))
    result = gather(rows, flat, 0)
    return moveaxis(result, range(flat.ndim), range(first, first + flat.ndim)) if adjacent else result


def _items(key: Any) -> tuple[Any, ...]:
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def get(x: RttTensor, key: Any) -> RttTensor:
    items = _items(key)
    parsed = _parse(x, items)
    if parsed.indices or (len(items) == x.ndim and all(type(item) is int for item in items)):
        return _select(x, parsed).copy()
    return x.view(lambda base: _select(base, parsed), lambda base, value: replaced(base, items, value))


def _pasted(x: RttTensor, block: RttTensor, spans: list[range]) -> RttTensor:
    """`x` with `block` in place of these spans of its last axes."""
    if not spans:
        return block
    axis, start, stop = x.ndim - len(spans), spans[0].start, spans[0].start + len(spans[0])
    middle = _pasted(along(x, axis, slice(start, stop)), block, spans[1:])
    if axis and middle.shape == x.shape:
        return middle
    return concatenate([along(x, axis, slice(start)), middle, along(x, axis, slice(stop, None))], axis)


def _fitted(value: RttTensor, shape: Sequence[int]) -> RttTensor:
    extra = value.ndim - len(shape)
    if extra > 0 and value.shape[:extra] == (1,) * extra:
        value = reshaped(value, value.shape[extra:])
    return broadcast_to(value, shape)


def _chosen(x: RttTensor, key: tuple[Any, ...]) -> RttTensor:
    """Which elements of `x` a key picks that has one secret mask among its slices and integers."""
    place, mask = next((place, item) for place, item in enumerate(key) if _is_secret_mask(item))
    before, after = _items(key[:place]), _items(key[place + 1 :])
    if any(isinstance(item, np.ndarray | RttTensor) for item in (*before, *after)):
        raise TypeError("a secret mask goes only with slices and integers; use np.where(mask, x, y)")
    plain = np.zeros(x.shape, bool)
    plain[(*before, *[slice(None)] * mask.ndim, *after)] = True
    first = x.ndim - mask.ndim - sum(map(_axes_used, after)) if ... in before else sum(map(_axes_used, before))
    if mask.shape != x.shape[first : first + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match shape {x.shape} from axis {first}")
    return reshaped(mask, mask.shape + (1,) * (x.ndim - first - mask.ndim)) & constant(plain, BOOL)


def replaced(x: RttTensor, key: Any, value: Any) -> RttTensor:
    """A copy of `x` after `x[key] = value`."""
    value = cast(unify(x, value)[1] if type(value) in (int, float, bool) else lift(value), kind(x))
    if _is_secret_mask(key):
        if key.shape != x.shape[: key.ndim]:
            raise IndexError(f"a mask of shape {key.shape} does not match shape {x.shape}")
        if value.ndim <= x.ndim - key.ndim:
            return where(reshaped(key, key.shape + (1,) * (x.ndim - key.ndim)), broadcast_to(value, x.shape), x)
    elif isinstance(key, tuple) and not value.ndim and sum(map(_is_secret_mask, key)) == 1:
        return where(_chosen(x, key), value, x)
    parsed = _parse(x, _items(key))
    spans = [range(length)[part] for length, part in zip(x.shape, parsed.slices, strict=True)]
    if spans and not parsed.indices and all(span.step == 1 for span in spans):
        return _pasted(x, reshaped(_fitted(value, parsed.shape), [len(span) for span in spans]), spans)
    places = _select(constant(np.arange(x.size).reshape(x.shape), INT), parsed)
    flat = (reshaped(z, (z.size,)) for z in (x, places, _fitted(value, places.shape)))
    return reshaped(overwrite(*flat), x.shape)
