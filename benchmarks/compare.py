"""Time mpctensor and SecretFlow SPU on the same workloads in one run, and print the ratios.

    python -m benchmarks.compare [--dtype float64] [--round-trip 0.04] [NAME ...]

SPU comes from PyPI into an environment of its own, which needs Python 3.11. Linux only.
"""

import argparse
import json
import subprocess
import sys
from statistics import geometric_mean
from typing import Any

from benchmarks import time_ours
from benchmarks.environments import ROOT, python_with
from benchmarks.workloads import WORKLOADS, YARDSTICK
from mpctensor.display import render_table

COLUMNS = (
    "workload",
    "s",
    "SPU s",
    "speed-up",
    "MB",
    "SPU MB",
    "fewer bytes",
    "rounds",
    "error",
    "SPU error",
    "peak MB",
)


def time_spu(name: str, args: argparse.Namespace) -> dict[str, Any]:
    options = ["--dtype", args.dtype, "--repeat", str(args.repeat), "--round-trip", str(args.round_trip)]
    command = [python_with("spu", "spu==0.9.5"), "-m", "benchmarks.time_spu", *options, name]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return dict(json.loads(next(line for line in lines if line.startswith(b"{"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--round-trip", type=float, default=0, help="seconds that a relay adds to each link")
    parser.add_argument("--no-spu", action="store_true", help="time mpctensor alone")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    rows, ratios = [], {}
    for name in args.names:
        print(f"timing {name}", file=sys.stderr)
        ours = time_ours.measure(name, args.dtype, args.repeat, args.round_trip)
        spu = dict.fromkeys(ours, float("nan")) if args.no_spu else time_spu(name, args)
        faster, fewer = ratios[name] = spu["seconds"] / ours["seconds"], spu["megabytes"] / ours["megabytes"]
        times = f"{ours['seconds']:.3f}", f"{spu['seconds']:.3f}", f"{faster:.1f}x"
        traffic = f"{ours['megabytes']:.1f}", f"{spu['megabytes']:.1f}", f"{fewer:.1f}x", ours["rounds"]
        rows.append(
            (name, *times, *traffic, f"{ours['max_error']:.0e}", f"{spu['max_error']:.0e}", int(ours["memory"]))
        )
    print(render_table(COLUMNS, rows))
    if not args.no_spu and (counted := [ratios[name] for name in ratios if name in YARDSTICK]):
        faster, fewer = map(geometric_mean, zip(*counted, strict=True))
        print(f"geometric mean over {len(counted)} yardstick workloads: {faster:.1f}x in time, {fewer:.1f}x in bytes")


if __name__ == "__main__":
    main()
