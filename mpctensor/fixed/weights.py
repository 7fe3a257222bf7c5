"""The public operand of a matrix product. A model's weights come back at each request, so they are encoded once."""

import weakref
from dataclasses import dataclass

import numpy as np

from mpctensor.fixed.number import MAX_EXTRA_BITS, Fixed, exact_scale, largest, ring_for
from mpctensor.fixed.products import shrinkage
from mpctensor.graph.kinds import Kind
from mpctensor.protocol.party import Party
from mpctensor.protocol.shares import Shared
from mpctensor.ring.encoding import encode
from mpctensor.ring.words import Words, word_bits


@dataclass(frozen=True)
class Weights:
    words: Words
    kind: Kind
    scale: int
    top: int
    precision: int

    def as_share(self, p: Party) -> Fixed:
        zeros = np.broadcast_to(np.zeros((), self.words.dtype), self.words.shape)
        share = Shared(self.words if p.role else zeros, zeros, 8 * self.words.itemsize)
        return Fixed(share, self.kind, self.scale, self.top, self.precision)


# By the id of an array, for as long as that lives: the latest way in which it was used.
_encoded: dict[int, tuple[tuple[Kind, range], Weights]] = {}


def _scale(values: Words, kind: Kind, summed_axes: range) -> int:
    """A scale at which the largest entry of each row and column keeps its leading bits."""
    magnitudes = np.abs(values)
    other_axes = [axis for axis in range(values.ndim) if axis not in summed_axes]
    peaks = np.concatenate([np.ravel(magnitudes.max(tuple(axes), initial=0)) for axes in (summed_axes, other_axes)])
    smallest = int(np.frexp(peaks[peaks > 0].min(initial=1))[1])
    wanted = min(max(kind.fraction, kind.accuracy + 1 - smallest), kind.fraction + MAX_EXTRA_BITS)
    return max(0, exact_scale(values, wanted))


def weights_of(values: Words, kind: Kind, summed_axes: range) -> Weights:
    use, weights = _encoded.get(id(values), (None, None))
    if weights is not None and use == (kind, summed_axes):
        return weights
    scale = _scale(values, kind, summed_axes)
    top, precision = largest(values, scale), kind.fraction + max(0, shrinkage(values) - kind.accuracy // 2)
    weights = Weights(encode(values, scale, word_bits(max(ring_for(top), kind.ring))), kind, scale, top, precision)
    # Wider words would take more memory than a kept array is charged for.
    if ring_for(top) <= kind.ring:
        if use is None:
            weakref.finalize(values, _encoded.pop, id(values), None)
        _encoded[id(values)] = (kind, summed_axes), weights
    return weights
