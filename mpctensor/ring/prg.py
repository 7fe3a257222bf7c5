"""Random words from AES-128 in counter mode."""

from itertools import count
from math import prod
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from mpctensor.ring.jit import kernel
from mpctensor.ring.words import U64, Words

KEY_BYTES = 16
_ZEROS = memoryview(bytes(1 << 17))
# GCM's counter has 32 bits, so the nonce moves on before it runs out.
_BYTES_PER_NONCE = 1 << 35


@kernel
def _fisher_yates(order: Words, draws: Words) -> None:
    for row in range(order.shape[0]):
        for i in range(order.shape[1]):
            j = draws[row, i] % np.uint64(i + 1)
            order[row, i] = order[row, j]
            order[row, j] = i


class Stream:
    """A keystream that only moves forward. Each key makes one stream.

    It is GCM's encryption of zeros, which is plain counter mode: OpenSSL has a vector kernel only under
    that name, and it is twice as fast.
    """

    def __init__(self, key: bytes) -> None:
        self._key, self._nonces, self._left = algorithms.AES(key), count(), 0

    def draw(self, shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> Words:
        size, start = (shape if isinstance(shape, int) else prod(shape)) * dtype.itemsize, 0
        raw = np.empty(size + 16, np.uint8)
        while start < size:
            if not self._left:
                mode = modes.GCM(next(self._nonces).to_bytes(12, "big"))
                self._cipher, self._left = Cipher(self._key, mode).encryptor(), _BYTES_PER_NONCE
            step = min(size - start, len(_ZEROS), self._left)
            self._cipher.update_into(_ZEROS[:step], raw.data[start:])
            start, self._left = start + step, self._left - step
        return np.ndarray(shape, dtype, raw)

    def key(self) -> bytes:
        return self.draw(KEY_BYTES // 8, U64).tobytes()

    def permutations(self, rows: int, length: int) -> Words:
        order = np.zeros((rows, length), np.int64)
        _fisher_yates(order, self.draw((rows, length), U64))
        return order
