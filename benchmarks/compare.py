"""Time mpctensor and SecretFlow SPU on the same workloads in one run. It fails if a target is missed.

SPU comes from PyPI into an environment of its own, which needs Python 3.11. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

from benchmarks import targets, time_ours
from benchmarks.chart import chart
from benchmarks.environments import ROOT, python_with
from benchmarks.floors import Floor, measure_floor
from benchmarks.workloads import WORKLOADS, YARDSTICK
from docs import pages
from mpctensor.display import render_table

# numba takes the features from the host unless they are set too.
_WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


@dataclass
class Result:
    name: str
    ours: dict[str, Any]
    spu: dict[str, Any]
    target: float
    without_avx512: float | None
    """The speed-up."""

    @property
    def speed_up(self) -> float:
        return self.spu["seconds"] / self.ours["seconds"]

    @property
    def fewer_bytes(self) -> float:
        return self.spu["megabytes"] / self.ours["megabytes"]

    def cells(self, floor: Floor) -> dict[str, str]:
        ours, spu = self.ours, self.spu
        return {
            "workload": self.name,
            "s": f"{ours['seconds']:.3f}",
            "SPU s": f"{spu['seconds']:.3f}",
            "speed-up": f"{self.speed_up:.1f}x",
            "target": f"{self.target:.1f}x",
            **({"no AVX-512": f"{self.without_avx512:.1f}x"} if self.without_avx512 else {}),
            "over floor": f"{ours['seconds'] / floor.seconds(ours['megabytes'] * 1e6, ours['multiply_adds']):.1f}x",
            "MB": f"{ours['megabytes']:.1f}",
            "SPU MB": f"{spu['megabytes']:.1f}",
            "rounds": str(ours["rounds"]),
            "error": f"{ours['max_error']:.0e}",
            "SPU error": f"{spu['max_error']:.0e}",
            "peak MB": f"{ours['memory']:.0f}",
        }


def time_spu(name: str, args: argparse.Namespace) -> dict[str, Any]:
    options = ["--dtype", args.dtype, "--repeat", str(args.repeat), "--round-trip", str(args.round_trip)]
    command = [python_with("spu", "spu==0.9.5"), "-m", "benchmarks.time_spu", *options, name]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return dict(json.loads(next(line for line in lines if line.startswith(b"{"))))


def measure(name: str, args: argparse.Namespace) -> Result:
    print(f"timing {name}", file=sys.stderr)
    setting, narrow = (name, args.dtype, args.repeat, args.round_trip), None
    if args.without_avx512:
        with patch.dict(os.environ, _WITHOUT_AVX512):
            narrow = time_ours.measure(*setting)["seconds"]
    ours = time_ours.measure(*setting)
    spu = dict.fromkeys(ours, float("nan")) if args.no_spu else time_spu(name, args)
    target = targets.target(name, args.dtype == "float32" and not args.round_trip)
    return Result(name, ours, spu, target, narrow and spu["seconds"] / narrow)


def means(results: list[Result]) -> dict[str, tuple[float, float]]:
    """The geometric means over the yardstick, with their targets, if all of it ran."""
    counted = [result for result in results if result.name in YARDSTICK]
    if len(counted) < len(YARDSTICK):
        return {}
    columns = {
        "in time": ([result.speed_up for result in counted], targets.MEAN_SPEED_UP),
        "in bytes": ([result.fewer_bytes for result in counted], targets.MEAN_FEWER_BYTES),
        "in time without AVX-512": ([result.without_avx512 for result in counted], targets.MEAN_WITHOUT_AVX512),
    }
    return {label: (geometric_mean(ratios), target) for label, (ratios, target) in columns.items() if all(ratios)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--round-trip", type=float, default=0, help="seconds that a relay adds to each link")
    parser.add_argument("--without-avx512", action="store_true", help="also time kernels compiled for Haswell")
    parser.add_argument("--no-spu", action="store_true", help="time mpctensor alone")
    parser.add_argument("--publish", action="store_true", help="write the table and the chart into docs/")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")

    floor, results = measure_floor(), [measure(name, args) for name in args.names]
    cells, overall = [result.cells(floor) for result in results], {} if args.no_spu else means(results)
    header, rows, summary = list(cells[0]), [list(row.values()) for row in cells], f"The floor is {floor}."
    if overall:
        listed = ", ".join(f"{mean:.1f}x {label}" for label, (mean, _) in overall.items())
        summary = f"Over the first {len(YARDSTICK)}, the geometric mean is {listed}.\n{summary}"
    print(render_table(header, rows), summary, sep="\n")
    bars = [(result.name, result.speed_up, result.target) for result in results]
    if args.publish:
        pages.replace("performance.md", "against_spu", f"{pages.table(header, rows)}\n\n{summary}")
        (pages.DOCS / "performance.svg").write_text(chart(bars))
    checks = [*bars, *((f"the mean {label}", *pair) for label, pair in overall.items())]
    if missed := [name for name, ratio, target in checks if ratio < target]:
        sys.exit(f"Short of the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
