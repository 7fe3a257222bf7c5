"""`python -m party`: one party process. `mpctensor` starts it."""

import argparse
import ctypes
import gc
import logging
import os
import resource
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from party import metrics
from party.server import Server

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large array back to the kernel, which then zeroes its pages again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_TOP_PAD, 16 << 20)


def _switch_less_often() -> None:
    """Let a thread finish its step when it wakes one of gRPC's, which would only wait for the GIL."""
    with suppress(AttributeError, OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _allow_open_files() -> None:
    """The usual soft limit of 1,024 is for programs that call `select`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def main() -> None:
    parser = argparse.ArgumentParser(prog="party")
    parser.add_argument("cluster", type=Path)
    parser.add_argument("role", type=int, choices=range(3))
    parser.add_argument("key", type=Path)
    parser.add_argument("state", type=Path)
    parser.add_argument("--lane", type=int, default=0)
    parser.add_argument("--metrics")
    parser.add_argument(
        "--parent", type=int, help="print the port; exit with this process, and delete the cluster's folder"
    )
    args, stopping = parser.parse_args(), threading.Event()
    # A local party writes to its user's terminal.
    level = logging.WARNING if args.parent else logging.INFO
    logging.basicConfig(format=f"%(asctime)s party{args.role} %(message)s", level=level)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: stopping.set())
    os.umask(0o077)
    _allow_open_files()
    _keep_freed_memory()
    _switch_less_often()
    try:
        server = Server(args.cluster, args.role, args.key, args.state, args.lane)
        if args.metrics:
            metrics.serve(args.metrics, server.state)
        port = server.start()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(port if args.parent else f"party{args.role} is listening on port {port}", flush=True)
    gc.freeze()
    while not stopping.is_set() and args.parent in (None, os.getppid()):
        server.watch()
        time.sleep(0.1)
    if stopping.is_set():
        server.drain()
    else:
        shutil.rmtree(args.cluster.parent, ignore_errors=True)
    # Worker threads may be waiting on calls that will never end.
    os._exit(0)


main()
