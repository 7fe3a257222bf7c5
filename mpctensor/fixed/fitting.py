"""Writes `curves.npz`, the polynomials that the parties read: python -m mpctensor.fixed.fitting

Fitting them at each party would need LAPACK and libm, whose last bits differ between processors. Parties whose
tables differ by one unit compute noise.
"""

from collections.abc import Callable, Iterator
from math import ceil, log2
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from mpctensor.fixed.curves import FILE, GUARD_BITS
from mpctensor.fixed.functions import SATURATING, reach_of
from mpctensor.graph import special
from mpctensor.graph.kinds import FLOAT32, FLOAT64, WIDE
from mpctensor.graph.special import Array

Function = Callable[[Array], Array]
_ROWS = 256
_MAX_DEGREE = 11
_PERIODIC = {"sin": lambda turns: np.sin(2 * np.pi * turns), "cos": lambda turns: np.cos(2 * np.pi * turns)}
_OF_MANTISSAS: dict[str, Function] = {
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: 1 / x,
}


class Recipe(NamedTuple):
    """Rows from `low` on in steps of `2**-step_bits`, to an error of `2**-accuracy`, with results at `scale`."""

    function: Function
    low: float
    step_bits: int
    rows: int
    accuracy: int
    scale: int

    @property
    def indices(self) -> Array:
        return round(self.low * 2**self.step_bits) + np.arange(self.rows)

    def sample(self, offsets: Array) -> Array:
        return self.function((self.indices + offsets[:, None]) / 2**self.step_bits)


def recipes() -> Iterator[tuple[str, Recipe]]:
    for kind in (FLOAT32, FLOAT64, WIDE):
        accuracy, own = kind.accuracy, {}
        for name in SATURATING if kind is not WIDE else ():
            function, reach = getattr(special, name, None) or getattr(np, name), reach_of(name, kind)
            own[name] = Recipe(function, -(2**reach), 7 - reach, _ROWS, accuracy, kind.fraction)
        own["arctan"] = Recipe(np.arctan, -2, 6, _ROWS, accuracy + 2, kind.fraction)
        own |= {name: Recipe(f, 0, 8, _ROWS, accuracy + 2, kind.fraction) for name, f in _PERIODIC.items()}
        # A mantissa is from 0.5 to 1, and a view's index may be one step off either way.
        own |= {name: Recipe(f, 0.5 - 2.0**-6, 6, 128, accuracy, accuracy + 4) for name, f in _OF_MANTISSAS.items()}
        yield from ((f"{name}.{accuracy}", recipe) for name, recipe in own.items())


def fit(recipe: Recipe) -> tuple[Array, Array]:
    """Interpolate at Chebyshev nodes with the lowest degree that will do. Gives the columns and a `Curve`'s numbers."""
    probes = np.linspace(-1, 1, 17)
    for degree in range(1, _MAX_DEGREE + 1):
        nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        coefficients = np.linalg.solve(polynomial.polyvander(nodes, degree), recipe.sample(nodes))
        error = np.abs(polynomial.polyvander(probes, degree) @ coefficients - recipe.sample(probes)).max()
        if error < 2.0**-recipe.accuracy:
            break
    else:
        raise ValueError("no polynomial of a low degree fits the function")
    columns = np.rint(np.roll(coefficients, recipe.indices[0], axis=1) * 2.0 ** (recipe.scale + GUARD_BITS))
    offset_bits = recipe.accuracy + 2 + ceil(log2(np.abs(coefficients[1]).max()))
    top = int(np.abs(coefficients).sum(0).max() * 2.0**recipe.scale * 1.001) + 2
    return columns.astype(np.int64), np.array([recipe.step_bits, offset_bits, recipe.scale, top], np.int64)


def main() -> None:
    arrays = {}
    for name, recipe in recipes():
        arrays[name], arrays[f"{name}.numbers"] = fit(recipe)
    np.savez_compressed(FILE, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
