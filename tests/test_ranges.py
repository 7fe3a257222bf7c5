"""Never a silently wrong number: ordinary inputs, overflow, domains and small factors."""

import numpy as np
import pytest
from scipy import special

import mpctensor as mt
from tests.checks import BOUND, assert_right, exact, run

both = pytest.mark.parametrize("dtype", BOUND)
ORDINARY = {
    "divide by a large or negative number": (lambda x, y: x / y, [1, 1, 7], [666, -666, -2]),
    "reciprocals": (lambda x: 1 / x, [1, 36, 121]),
    "large quotient": (lambda x, y: x / y, [5e6], [50]),
    "divide by a public constant": (lambda x, y: (x + y) / 5, [7614], [1191]),
    "floor division of negatives": (lambda x, y: x // y, [-7, 7, 6, 42], [2, -2, 3, 4]),
    "square roots": (np.sqrt, [0, 164, 213, 324, 426727]),
    "small inverse root": (lambda x: 1 / np.sqrt(x), [2**-10]),
    "exp on both sides": (np.exp, [-20.5, -600, 3.25, 10]),
    "log over the range": (np.log, [2**-12, 1, 324, 900_000]),
    "saturated sigmoid": (lambda x: 1 / (1 + np.exp(-x)), [-10, 0, 10, 700]),
    "zero times zero": (lambda x, y: x * y, np.zeros(1000), np.zeros(1000)),
    "comparison at the boundary": (lambda x: x <= 3, [3.125, 3, 2.875]),
    "product beyond 32 bits": (lambda x, y: x * y, [1231234], [1231235]),
    "product that wraps to zero": (lambda x, y: x * y, [65536], [65536]),
    "variance of many rows": (np.var, np.linspace(1, 1000, 20_000)),
    "mean of a million rows": (np.mean, np.tile(np.arange(1, 10), 111_111)),
    "argmax takes the first tie": (np.argmax, [3, 7, 7]),
    "guarded log": (lambda x: np.where(x > 0, np.log(x), 0), [-1, 0, 2]),
    "spread of incomes": (np.std, np.linspace(2e4, 9e5, 5000)),
    "small factor": (lambda x: x * 1e-6 * 1e6, [1, 0.25, 1e6]),
    "small factor, then a large secret": (lambda x, y: (x * 1e-6) * y, [1, 0.25], [1e6, -9e5]),
    "small factor, then a matrix": (lambda x, y: (x * 1e-6) @ y, np.ones((30, 30)), np.full((30, 30), 3e4)),
    "small divisor": (lambda x, y: x / (y * 1e-6), [0.5, 2**-10], [1, 3]),
    "tiny epsilon": (lambda x: 1 / np.sqrt(x + 1e-12), [1, 2**-10]),
    "tiny epsilon alone": (lambda x: (x + 1e-12) ** -0.5, [0]),
    "clipped log": (lambda x: np.log(np.maximum(x, 1e-12)), [0, 0.5]),
    "constants equal their secrets": (lambda x: (x == 0.1) ^ (x >= 0.001) ^ (x < 1e-9), [0.1, 0.001, 0]),
    "norm with squares out of range": (np.linalg.norm, [6e5, -7e5]),
    "base near one": (lambda x, y: x**y, [1, 1 + 2**-18, 1 - 2**-17], [1e6, 1e6, 5e5]),
    "inverse, then a large secret": (lambda x, y: 1 / x * y, [9e5, -7777, 3], [8e5, 1e6, 1]),
    "inverse root, then a large secret": (lambda x, y: x**-0.5 * y, [9e5, 7777], [1e3, 100]),
    "inverse square, then large secrets": (lambda x, y: x**-2 * y * y, [9e5, 7777], [8e5, 1e4]),
    "tiny inverse weights": (lambda x, y: np.average(y, weights=1 / x), [9e5, 7e5, 5e5], [1, 20, 300]),
    "inverses into a matrix product": (lambda x, y: (3 / x) @ y, [9e5, 7e5, 5e5], [1e6, 2e5, -3e4]),
    "running bound": (lambda x: [x := x * 2 - x for _ in range(90)][-1], [1e5, -3]),
}


@both
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_inputs(secure, name, dtype):
    function, *inputs = ORDINARY[name]
    with np.errstate(all="ignore"):
        expected = function(*[np.array(values, float) for values in inputs])
    arrays = [np.array(values, dtype) for values in inputs]
    if dtype == "float32" and name.startswith("product"):
        with pytest.raises(mt.RangeError, match=r"float64.*mt\.compare"):
            run(function, *arrays)
    else:
        assert_right(run(function, *arrays)[0], expected)


def test_mean_of_ten_million_large_rows(secure):
    values = np.tile(np.float32([999_999, 1e6, 3]), 3_333_334)
    assert_right(run(np.mean, values)[0], exact(values).mean())


def overflowing_pair(rng, power_of_two, limit):
    """Two factors in range whose product is far beyond it."""
    total = rng.uniform(limit + 4, 2 * limit)
    first = rng.uniform(total - limit, limit)
    exponents = np.ceil([first, total - first]) if power_of_two else np.array([first, total - first])
    return 2.0**exponents * rng.choice([-1, 1], 2)


def plant(rng, x, y, pair, at_x, at_y, clear_x, clear_y):
    """The pair meets in one product, and each factor meets only zeros otherwise."""
    x, y = x.copy(), y.copy()
    x[clear_x], y[clear_y] = 0, 0
    x[at_x], y[at_y] = pair
    return x, y


def one_overflow(rng, op, dtype, pair):
    if op == "multiply":
        x, y = rng.normal(size=(2, 50)).astype(dtype)
        i = rng.integers(50)
        return np.multiply, plant(rng, x, y, pair, i, i, i, i)
    if op == "inner product":
        x, y = rng.normal(size=(2, 20_000)).astype(dtype)
        k = rng.integers(len(x))
        return np.dot, plant(rng, x, y, pair, k, k, k, k)
    if op == "matmul":
        x, y = rng.normal(size=(2, 27, 27)).astype(dtype)
        i, j, k = rng.integers(27, size=3)
        return np.matmul, plant(rng, x, y, pair, (i, k), (k, j), np.s_[:, k], k)
    x, w = rng.normal(size=(1, 10, 10, 6)).astype(dtype), rng.normal(size=(3, 3, 6, 6)).astype(dtype)
    (i, j), (a, b), (c, o) = rng.integers(8, size=2), rng.integers(3, size=2), rng.integers(6, size=2)
    return mt.rtt_conv2d, plant(rng, x, w, pair, (0, i + a, j + b, c), (a, b, c, o), np.s_[..., c], np.s_[:, :, c])


@pytest.mark.parametrize("op", ["multiply", "inner product", "matmul", "conv"])
@pytest.mark.parametrize(("dtype", "limit", "count"), [("float32", 24, 668), ("float64", 63, 100)])
def test_no_single_overflow_is_missed(secure, op, dtype, limit, count):
    rng = np.random.default_rng(0)
    count = 40 if op == "inner product" else count
    cases = [one_overflow(rng, op, dtype, overflowing_pair(rng, trial % 2, limit)) for trial in range(count)]
    results = [function(*map(mt.RttTensor, arrays)) for function, arrays in cases]
    mt.evaluate(results)
    for result in results:
        with pytest.raises(mt.RangeError):
            result.reveal()


@pytest.mark.parametrize(("dtype", "top"), [("float32", 1e6), ("float64", 1e18)])
@pytest.mark.parametrize("shape", [(20_000, 2, 3), (3, 2, 20_000), (200, 200, 200), (1, 30_000, 1)])
def test_no_false_alarm_at_the_edge_of_the_range(secure, dtype, top, shape):
    rows, depth, columns = shape
    large, small = np.full((rows, depth), top, dtype), np.full((depth, columns), 2.0 ** -depth.bit_length(), dtype)
    for _ in range(3):
        assert_right(run(np.matmul, large, small)[0], exact(large) @ small)
        assert_right(run(np.matmul, small.T, -large.T)[0], small.T @ -exact(large.T))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(x),
        lambda x: x / (x * 0 + 2**-12),
        lambda x: x * 1e9,
        lambda x: x // 1e-30,
        lambda x: x**3,
        lambda x: (x.astype(np.float64) * 1e9).astype(np.float32),
        lambda x: (x.astype(np.float64) ** 3 * 30).astype(np.int64),
        lambda x: (x.astype(np.int64) * 10**6).astype(np.float32),
        lambda x: [x := x + x for _ in range(70)][-1],
        lambda x: np.full_like(x, 1, shape=(200, 1)) * x @ mt.public(np.full((2, 90), 1e3, np.float32)),
        lambda x: np.argsort(x * x),
        lambda x: (x * x > 0).all(),
    ],
)
def test_other_ways_out_of_the_range(secure, function):
    with pytest.raises(mt.RangeError):
        run(function, np.float32([1, 1e6]))


@pytest.mark.parametrize(("dtype", "top"), [("float32", 1e6), ("float64", 1e18)])
@pytest.mark.parametrize("second", [mt.RttTensor, mt.public])
def test_long_inner_products_are_exact_where_huge_terms_cancel(secure, dtype, top, second):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-top, top, (2, 15_001)).astype(dtype).round()
    x, y = np.concatenate([x, [3], x], dtype=dtype), np.concatenate([y, [0.5], -y], dtype=dtype)
    assert (mt.RttTensor(x) @ second(y)).reveal() == 1.5
    with pytest.raises(mt.RangeError):
        (mt.RttTensor(x) @ second(np.abs(y) * np.sign(x))).reveal()


@both
@pytest.mark.parametrize("shape", [(1, 2, 9001, 3), (70, 1, 700, 1), (900, 2, 5, 2), (2, 3, 5000, 1)])
def test_thin_products_of_views(secure, dtype, shape):
    batches, rows, terms, columns = shape
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-64, 64, (batches, terms, n)).astype(dtype) / 8 for n in (rows, columns))
    assert_right(run(lambda x: x.mT @ x, x)[0], exact(x).mT @ x)
    for make in (mt.RttTensor, mt.public):
        assert_right((mt.RttTensor(x).mT[:, ::-1] @ make(y)).reveal(), exact(x).mT[:, ::-1] @ y)
        assert_right((make(x).mT @ mt.RttTensor(y)[:, ::-1]).reveal(), exact(x).mT @ y[:, ::-1])


def test_equal_overflows_in_a_batch_do_not_cancel(secure):
    x = np.tile(np.float32(np.diag([65536] + [1] * 29)), (2, 1, 1))
    for _ in range(20):
        with pytest.raises(mt.RangeError):
            run(np.matmul, x, x)


def test_an_overflow_stays_with_its_tensor(secure):
    x = mt.RttTensor(np.float32([65536, 1]))
    spoiled, unrelated = x * x, x + 1
    mt.evaluate(spoiled, unrelated)
    for derived in (spoiled, spoiled[1], spoiled * 0, spoiled - spoiled, unrelated + spoiled):
        with pytest.raises(mt.RangeError):
            derived.reveal()
    assert unrelated.reveal().tolist() == [65537, 2]


@both
def test_inputs_that_cannot_be_encoded_are_refused_by_position(secure, dtype):
    for bad in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match=r"\(1, 0\) is NaN or infinite"):
            mt.RttTensor(np.array([[1], [bad]], dtype))
    with pytest.raises(mt.RangeError, match=r"\(1,\)") as caught:
        mt.RttTensor(np.array([1, 1234567e20], dtype))
    assert "234" not in str(caught.value)


@both
@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / x,
        lambda x: x / 0,
        lambda x: np.log(x) * 0,
        lambda x: np.log(x) * (x > 0),
        lambda x: np.sqrt(x)[::-1],
        lambda x: 5 % x + 5 // x,
        lambda x: x**-1.5,
        lambda x: x**x,
        lambda x: np.log(x).reshape(2, 2).sum(1),
        lambda x: np.log(x).reshape(2, 2) @ (x.reshape(2, 2) + 9),
        lambda x: x.reshape(2, 2).T @ np.log(x).reshape(2, 2).T,
        lambda x: np.sqrt(x[::-1]).cumsum(),
        lambda x: np.concatenate([x, np.arccos(x)]),
        lambda x: np.where(x != 0, 1 / x, 7),
        lambda x: np.where(x > 1, np.inf, x),
        lambda x: np.log(x)[np.argsort(-x)],
        lambda x: np.nan_to_num(np.sqrt(x)),
    ],
)
def test_undefined_elements_are_never_finite(secure, function, dtype):
    values = np.array([-1.5, 0, 0.5, 2], dtype)
    with np.errstate(all="ignore"):
        expected = function(exact(values))
    (got,), finite = run(function, values), np.isfinite(expected)
    assert np.array_equal(np.isfinite(got), finite)
    assert_right(got[finite], expected[finite], steps=2)


def test_undefined_integers_raise(secure):
    x = mt.RttTensor([4, 0])
    for result in (8 // x, 8 % x, np.log(x) > 0, x[x], np.bincount(x, minlength=3), 2 ** (x - 1)):
        with pytest.raises(mt.DomainError):
            result.reveal()
    assert np.where(x != 0, 8 // x, -1).reveal().tolist() == [2, -1]
    assert np.where(x > 0, np.log(x) > 1, False).reveal().tolist() == [True, False]


@both
def test_singular_matrices_are_undefined(secure, dtype):
    matrices = np.array([[[1, 2], [2, 4]], [[0, 1], [2, 0]], [[0, 0], [0, 0]]], dtype)
    inverse = run(np.linalg.inv, matrices)[0]
    assert np.isnan(inverse[[0, 2]]).all()
    assert_right(inverse[1], np.linalg.inv(exact(matrices[1])))
    assert np.isnan(run(np.linalg.cholesky, np.array([[1, 2], [2, 1]], dtype))[0]).all()


@pytest.mark.parametrize(("rows", "income"), [(200, 4e4), (5000, 2e6)])
def test_least_squares_by_the_inverse_on_raw_columns(secure, rows, income):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(rows), rng.integers(18, 80, rows), (income * rng.lognormal(0, 0.6, rows)).round()])
    y = x @ [1, 0.25, 2**-13]
    assert_right(run(lambda x, y: np.linalg.inv(x.T @ x) @ x.T @ y, x, y)[0], [1, 0.25, 2**-13], steps=10)
    weighted = run(lambda x, y: np.average(y, weights=1 / x[:, 2] ** 2), x, y)[0]
    assert_right(weighted, np.average(y, weights=1 / x[:, 2] ** 2), steps=10)


def test_integers_use_all_64_bits(secure):
    edges = np.array([-(2**63), -(2**63) + 1, -(2**62), -3, -1, 1, 2, 2**53 + 1, 2**62, 2**63 - 1])
    x, y = np.meshgrid(edges, edges)
    functions = (
        np.add,
        np.multiply,
        np.matmul,
        np.less,
        np.equal,
        np.floor_divide,
        np.remainder,
        np.maximum,
        np.bitwise_xor,
    )
    for function in (
        *functions,
        lambda x, y: np.sort(x * y),
        lambda x, y: (x > 5) ^ (x < -(2**62)),
        lambda x, y: x / y,
    ):
        with np.errstate(over="ignore"):
            assert_right(run(function, x, y)[0], function(x, y))


@both
@pytest.mark.parametrize("mask", [-1e4, -1e9, float(np.finfo(np.float32).min), -np.inf])
def test_masked_softmax(secure, dtype, mask):
    scores = np.random.default_rng(0).normal(size=(4, 4)).astype(dtype)
    keep = np.tri(4, dtype=bool)
    masked = np.where(keep, exact(scores), -np.inf)
    x, added = mt.RttTensor(scores), mt.public(np.where(keep, 0, mask), dtype)
    forms = [x + added, np.where(keep, x, mask), (x.T + added.T).T]
    if np.isfinite(mask):
        forms.append(x + (1 - mt.RttTensor(keep, dtype)) * mask)
    for form in forms:
        assert_right(mt.rtt_softmax(form).reveal(), special.softmax(masked, -1))
        assert_right(form.max(1).reveal(), masked.max(1))
        assert_right(np.exp(form - form.max(1, keepdims=True)).reveal(), np.exp(masked - masked.max(1, keepdims=True)))
        assert_right(np.exp(mt.rtt_log_softmax(form)).reveal(), special.softmax(masked, -1))


def test_softmax_of_nothing_but_minus_infinity_is_undefined(secure):
    x = mt.RttTensor(np.float32([[1, 2], [3, 4]])) + mt.public(np.float32([[0, -np.inf], [-np.inf, -np.inf]]))
    result = mt.rtt_softmax(x).reveal()
    assert_right(result[0], [1.0, 0])
    assert np.isnan(result[1]).all()
    lowest = mt.public(np.full(2, np.finfo(np.float32).min))
    assert_right(mt.rtt_softmax(mt.RttTensor(np.float32([1, 2])) + lowest).reveal(), [0.5, 0.5])


@both
def test_softmax_of_a_long_row_of_small_terms(secure, dtype):
    row = np.full(50_000, -13, dtype)
    row[7] = 0
    assert_right(run(mt.rtt_softmax, row)[0], special.softmax(exact(row)))


@pytest.mark.parametrize(("dtype", "top"), [("float32", 9e5), ("float64", 9e17)])
def test_batch_norm_over_the_range(secure, dtype, top):
    noise = np.random.default_rng(0).integers(-40, 40, (50, 1, 1, 1))
    x = (noise * np.array([2.0**-18, 1, top / 40, 0]) + [0, 1e5, 0, 3]).astype(dtype)
    ones = np.ones(4, dtype)
    (got,) = run(lambda x: mt.rtt_fused_batch_norm(x, ones, ones * 0, epsilon=1e-12)[0], x)
    assert_right(got, (exact(x) - exact(x).mean(0)) / np.sqrt(exact(x).var(0) + 1e-12))
