"""Refusing what is too large or too much, before it allocates."""

import resource
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from math import prod
from threading import Lock

from mpctensor.graph.kinds import BOOL, FLOAT32, FLOAT64, INT, ORDER, WIDE
from mpctensor.graph.plan import Plan
from mpctensor.graph.primitives import Type
from mpctensor.transport.cluster import Limits

_ELEMENT_BYTES = {BOOL: 2, INT: 16, FLOAT32: 16, FLOAT64: 32, WIDE: 64, ORDER: 24}
_VIEWS = ("transpose", "broadcast", "windows", "slice")
# These read their inputs where they lie.
_IN_PLACE = (*_VIEWS, "contract", "sum", "mean", "take")
_SORT_BYTES = 400
MAX_CONNECTIONS, MAX_CONNECTIONS_OF_A_CLIENT = 256, 64
# A connection takes six sockets, and its job opens files.
_FILES_OF_A_CONNECTION, _SPARE_FILES = 8, 128


class Exhausted(Exception):
    pass


def share_bytes(type: Type) -> int:
    return prod(type.shape) * _ELEMENT_BYTES[type.kind]


def peak_bytes(plan: Plan, wanted: Collection[int], constants: Collection[int]) -> int:
    """An estimate of the most memory that a job needs, beyond the tensors that it already holds."""
    wanted = set(wanted)
    uses, sizes, live, peak = [len(consumers) for consumers in plan.consumers], [], 0, 0
    for position, ((op, inputs, _), type) in enumerate(zip(plan.instructions, plan.types, strict=True)):
        is_free = op == "held" or position in constants or (op in _VIEWS and position not in wanted)
        sizes.append(0 if is_free else share_bytes(type) // (2 if op == "public" else 1))
        live += sizes[-1]
        copies = 0 if op in _IN_PLACE else sum(share_bytes(plan.types[source]) for source in inputs)
        scratch = prod(type.shape) * _SORT_BYTES if op == "order" else copies + sizes[-1] * bool(inputs)
        peak = max(peak, live + scratch)
        for source in inputs:
            uses[source] -= 1
            if not uses[source] and source not in wanted:
                # A view keeps its source alive.
                sizes[-1] += sizes[source] * is_free
                live -= sizes[source] * (not is_free)
    return peak


def connections_problem(connections: int) -> str:
    """Why a party with so many can take no more."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    most = min(MAX_CONNECTIONS, (files - _SPARE_FILES) // _FILES_OF_A_CONNECTION)
    return f"all its {most} connections are taken; its limit is {files} open files" * (connections >= most)


def check_holding(own: int, others: int, limits: Limits) -> None:
    """Between jobs a client may hold half of what the others leave free, so that there is always room for them."""
    if own > (allowed := (limits.memory_gb * 1e9 - others) / 2):
        raise Exhausted(
            f"this client would hold {own / 1e9:.2g} GB between jobs, and may hold {allowed / 1e9:.2g} GB: half of "
            "`memory_gb`, less what other clients hold. Drop tensors, or store them"
        )


class Admission:
    """The jobs that are running."""

    def __init__(self) -> None:
        self.draining = False
        self.running: Counter[str] = Counter()
        self._reserved = 0
        self._lock = Lock()

    @contextmanager
    def admit(self, client: str, held: Callable[[], int], limits: Limits) -> Iterator[Callable[[int], None]]:
        """Gives a function that claims memory until the job ends."""
        with self._lock:
            if self.draining:
                raise Exhausted("it is shutting down")
            if self.running.total() >= limits.jobs or self.running[client] >= max(1, limits.jobs // 2):
                raise Exhausted(f"it runs at most {limits.jobs} jobs at once, and half of that for one client")
            self.running[client] += 1
        claims: list[int] = []

        def reserve(needed: int) -> None:
            with self._lock:
                if needed > (free := limits.memory_gb * 1e9 - held() - self._reserved):
                    raise Exhausted(
                        f"the job needs about {needed / 1e9:.2g} GB of memory, and {free / 1e9:.2g} GB is free"
                    )
                self._reserved += needed
                claims.append(needed)

        try:
            yield reserve
        finally:
            with self._lock:
                self.running[client] -= 1
                self._reserved -= sum(claims)
