"""The parties agree whatever their processors."""

import math
import os
from decimal import Decimal

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__
from numpy.polynomial import polynomial
from scipy import special

import mpctensor as mt
from mpctensor.client import local
from mpctensor.fixed import curves, fitting
from mpctensor.ring.exponential import exp_of_fractions
from tests import faulty_parties
from tests.checks import assert_right

FUNCTIONS = {
    np.exp: np.exp,
    np.log: np.log,
    np.sqrt: np.sqrt,
    np.sin: np.sin,
    np.arctan: np.arctan,
    np.tanh: np.tanh,
    mt.rtt_sigmoid: special.expit,
    mt.rtt_rsqrt: lambda x: x**-0.5,
    mt.rtt_reciprocal: lambda x: 1 / x,
    mt.rtt_softmax: lambda x: special.softmax(x, -1),
    (lambda x: x @ x.T): lambda x: x @ x.T,
}


def check(functions, dtypes):
    for dtype in dtypes:
        x = np.random.default_rng(0).uniform(0.5, 3, (40, 50)).astype(dtype)
        for function in functions:
            assert_right(function(mt.RttTensor(x)).reveal(), FUNCTIONS[function](x.astype(float)), steps=3)


def test_no_party_needs_libm_or_lapack(monkeypatch):
    faulty_parties.start_without(monkeypatch, faulty_parties.inexact_functions, here=False)
    with mt.local():
        check(FUNCTIONS, ["float32", "float64"])


def test_each_party_with_other_processor_features(monkeypatch):
    command = local.party_command
    fewer = [
        {},
        {"NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__[1:])},
        {"NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__)},
    ]
    fewer[2] |= {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}

    def with_features(*arguments):
        words, environment = command(*arguments)
        return words, environment | fewer[arguments[1]]

    monkeypatch.setattr(local, "party_command", with_features)
    with mt.local():
        check([np.exp, mt.rtt_sigmoid], ["float64"])
        x = np.random.default_rng(0).uniform(-1, 1, 250_000)
        for _ in range(int(os.environ.get("MIXED_ROUNDS", 2))):
            assert np.abs(np.exp(mt.RttTensor(x)).reveal() - np.exp(x)).max() < 1e-7


@pytest.mark.parametrize("scale", [18, 21, 31, 34])
@pytest.mark.parametrize("sign", [1, -1])
def test_exp_in_integers(scale, sign):
    offsets = np.uint64([0, 1, (1 << scale) - 1, *np.random.default_rng(0).integers(1 << scale, size=200)])
    exact = [float((Decimal(sign * int(offset)) / 2**scale).exp() * 2**scale) for offset in offsets]
    assert np.abs(exp_of_fractions(offsets, scale, sign, 64) - np.array(exact)).max() < 0.6


def test_the_shipped_curves_are_their_functions():
    recipes, offsets = dict(fitting.recipes()), np.linspace(-1, 1, 17)
    with np.load(curves.FILE) as shipped:
        assert set(shipped) == {name + ending for name in recipes for ending in ("", ".numbers")}
        for name, recipe in recipes.items():
            columns = np.roll(shipped[name], -recipe.indices[0], axis=1) / 2.0 ** (recipe.scale + curves.GUARD_BITS)
            values = polynomial.polyvander(offsets, len(columns) - 1) @ columns
            rounding = len(columns) * 2.0 ** -(recipe.scale + curves.GUARD_BITS + 1)
            assert np.abs(values - recipe.sample(offsets)).max() < 2.0**-recipe.accuracy + rounding, name
            step_bits, _, scale, top = shipped[f"{name}.numbers"]
            assert (step_bits, scale) == (recipe.step_bits, recipe.scale)
            assert math.ldexp(np.abs(values).max(), recipe.scale) <= top
