"""Sums of table entries picked by a vector of bits, a byte of the vector at a time."""

from collections.abc import Sequence

import numpy as np

from mpctensor.ring.arithmetic import add_product, resize
from mpctensor.ring.jit import in_parallel, kernel
from mpctensor.ring.words import Words, constant, load

# 256 limbs of this size add up within a signed word.
_LIMB_BITS = 54
_BYTE_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_XOR_SHUFFLED = np.array([_BYTE_BITS[:, np.arange(8) ^ key] @ (1 << np.arange(8)) for key in range(8)], np.uint8)


@kernel
def _align(out: Words, vectors: Words, offsets: Words, shuffled: Words, by_xor: bool) -> None:
    size = vectors.shape[1]
    for i in range(offsets.size):
        offset, row = np.int64(offsets[i]), i * size
        if by_xor:
            for j in range(size):
                byte = load(vectors, row + ((j ^ (offset >> 3)) & (size - 1)))
                out[i, j] = load(shuffled, (offset & 7) * 256 + np.int64(byte))
        else:
            start, shift = -offset >> 3, -offset & 7
            low = np.int64(load(vectors, row + (start & (size - 1))))
            for j in range(size):
                high = np.int64(load(vectors, row + ((start + j + 1) & (size - 1))))
                out[i, j] = (low | high << 8) >> shift
                low = high


@kernel
def _sum_subsets(out: Words, vectors: Words, sums: Words) -> None:
    size = vectors.shape[1]
    for i in range(out.size):
        total = np.uint64(0)
        for j in range(0, size, 4):
            for k in range(4):
                total += load(sums, (j + k) * 256 + np.int64(load(vectors, i * size + j + k)))
        out[i] = total


class Table:
    """Columns of integers. The number of rows is a power of two from 32 to 256."""

    def __init__(self, columns: Sequence[Sequence[int]]) -> None:
        self.rows, self.columns = len(columns[0]), len(columns)
        self._subset_sums = [[self._tabulate(limb) for limb in self._limbs(column)] for column in columns]

    @staticmethod
    def _limbs(column: Sequence[int]) -> list[list[int]]:
        top = max(abs(entry) for entry in column).bit_length() // _LIMB_BITS * _LIMB_BITS
        lower = [[(entry >> start) % (1 << _LIMB_BITS) for entry in column] for start in range(0, top, _LIMB_BITS)]
        return [*lower, [entry >> top for entry in column]]

    @staticmethod
    def _tabulate(limb: list[int]) -> Words:
        return np.ascontiguousarray(np.array(limb, np.int64).reshape(-1, 8) @ _BYTE_BITS.T)

    def select(self, vectors: Words, offsets: Words, by_xor: bool, bits: int) -> list[Words]:
        """For each column, the sum of the rows `j + offset` (or `j ^ offset`) over the set bits `j` of a vector."""
        if vectors.shape != (len(offsets), self.rows // 8):
            raise ValueError("the selection vectors do not match the table")
        aligned = np.empty_like(vectors)
        _align(aligned, vectors, offsets, _XOR_SHUFFLED, by_xor)

        def limb_total(sums: Words) -> Words:
            out = np.empty(len(offsets), np.int64)
            in_parallel(lambda part: _sum_subsets(out[part], aligned[part], sums), len(out), self.rows // 8)
            return resize(out, bits)

        totals = []
        for limbs in self._subset_sums:
            total = limb_total(limbs[0])
            for index, sums in enumerate(limbs[1:], 1):
                total = add_product(total, limb_total(sums), constant(1 << index * _LIMB_BITS, bits))
            totals.append(total)
        return totals
