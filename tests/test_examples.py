"""The examples, at sizes that are quick. `benchmarks.scenarios` runs them in full."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples import pooled_statistics
from tests.checks import assert_right, run

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("script", "arguments", "accuracy"),
    [
        ("classify_digits", [], 97),
        ("train_logistic_regression", [5000], 75),
        ("train_cnn", [2], 80),
        ("train_rnn", [2], 90),
    ],
)
def test_accuracy(script, arguments, accuracy):
    output = subprocess.check_output([sys.executable, EXAMPLES / f"{script}.py", *map(str, arguments)], text=True)
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) >= accuracy


def test_pooled_statistics(secure):
    data = pooled_statistics.make_data(5000)
    found = run(lambda *columns: list(pooled_statistics.statistics(*columns).values()), *data)
    for got, expected in zip(found, pooled_statistics.statistics(*data).values(), strict=True):
        assert_right(got, expected)
