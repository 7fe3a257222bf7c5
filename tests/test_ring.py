"""The kernels against Python's own integers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from mpctensor.ring import arithmetic, bitslice, encoding, prg
from mpctensor.ring.matmul import contract
from mpctensor.ring.prg import Stream
from mpctensor.ring.table import Table
from mpctensor.ring.words import U64, word_dtype

WIDTHS = [64, 128, 256]
quick = settings(deadline=None, derandomize=True, max_examples=40)


def random_words(shape, bits, seed=0):
    return Stream(seed.to_bytes(16, "little")).draw(shape, word_dtype(bits))


def integers(words):
    values = [int.from_bytes(word.tobytes(), "little") for word in np.ascontiguousarray(words).ravel()]
    return np.array(values, object).reshape(words.shape)


@pytest.mark.parametrize("bits", WIDTHS)
def test_arithmetic_wraps(bits):
    x, y = random_words((5, 7), bits, 1), random_words((7,), bits, 2)
    a, b = integers(x), integers(y)
    for got, expected in [
        (arithmetic.add(x, y), a + b),
        (arithmetic.subtract(x, y), a - b),
        (arithmetic.multiply(x.T, y[:, None]), a.T * b[:, None]),
        (arithmetic.times(x, -3), a * -3),
        (arithmetic.total(x, 0), a.sum(0)),
        (arithmetic.running_total(x, 1), a.cumsum(1)),
        (arithmetic.scatter_add(x, np.array([0, 1, 0, 0, 1]), 2), np.stack([a[0] + a[2] + a[3], a[1] + a[4]])),
    ]:
        assert np.array_equal(integers(got), expected % 2**bits)


@quick
@given(st.sampled_from(WIDTHS), *[st.integers(1, 45)] * 3, st.integers(1, 2), st.booleans(), st.booleans())
def test_matrix_products(bits, height, depth, width, batches, flip_a, flip_b):
    a = random_words((batches, depth, height) if flip_a else (batches, height, depth), bits, 1)
    b = random_words((batches, width, depth) if flip_b else (batches, depth, width), bits, 2)
    a, b = (a.swapaxes(1, 2) if flip_a else a), (b.swapaxes(1, 2) if flip_b else b[:, ::-1])
    assert np.array_equal(integers(contract(a, b, 1, 1)), integers(a) @ integers(b) % 2**bits)


def test_product_of_windows_across_cache_blocks():
    windows = sliding_window_view(random_words((40, 100), 64, 1), 3, axis=0)
    filters = random_words((100, 3, 300), 64, 2)
    assert np.array_equal(contract(windows, filters, 0, 2), np.tensordot(windows, filters, 2))


@quick
@given(st.integers(1, 256), st.integers(0, 70))
def test_wire_form_keeps_the_ring_bits(bits, count):
    words = random_words(count, bits)
    raw = encoding.pack(words, bits)
    assert raw.size == count * ((bits + 7) // 8)
    assert np.array_equal(integers(encoding.unpack(raw, bits)) % 2**bits, integers(words) % 2**bits)


@pytest.mark.parametrize(("bits", "largest"), [(64, 3e7), (128, 1e18)])
def test_encoding_round_trip(bits, largest):
    values = np.array([0, 1, -1, 2.0**-18, -0.375, largest, -largest])
    assert np.array_equal(encoding.decode(encoding.encode(values, 18, bits), 18, bits), values)


@pytest.mark.parametrize("count", [1, 64, 65, 5000])
def test_bit_slices_round_trip(count):
    words = random_words(count, 128)
    planes = bitslice.to_planes(words, 75)
    assert np.array_equal(bitslice.from_planes(planes[60:68], count), integers(words) >> 60 & 255)


@pytest.mark.parametrize("by_xor", [False, True])
def test_table_sums(by_xor):
    column = [(-7) ** row for row in range(32)]
    vectors = random_words(10, 64).view(np.uint8).reshape(20, 4)
    offsets = np.arange(20, dtype=U64)
    (got,) = Table([column]).select(vectors, offsets, by_xor, 128)
    for offset, picks in enumerate(np.unpackbits(vectors, axis=1, bitorder="little")):
        rows = [j ^ offset if by_xor else (j + offset) % 32 for j in np.flatnonzero(picks)]
        assert integers(got)[offset] == sum(column[row] for row in rows) % 2**128


def test_the_stream_is_counter_mode_and_moves_to_a_new_nonce(monkeypatch):
    monkeypatch.setattr(prg, "_BYTES_PER_NONCE", 48)
    key, stream = bytes(range(16)), Stream(bytes(range(16)))
    drawn = b"".join(stream.draw(size, np.dtype(np.uint8)).tobytes() for size in (5, 60, 31))
    counters = b"".join(nonce.to_bytes(12, "big") + i.to_bytes(4, "big") for nonce in (0, 1) for i in (2, 3, 4))
    assert drawn == Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)


def test_matrix_products_without_avx512():
    script = "from tests.test_ring import *; test_product_of_windows_across_cache_blocks(); assert tile.COLUMNS == 4"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-c", f"from mpctensor.ring import tile; {script}"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parent.parent, check=True)


def test_fused_kernels_refuse_mismatched_lengths():
    with pytest.raises(ValueError, match="differ in length"):
        arithmetic.add_product(np.zeros(3, U64), np.zeros(3, U64), np.zeros(2, U64))
