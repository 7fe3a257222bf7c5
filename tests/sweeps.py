"""Each function over its dtype's whole range. The tests hold the bound, and `docs/generate.py` prints the figures."""

import numpy as np
from scipy import special

import mpctensor as mt
from tests.checks import error_of

RANGES = {"float32": (18, 1e6), "float64": (30, 1e18)}
FUNCTIONS = {
    "x * y": (np.multiply, np.multiply),
    "x / y": (np.divide, np.divide),
    "x // y": (np.floor_divide, lambda x, y: exactly(lambda a, b: a // b, x, y)),
    "x % y": (np.remainder, np.remainder),
    "x ** y": (np.power, np.power),
    "x < y": (np.less, np.less),
    "atan2": (np.arctan2, np.arctan2),
    "hypot": (np.hypot, np.hypot),
    "1 / x": (lambda x: 1 / x, lambda x: 1 / x),
    "x * 1e-6": (lambda x: x * 1e-6, lambda x: x * 1e-6),
    "x ** 5": (lambda x: x**5, lambda x: x**5),
    "relu": (mt.rtt_relu, lambda x: np.maximum(x, 0)),
    "rsqrt": (mt.rtt_rsqrt, lambda x: x**-0.5),
    "sigmoid": (mt.rtt_sigmoid, special.expit),
    "erf": (mt.rtt_erf, special.erf),
    "gelu": (mt.rtt_gelu, lambda x: x * special.ndtr(x)),
    "softplus": (mt.rtt_softplus, lambda x: np.logaddexp(0, x)),
    "elu": (mt.rtt_elu, lambda x: np.where(x > 0, x, np.expm1(x))),
    "softmax": (lambda x, y: mt.rtt_softmax(np.stack([x, y], 1))[:, 0], lambda x, y: special.expit(x - y)),
    **{
        name: (getattr(np, name), getattr(np, name))
        for name in "floor rint exp log log1p sqrt cbrt tanh sin cos tan arctan arcsin sinh arcsinh arccosh".split()
    },
}
BINARY = {*list(FUNCTIONS)[:8], "softmax"}


def exactly(function, *arrays):
    """On Python's integers, for results that float64 arithmetic would round."""
    whole = [[int(value * 2**30) for value in array] for array in arrays]
    return np.array([function(a, b) if b else np.nan for a, b in zip(*whole, strict=True)], float)


def points(dtype):
    """Log-spaced values, powers of two with their neighbours, the edges, and a dense middle, with both signs."""
    fraction, top = RANGES[dtype]
    unit, powers = 2.0**-fraction, 2.0 ** np.arange(-fraction, np.log2(top))
    neighbours = [powers + sign * np.maximum(unit, np.spacing(powers.astype(dtype))) for sign in (-1, 1)]
    values = np.concatenate([np.geomspace(unit, top, 1500), powers, *neighbours, np.linspace(0, 45, 1500), [top]])
    values = (np.round(values / unit) * unit).astype(dtype)
    # Fixed point has no negative zero.
    return np.concatenate([values, 0 - values])


def sweep(name, dtype):
    """The worst error where the result is in range, and the rounds and bytes for each element."""
    ours, reference = FUNCTIONS[name]
    rng, arrays = np.random.default_rng(0), [points(dtype)]
    if name in BINARY:
        arrays = [np.tile(arrays[0], 2), np.concatenate([rng.permutation(arrays[0]), np.roll(arrays[0], 1)])]
    with np.errstate(all="ignore"):
        expected = reference(*[array.astype(float) for array in arrays]).astype(float)
        defined = np.abs(expected) <= (1e4 if name == "tan" else RANGES[dtype][1])
    inputs = [mt.RttTensor(array[defined]) for array in arrays]
    mt.evaluate(inputs)
    result = ours(*inputs)
    with mt.profile() as profile:
        mt.evaluate(result)
    return error_of(result.reveal(), expected[defined]), profile.rounds, profile.bytes / result.size
