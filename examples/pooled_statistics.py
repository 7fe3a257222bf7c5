"""Statistics over a million secret costs from 0.01 to 1e6, with no scaling. An argument sets the number of rows."""

import sys

import numpy as np

import mpctensor as mt


def make_data(rows):
    rng = np.random.default_rng(0)
    return np.round(10 ** rng.uniform(-2, 6, rows), 2), rng.integers(0, 20, rows)


def statistics(costs, groups):
    """Plain NumPy code, which runs on arrays and on secret tensors alike."""
    return {
        "mean": np.mean(costs),
        "standard deviation": np.std(costs),
        "median": np.median(costs),
        "95th percentile": np.percentile(costs, 95),
        "top ten": np.sort(costs)[:-11:-1],
        "group means": np.bincount(groups, costs, minlength=20) / np.bincount(groups, minlength=20),
    }


if __name__ == "__main__":
    costs, groups = make_data(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    with mt.local():
        results = statistics(mt.RttTensor(costs), mt.RttTensor(groups))
        # One job for all, so that the median, the percentile and the top ten share one sort.
        for name, value in zip(results, mt.reveal(*results.values()), strict=True):
            print(f"{name}: {np.round(value, 2)}")
