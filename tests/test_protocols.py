"""Protocols against Python's own integers, in rings of every size and on the edges of their bounds."""

import random

import numpy as np
import pytest

from mpctensor.protocol import comparison, digits
from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.inner_products import doubled_inner_products, ladder_for
from mpctensor.protocol.shares import Bits, Shared
from mpctensor.protocol.widening import widen, widened_product
from mpctensor.ring.words import word_dtype
from tests.test_ring import integers
from tests.threads import at_each_party


def shares(values, bits, rng):
    """The three parties' shares, with noise above the ring's bits. Half of the masks are on an edge."""
    values, dtype = np.array(values, object), word_dtype(bits)
    edges = [edge + step for edge in (0, 1 << bits - 1, 1 << bits - 2, 3 << bits - 2) for step in (-1, 0, 1)]

    def mask():
        draws = [rng.choice([rng.getrandbits(bits), rng.choice(edges)]) for _ in range(values.size)]
        return np.array(draws, object).reshape(values.shape)

    def words(numbers):
        noisy = [(n + (rng.getrandbits(1024) << bits)) % 256**dtype.itemsize for n in numbers.ravel()]
        raw = bytearray(b"".join(n.to_bytes(dtype.itemsize, "little") for n in noisy))
        return np.ndarray(values.shape, dtype, raw)

    a, b = mask(), mask()
    m = values + a + b
    return [Shared(words(view - 2 * pad), words(pad), bits) for view, pad in ((a + b, a), (m, a), (m, b))]


def opened(protocol, *operands):
    def work(p, wires, keys):
        results = []
        p.scheduler.start(protocol(p, *[operand[p.role] for operand in operands]), results.append)
        p.run()
        return results[0]

    zero, one, two = at_each_party(work)
    if isinstance(one, Bits):
        assert np.array_equal(zero.view, one.pad ^ two.pad) and np.array_equal(one.view, two.view)
        return one.view ^ zero.view
    size = 1 << one.bits
    r, m = integers(zero.view()), integers(one.view())
    assert not ((r - integers(one.pad) - integers(two.pad)) % size).any()
    assert not ((m - integers(two.view())) % size).any()
    return (m - r + size // 2) % size - size // 2


def within(top, count, rng):
    small = [rng.choice([-1, 1]) * (top >> rng.randrange(top.bit_length() + 1)) for _ in range(count // 2)]
    return np.array([top, -top, 0, *small, *(rng.randint(-top, top) for _ in range(count))][:count], object)


@pytest.mark.parametrize("few_bits", [0, 1 << 20], ids=["tree", "condensed"])
def test_comparisons_of_every_width(monkeypatch, few_bits):
    monkeypatch.setattr(digits, "_FEW_BITS_NEAR", few_bits)
    rng = random.Random(0)
    for bits in [*range(2, 132), 239, 240, 241, 256]:
        x = within((1 << bits - 1) - 1, 70, rng)
        x[3] = -1 << bits - 1
        shared = shares(x, bits, rng)
        assert np.array_equal(opened(lambda p, x: comparison.is_negative(p, x, x.bits), shared), x < 0), bits
        assert np.array_equal(opened(lambda p, x: comparison.is_zero(p, x, x.bits), shared), x == 0), bits
        if bits in (5, 63, 64, 128):
            assert np.array_equal(opened(lambda p, x: comparison.widen_exactly(p, x, x.bits + 9), shared), x)


@pytest.mark.parametrize(
    ("x_bits", "y_bits", "bits"),
    [(64, 64, 88), (64, 64, 65), (64, 64, 128), (23, 90, 90), (30, 50, 64), (128, 128, 189), (64, 128, 150)],
)
def test_products_in_a_larger_ring(x_bits, y_bits, bits):
    rng, size = random.Random(bits), 1 << bits
    x, y = (within((1 << n - 2) - 1, 400, rng) for n in (x_bits, y_bits))
    y = y[::-1]
    operands = shares(x, x_bits, rng), shares(y, y_bits, rng)
    assert np.array_equal(opened(lambda p, x: widen(p, x, bits), operands[0]), x)
    product = opened(lambda p, x, y: reshare(p, widened_product(p, x, y, bits)), *operands)
    assert not ((product - 2 * x * y) % size).any()
    square = opened(lambda p, y: reshare(p, widened_product(p, y, y, min(bits, 2 * y_bits))), operands[1])
    assert not ((square - 2 * y * y) % min(size, 4**y_bits)).any()


@pytest.mark.parametrize(
    ("ring", "x_top", "y_top", "block"),
    [(64, 1 << 42, 1 << 42, 64), (64, 3 << 44, 1 << 42, 100), (64, 1 << 48, 1 << 20, 7), (128, 1 << 93, 3 << 93, 250)],
)
def test_long_inner_products_are_exact(ring, x_top, y_top, block):
    rng, terms = random.Random(block), 250
    # Rows at the bound make the errors of the coarse copies add up.
    x, y = (
        np.array([[[top] * terms, [-top] * terms, within(top, terms, rng)][:rows] for _ in range(2)], object)
        for top, rows in ((x_top, 3), (y_top, 3))
    )
    ladder, bits = ladder_for(ring, x_top, y_top, block), (2 * terms * x_top * y_top).bit_length() + 2
    assert len(ladder.shifts) > 1
    found = opened(
        lambda p, x, y: doubled_inner_products(p, x, y, ladder, bits), *(shares(z, ring, rng) for z in (x, y))
    )
    assert np.array_equal(found, 2 * x @ y.swapaxes(1, 2))


def test_no_ladder_without_room():
    assert ladder_for(64, 1 << 56, 1 << 56, 64) is None
