"""Time, rounds and bytes of the jobs in a block."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter

from mpctensor.display import render_table
from mpctensor.transport import wire_pb2


@dataclass
class Cost:
    seconds: float = 0.0
    rounds: int = 0
    bytes: int = 0

    def on_link(self, round_trip_seconds: float, bytes_per_second: float) -> float:
        """An estimate of the time on another link: half a round trip for each round, and one link for all bytes."""
        return self.seconds + self.rounds * round_trip_seconds / 2 + self.bytes / bytes_per_second


@dataclass
class Profile(Cost):
    """`rounds` counts sequential exchanges, and `bytes` what all three parties sent to each other."""

    ops: dict[str, Cost] = field(default_factory=dict)
    """By op or `name`. Ops that run side by side share rounds, so theirs can add up to more than the total."""

    def add(self, results: Sequence[wire_pb2.Result], labels: Sequence[str]) -> None:
        self.rounds += results[0].total.last_round
        self.bytes += sum(result.total.sent for result in results)
        spans: dict[str, set[int]] = {}
        for label, *costs in zip(labels, *(result.costs for result in results), strict=True):
            if label not in ("public", "held", "stored"):
                op = self.ops.setdefault(label, Cost())
                op.seconds += costs[1].seconds
                op.bytes += sum(cost.sent for cost in costs)
                spans.setdefault(label, set()).update(range(costs[1].first_round, costs[1].last_round))
        for label, rounds in spans.items():
            self.ops[label].rounds += len(rounds)

    def __str__(self) -> str:
        costs = [*self.ops.items(), ("total", self)]
        rows = [(name, f"{c.seconds:.4f}", f"{c.rounds:,}", f"{c.bytes:,}") for name, c in costs]
        return render_table(("op", "seconds", "rounds", "bytes"), rows)


active: ContextVar[tuple[Profile, ...]] = ContextVar("profiles", default=())


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the jobs that run inside the block. `print` the result for a table.

    Tensors are lazy, so an op counts where it is revealed or evaluated.
    """
    result, started = Profile(), perf_counter()
    token = active.set((*active.get(), result))
    try:
        yield result
    finally:
        result.seconds = perf_counter() - started
        active.reset(token)
