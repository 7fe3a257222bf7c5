"""Time every op at three sizes in both float types, and fail on a cliff.

    python -m benchmarks.sweep [PATTERN]

Each cell is milliseconds, and that time over what the job's own size, rounds, bytes and multiply-adds explain.
"""

import re
import sys
from dataclasses import dataclass

import mpctensor as mt
from benchmarks.floors import Floor, measure_floor, multiply_adds
from benchmarks.sweep_cases import CASES, Case
from benchmarks.time_ours import parties
from mpctensor.ops.running import tensors_in

SIZES, DTYPES = (10, 10_000, 1_000_000), ("float32", "float64")
_JOB_SECONDS, _ROUND_SECONDS, _SECONDS_PER_BYTE_HELD = 2e-3, 3e-4, 1e-9
# A 128-bit multiply-add is about this many of 64 bits.
_WIDE_COST = 8
# A cliff is a time this far above what is explained, or traffic that grows this much faster than the input.
_UNEXPLAINED, _GROWTH = 8, 3


@dataclass
class Timing:
    seconds: float
    explained: float
    bytes_each: float

    def __str__(self) -> str:
        return f"{self.seconds * 1e3:9.1f} {self.seconds / self.explained:4.1f}x"


def measure(case: Case, size: int, dtype: str, floor: Floor) -> Timing:
    inputs, runs = [mt.RttTensor(array) for array in case.arrays(size, dtype)], []
    mt.evaluate(inputs)
    # The first run may compile kernels. One that is slow for its cost is repeated, as it may be noise.
    while len(runs) < 3:
        with mt.profile() as profile:
            results = list(tensors_in(case.run(*inputs)))
            products = multiply_adds(results) * (_WIDE_COST if dtype == "float64" else 1)
            mt.evaluate(results)
        held = sum(4 * x.size * x.dtype.itemsize for x in (*inputs, *results))
        overhead = _JOB_SECONDS + profile.rounds * _ROUND_SECONDS + held * _SECONDS_PER_BYTE_HELD
        runs.append(Timing(profile.seconds, overhead + floor.seconds(profile.bytes, products), profile.bytes / size))
        if 0.2 < profile.seconds < runs[-1].explained * _UNEXPLAINED:
            break
    return min(runs, key=lambda run: run.seconds)


def main(pattern: str = "") -> None:
    floor, cliffs = measure_floor(), []
    print(f"{'op':38}", *(f"{f'{dtype} {size:.0e}':>15}" for dtype in DTYPES for size in SIZES), " bytes each")
    with parties():
        for name in filter(re.compile(pattern).search, CASES):
            rows = [[measure(CASES[name], size, dtype, floor) for size in SIZES] for dtype in DTYPES]
            cells = [timing for row in rows for timing in row]
            print(f"{name:38}", *cells, *(f"{row[-1].bytes_each:5.0f}" for row in rows), flush=True)
            grows = any(large.bytes_each > _GROWTH * middle.bytes_each + 1 for _, middle, large in rows)
            if grows or any(timing.seconds > _UNEXPLAINED * timing.explained for timing in cells):
                cliffs.append(name)
    if cliffs:
        sys.exit(f"Cliffs: {', '.join(cliffs)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
