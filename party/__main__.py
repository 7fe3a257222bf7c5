"""`python -m party`: one party process. `mpctensor` starts it."""

import argparse
import ctypes
import gc
import logging
import os
import shutil
import sys
import time
from pathlib import Path

from party.server import Server

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large array back to the kernel, which then zeroes its pages again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_TOP_PAD, 16 << 20)


def main() -> None:
    parser = argparse.ArgumentParser(prog="party")
    parser.add_argument("cluster", type=Path)
    parser.add_argument("role", type=int, choices=range(3))
    parser.add_argument("key", type=Path)
    parser.add_argument("--parent", type=int, help="exit with this process, and delete the cluster's folder")
    args = parser.parse_args()
    logging.basicConfig(format=f"%(asctime)s party{args.role} %(message)s")
    _keep_freed_memory()
    server = Server(args.cluster, args.role, args.key.read_bytes())
    print(server.start(), flush=True)
    gc.freeze()
    while args.parent in (None, os.getppid()):
        time.sleep(0.2)
    shutil.rmtree(args.cluster.parent, ignore_errors=True)
    sys.stderr.flush()
    os._exit(0)


main()
