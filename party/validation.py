"""The checks on a job that its program's type rules do not cover."""

from typing import Any

import numpy as np

from mpctensor.graph.kinds import ORDER, WIDE
from mpctensor.graph.plan import LARGEST_PUBLIC
from mpctensor.graph.special import peak
from mpctensor.transport import wire_pb2
from mpctensor.transport.identity import check_name
from party.execution import Plan


def check_job(plan: Plan, job: wire_pb2.Job) -> None:
    leaving = [*job.reveal, *(position for write in job.writes for position in write.positions)]
    publics, positions = set(plan.leaves("public")), [*leaving, *(keep.position for keep in job.keep)]
    if max(positions, default=-1) >= len(plan.instructions) or publics.intersection(leaving):
        raise ValueError("a result is not a secret of the program")
    if not publics.issuperset(constant.position for constant in job.constants):
        raise ValueError("a constant is not a public leaf of the program")
    if any(plan.types[position].kind is ORDER for position in leaving):
        raise ValueError("an order cannot be revealed or stored")
    if any(plan.types[position].kind is WIDE for position in plan.leaves("input")):
        raise ValueError("an input must be float32, float64, int64 or bool")
    if (len(job.held), len(job.stored)) != (len(plan.leaves("held")), len(plan.leaves("stored"))):
        raise ValueError("the job does not name each held and stored tensor")
    for write in job.writes:
        check_name(write.description.key.name, "stored")
        for user in write.description.users:
            check_name(user, "client")
        values = [value.positions for value in write.description.values]
        if not all(0 < len(parts) <= 2 and max(parts) < len(write.positions) for parts in values):
            raise ValueError("an entry names a tensor that it does not hold")


def check_publics(plan: Plan, values: dict[int, Any], known_peaks: dict[int, float]) -> None:
    for position, value in values.items():
        for consumer in plan.consumers[position]:
            op, inputs, attrs = plan.instructions[consumer]
            if op in ("take", "scatter_add") and value.size:
                length = plan.types[inputs[0]].shape[attrs[0]] if op == "take" else attrs[0]
                if not 0 <= value.min() <= value.max() < length:
                    raise ValueError("a public index is out of range")
            elif value.dtype.kind == "f":
                largest = np.inf if op in ("less", "equal") else LARGEST_PUBLIC
                if not (known_peaks[position] if position in known_peaks else peak(value)) <= largest:
                    raise ValueError("a public value is too large, or not a number")
