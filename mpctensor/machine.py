"""The cores and memory that this process may use, which in a container are less than the host has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT = Path("/")


def _settings(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for the process's cgroup and each one above it, in either version of cgroups."""
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            mount, own = ROOT / "sys/fs/cgroup" / (controllers and controller), Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError):
                    yield [word for name in names for word in (mount / folder / name).read_text().split()]


def cores() -> int:
    quotas = [*_settings("cpu", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdecimal()]
    return min([len(os.sched_getaffinity(0)), *limits])


def memory_bytes() -> int:
    settings = [*_settings("memory", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    limits = [int(limit) for (limit,) in settings if limit.isdecimal()]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limits])
