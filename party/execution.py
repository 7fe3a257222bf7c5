"""Running a checked program: each instruction starts as soon as its inputs exist."""

import hashlib
import heapq
from functools import partial
from math import prod

from mpctensor.fixed import primitives
from mpctensor.fixed.primitives import Value
from mpctensor.graph.plan import Plan
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account

# Independent instructions share rounds until their results add up to this many elements.
_ELEMENTS_IN_FLIGHT = 1 << 22


class _Execution:
    """A class, as closures that call each other would keep the shares alive until the garbage collector runs."""

    def __init__(self, p: Party, plan: Plan, values: dict[int, Value], wanted: set[int], accounts: list[Account]):
        self._p, self._plan, self._values, self._wanted, self._accounts = p, plan, values, wanted, accounts
        self._missing = [len(instruction.inputs) for instruction in plan.instructions]
        self._uses = [len(consumers) for consumers in plan.consumers]
        self._ready = [position for position, count in enumerate(self._missing) if not count and position not in values]
        self._in_flight = 0
        for leaf in values:
            self._announce(leaf)

    def _announce(self, position: int) -> None:
        for consumer in self._plan.consumers[position]:
            self._missing[consumer] -= 1
            if not self._missing[consumer]:
                heapq.heappush(self._ready, consumer)

    def _finished(self, position: int, size: int, value: Value) -> None:
        self._in_flight -= size
        if self._uses[position] or position in self._wanted:
            self._values[position] = value
        self._announce(position)
        self.start_ready()

    def start_ready(self) -> None:
        while self._ready and self._in_flight < _ELEMENTS_IN_FLIGHT:
            position = heapq.heappop(self._ready)
            (op, inputs, attrs), result = self._plan.instructions[position], self._plan.types[position]
            step = primitives.run(self._p, op, attrs, result, [self._values[source] for source in inputs])
            for source in inputs:
                self._uses[source] -= 1
                if not self._uses[source] and source not in self._wanted:
                    del self._values[source]
            size, account = prod(result.shape), self._accounts[position]
            self._in_flight += size
            account.first_round = self._p.scheduler.rounds
            self._p.scheduler.start(step, partial(self._finished, position, size), account)


def execute(p: Party, plan: Plan, values: dict[int, Value], wanted: set[int], accounts: list[Account]) -> None:
    """Grow `values` from the leaves to the `wanted` results. Any other value is dropped after its last use."""
    _Execution(p, plan, values, wanted, accounts).start_ready()
    p.run()


def gather_evidence(plan: Plan, accounts: list[Account], inherited: dict[int, bytes]) -> list[bytes]:
    """For each value, a digest of all range checks behind it. It is the same at P1 and P2 unless one failed."""
    digests: list[bytes] = []
    for position, (instruction, account) in enumerate(zip(plan.instructions, accounts, strict=True)):
        parts = [digests[source] for source in instruction.inputs] or [inherited.get(position, b"")]
        if account.evidence is not None:
            parts.append(account.evidence.digest())
        parts = [part for part in parts if part]
        digests.append(hashlib.sha256(b"".join(parts)).digest() if len(parts) > 1 else b"".join(parts))
    return digests
