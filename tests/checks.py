import numpy as np

import mpctensor as mt

BOUND = {"float32": 1e-4, "float64": 1e-7}


def as_list(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def exact(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def error_of(got, expected):
    """The largest error, relative to `max(1, |expected|)`."""
    return np.max(np.abs(got - expected) / np.maximum(1, np.abs(expected)), initial=0)


def assert_right(got, expected, bound=None, steps=1):
    expected = np.asarray(expected)
    assert got.shape == expected.shape
    assert got.dtype.kind == expected.dtype.kind
    if got.dtype.kind == "f":
        assert error_of(got, expected) <= steps * (bound or BOUND[got.dtype.name])
    else:
        np.testing.assert_array_equal(got, expected)


def run(function, *arrays):
    return mt.reveal(*as_list(function(*map(mt.RttTensor, arrays))))
