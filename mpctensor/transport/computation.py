"""Programs that one client writes and another runs: joint jobs and a model's variants.

The client that reads one and each party that runs it make the same checks.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from math import prod
from typing import Any

from mpctensor.graph.kinds import ORDER, WIDE
from mpctensor.graph.plan import LEAVES, Plan
from mpctensor.transport import wire_pb2
from mpctensor.transport.identity import check_name
from mpctensor.transport.streams import delimited, is_all_known, load_plan

DIGEST_DIGITS = 60


def digest_of(job: wire_pb2.Job, publics: Iterable[Any]) -> str:
    """It covers the program, its constants, the versions of its inputs, its results and all that it stores."""
    digest = hashlib.sha256(delimited(job))
    for values in publics:
        digest.update(values)
    return digest.hexdigest()[:DIGEST_DIGITS]


def public_bytes(plan: Plan) -> int:
    return sum(prod(plan.types[i].shape) * plan.types[i].kind.plain_dtype.itemsize for i in plan.leaves("public"))


def check_leaves(plan: Plan, **counts: int | None) -> None:
    """Besides public ones, the program may have only these sorts of leaves, and so many of each."""
    for op in LEAVES:
        if op != "public" and counts.get(op, 0) not in (None, len(plan.leaves(op))):
            raise ValueError(f"the program has {op} tensors that this kind of request cannot have, or does not name")
    if any(plan.types[position].kind is WIDE for position in plan.leaves("input")):
        raise ValueError("an input must be float32, float64, int64 or bool")


def check_leaving(plan: Plan, positions: Collection[int]) -> None:
    """For values that are to be revealed or stored."""
    if any(i >= len(plan.instructions) or plan.instructions[i].op == "public" for i in positions):
        raise ValueError("a result is not a secret of the program")
    if any(plan.types[position].kind is ORDER for position in positions):
        raise ValueError("an order cannot be revealed or stored")


def check_values(values: Sequence[Any], count: int) -> None:
    """Each has a name of its own, and one or two positions below `count`."""
    if not all(0 < len(value.positions) <= 2 and max(value.positions) < count for value in values):
        raise ValueError("a name stands for a tensor that is not there")
    if len({value.name for value in values}) < len(values):
        raise ValueError("two values have the same name")


def check_users(users: Iterable[str]) -> None:
    for user in users:
        check_name(user, "client")


def positions_of(parts: Iterable[Any]) -> list[int]:
    return [position for part in parts for position in part.positions]


def checked_job(job: wire_pb2.Job) -> Plan:
    if not is_all_known(job):
        raise ValueError("it asks for more than to read stored data, give results and store tensors")
    plan = load_plan(job.program)
    check_leaves(plan, stored=len(job.stored))
    check_leaving(plan, positions_of([*job.results, *job.writes]))
    check_values(job.results, len(plan.instructions))
    for result in job.results:
        check_name(result.name, "result")
        check_users(result.receivers)
    for write in job.writes:
        check_users(write.target.users)
        check_values(write.target.values, len(write.positions))
    for name in [*(source.entry for source in job.stored), *(write.target.entry for write in job.writes)]:
        check_name(name.owner, "owner")
        check_name(name.name, "stored")
    return plan


def checked_variant(variant: wire_pb2.Variant, tensors: int) -> Plan:
    """For a model that has so many `tensors`."""
    plan = load_plan(variant.program)
    check_leaves(plan, stored=len(variant.weights), input=len(set(variant.inputs)))
    check_leaving(plan, positions_of(variant.results))
    check_values(variant.results, len(plan.instructions))
    if not variant.inputs or len(variant.inputs) != len(plan.leaves("input")):
        raise ValueError("a model needs at least one input, and a name for each")
    if len(variant.publics) != public_bytes(plan) or max(variant.weights, default=-1) >= tensors:
        raise ValueError("a model's constants or weights do not fit its program")
    return plan
