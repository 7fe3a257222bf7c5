"""Random programs from the table of ops: each result is right or refused."""

from collections import Counter

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mpctensor as mt
from tests.cases import CASES
from tests.checks import BOUND, as_list, exact

NAMES = [name for name, case in CASES.items() if "f" in case.kinds and "shuffle" not in name]
# Ill-conditioned for arbitrary inputs, or only defined for some: these start a program, with their own inputs.
PICKY = (
    "inverse solve cholesky crossentropy corrcoef average tan batch_norm local_response prod matmul public negative "
    "einsum dot inner conv sum rtt_pow cov logaddexp histogram bincount norms mean operators squared round close"
).split()


def is_picky(name):
    return any(word in name for word in PICKY) and name not in ("rtt_tanh", "rtt_atan2", "arctan")


def fitted(x, shape):
    return np.tile(x.ravel(), -(-int(np.prod(shape)) // x.size))[: int(np.prod(shape))].reshape(shape)


def check_step(case, arguments, dtype, tally):
    """Each op is judged on the inputs that it really got, whatever scale and bound they carry by now."""
    values = mt.reveal(*[x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments])
    results = as_list(case.function(*arguments))
    with np.errstate(all="ignore"):
        expected = as_list(case.reference(*map(exact, values)))
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        got = result.reveal()
        assert not (np.isfinite(got) & ~np.isfinite(wanted)).any()
        tally["NaN"] += bool((np.isfinite(wanted) & ~np.isfinite(got)).any())
        if np.isfinite(got).all():
            tally["right"] += 1
            np.testing.assert_allclose(got, wanted, case.steps * BOUND[dtype], case.steps * BOUND[dtype])
    return results


@settings(
    deadline=None, derandomize=True, max_examples=250, suppress_health_check=list(HealthCheck), phases=["generate"]
)
@given(
    st.sampled_from(list(BOUND)),
    st.sampled_from(NAMES),
    st.lists(
        st.tuples(st.sampled_from([n for n in NAMES if not is_picky(n)]), st.integers(-3, 9)), min_size=3, max_size=5
    ),
    st.integers(0, 1000),
)
def run_programs(tally, dtype, first, rest, seed):
    x = None
    for name, growth in [(first, 0), *rest]:
        case = CASES[name]
        arguments = [mt.RttTensor(array) for array in case.arrays(dtype, seed)]
        if x is not None and arguments[0].dtype.kind == "f":
            arguments[0] = fitted(x.astype(dtype) * 2.0**growth, arguments[0].shape)
        try:
            results = [y for y in check_step(case, arguments, dtype, tally) if y.size]
        except mt.RangeError:
            tally["RangeError"] += 1
            return
        x = np.nan_to_num(results[seed % len(results)])


def test_right_or_refused(secure):
    run_programs(tally := Counter())
    assert tally["NaN"] + tally["RangeError"] < 0.02 * tally["right"]
