"""Compiling kernels once, and spreading them over a party's cores."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba

THREADS = int(os.environ.get("MPCTENSOR_THREADS", 0)) or numba.config.NUMBA_DEFAULT_NUM_THREADS


@cache
def _cache_folder() -> Path | None:
    """A folder per version of the kernels: numba does not notice when code that it inlined changes."""
    package = Path(__file__).parent.parent
    sources = sorted(path for layer in ("ring", "protocol") for path in (package / layer).glob("*.py"))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mpctensor", version)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    folder = _cache_folder()
    if folder is None:
        return numba.njit(nogil=True, error_model="numpy")(function)
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    finally:
        numba.config.CACHE_DIR = previous
    compile_unlocked = dispatcher.compile

    def compile_locked(signature: Any) -> Any:
        # One party compiles and the others load. Unlocked, they could also corrupt numba's index.
        with open(folder / f"{function.__qualname__}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return compile_unlocked(signature)

    dispatcher.compile = compile_locked
    return dispatcher


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "kernel")


def in_parallel(work: Callable[[slice], object], count: int, cost_each: int) -> None:
    """Call `work` on slices that cover `range(count)`, on several threads if the cost repays them."""
    parts = min(THREADS, count, count * cost_each >> 19)
    if parts <= 1:
        work(slice(0, count))
        return
    edges = [count * part // parts for part in range(parts + 1)]
    list(_pool().map(work, [slice(start, stop) for start, stop in pairwise(edges)]))
