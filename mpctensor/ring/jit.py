"""Compiling kernels once, and spreading them over a party's cores."""

import fcntl
import glob
import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from mpctensor import machine

THREADS = int(os.environ.get("MPCTENSOR_THREADS", 0)) or machine.cores()
log = logging.getLogger("mpctensor")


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


class _Cache(FunctionCache):
    """A file that is lost, damaged or cannot be written costs a compilation, and never a job."""

    def _discard(self, verb: str, error: Exception) -> None:
        log.warning("cannot %s the cache of %s in %s (%s)", verb, self._name, self.cache_path, type(error).__name__)
        for path in Path(self.cache_path).glob(f"{glob.escape(self._impl.filename_base)}.*nb?"):
            with suppress(OSError):
                path.unlink()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception as error:
            return self._discard("read", error)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            self._discard("write", error)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(open(path, "w")), fcntl.LOCK_EX)
        yield


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    dispatcher, folder = numba.njit(nogil=True, error_model="numpy")(function), _cache_folder()
    if folder is None:
        return dispatcher
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher._cache = _Cache(function)
    finally:
        numba.config.CACHE_DIR = previous
    compile_unlocked = dispatcher.compile

    def compile_locked(signature: Any) -> Any:
        # One party compiles and the others load. Unlocked, they could also corrupt numba's index.
        with _locked(folder / f"{function.__qualname__}.lock"):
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
