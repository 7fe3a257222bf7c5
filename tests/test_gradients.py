"""Gradients of the same table of cases: against finite differences, and secure against plaintext."""

import numpy as np
import pytest

import mpctensor as mt
from tests.cases import CASES
from tests.checks import BOUND, as_list, assert_right, error_of, exact


def is_differentiable(case):
    arrays = case.arrays("float64") if "f" in case.kinds else []
    has_floats = any(array.dtype.kind == "f" for array in arrays)
    return case.smooth and has_floats and any(np.asarray(y).dtype.kind == "f" for y in as_list(case.reference(*arrays)))


NAMES = [name for name, case in CASES.items() if is_differentiable(case)]


def weights_for(y):
    return np.float32(np.round(np.cos(np.arange(y.size) + 1) * 256) / 256).reshape(y.shape)


def gradients(case, arrays):
    def loss(*args):
        outputs = [y for y in as_list(case.function(*args)) if y.dtype.kind == "f"]
        return sum((y * mt.RttTensor(weights_for(y))).sum() for y in outputs)

    positions = tuple(i for i, array in enumerate(arrays) if array.dtype.kind == "f")
    return dict(zip(positions, mt.reveal(*mt.grad(loss, positions)(*map(mt.RttTensor, arrays))), strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_against_finite_differences(name):
    case, rng, step = CASES[name], np.random.default_rng(1), 1e-7
    arrays = case.arrays("float64")
    with mt.plaintext():
        found = gradients(case, arrays)

    def loss(position, change):
        moved = [array + change if i == position else array for i, array in enumerate(arrays)]
        outputs = map(np.asarray, as_list(case.reference(*moved)))
        return sum((y * weights_for(y)).sum() for y in outputs if y.dtype.kind == "f")

    for position, gradient in found.items():
        for direction in rng.normal(size=(3, *gradient.shape)):
            slope = (loss(position, step * direction) - loss(position, -step * direction)) / (2 * step)
            assert error_of((gradient * direction).sum(), slope) < 1e-5


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("name", NAMES)
def test_secure_against_plaintext(secure, name, dtype):
    arrays = CASES[name].arrays(dtype)
    found = gradients(CASES[name], arrays)
    with mt.plaintext():
        expected = gradients(CASES[name], list(map(exact, arrays)))
    for position, gradient in found.items():
        assert gradient.dtype == dtype
        # A gradient chains the forward function with a few more.
        assert_right(gradient, expected[position], BOUND[dtype], steps=CASES[name].steps + 3)
