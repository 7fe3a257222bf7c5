"""Running a checked program: each instruction starts as soon as its inputs exist."""

import hashlib
import heapq
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod

from mpctensor.fixed import primitives
from mpctensor.fixed.primitives import Value
from mpctensor.graph import plan
from mpctensor.graph.plan import Instruction
from mpctensor.graph.primitives import Type
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account
from mpctensor.transport.streams import deserialise

# Independent instructions share rounds until their results add up to this many elements.
_ELEMENTS_IN_FLIGHT = 1 << 22


@dataclass(frozen=True)
class Plan:
    instructions: list[Instruction]
    types: list[Type]
    consumers: list[list[int]]

    def leaves(self, op: str) -> list[int]:
        return [position for position, instruction in enumerate(self.instructions) if instruction.op == op]


@lru_cache(16)
def load_plan(program: bytes) -> Plan:
    instructions = deserialise(program)
    types = plan.check(instructions)
    consumers: list[list[int]] = [[] for _ in instructions]
    for position, instruction in enumerate(instructions):
        for source in instruction.inputs:
            consumers[source].append(position)
    return Plan(instructions, types, consumers)


def execute(p: Party, plan: Plan, values: dict[int, Value], wanted: set[int], accounts: list[Account]) -> None:
    """Grow `values` from the leaves to the `wanted` results. Any other value is dropped after its last use."""
    missing = [len(instruction.inputs) for instruction in plan.instructions]
    uses = [len(consumers) for consumers in plan.consumers]
    ready = [position for position, count in enumerate(missing) if not count and position not in values]
    in_flight = 0

    def announce(position: int) -> None:
        for consumer in plan.consumers[position]:
            missing[consumer] -= 1
            if not missing[consumer]:
                heapq.heappush(ready, consumer)

    def finished(position: int, size: int, value: Value) -> None:
        nonlocal in_flight
        in_flight -= size
        if uses[position] or position in wanted:
            values[position] = value
        announce(position)
        start_ready()

    def start_ready() -> None:
        nonlocal in_flight
        while ready and in_flight < _ELEMENTS_IN_FLIGHT:
            position = heapq.heappop(ready)
            (op, inputs, attrs), result = plan.instructions[position], plan.types[position]
            step = primitives.run(p, op, attrs, result, [values[source] for source in inputs])
            for source in inputs:
                uses[source] -= 1
                if not uses[source] and source not in wanted:
                    del values[source]
            size = prod(result.shape)
            in_flight += size
            accounts[position].first_round = p.scheduler.rounds
            p.scheduler.start(step, partial(finished, position, size), accounts[position])

    for leaf in list(values):
        announce(leaf)
    start_ready()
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
