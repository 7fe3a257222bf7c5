"""Random words from AES-128 in counter mode."""

from math import prod
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from mpctensor.ring.jit import kernel
from mpctensor.ring.words import U64, Words

KEY_BYTES = 16
_ZEROS = memoryview(bytes(1 << 17))


@kernel
def _fisher_yates(order: Words, draws: Words) -> None:
    for row in range(order.shape[0]):
        for i in range(order.shape[1]):
            j = draws[row, i] % np.uint64(i + 1)
            order[row, i] = order[row, j]
            order[row, j] = i


class Stream:
    """A keystream that only moves forward. Each key makes one stream."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def draw(self, shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> Words:
        size = (shape if isinstance(shape, int) else prod(shape)) * dtype.itemsize
        raw = np.empty(size + 16, np.uint8)
        for start in range(0, size, len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: size - start], raw.data[start:])
        return np.ndarray(shape, dtype, raw)

    def key(self) -> bytes:
        return self._cipher.update(bytes(KEY_BYTES))

    def permutations(self, count: int, length: int) -> Words:
        order = np.zeros((count, length), np.int64)
        _fisher_yates(order, self.draw((count, length), U64))
        return order
