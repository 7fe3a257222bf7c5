"""One job, from the client's bytes to the answer."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from mpctensor.fixed import boundary
from mpctensor.graph.kinds import BOOL, ORDER, WIDE
from mpctensor.graph.primitives import Type
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account
from mpctensor.ring.prg import KEY_BYTES
from mpctensor.ring.words import Words
from mpctensor.transport import wire_pb2
from mpctensor.transport.links import Links
from mpctensor.transport.streams import Reader, delimited
from party.execution import Plan, execute, gather_evidence, load_plan

# Public floats beyond this could ask for rings of thousands of bits.
_LARGEST_PUBLIC = 2.0**200


@dataclass(repr=False)
class Held:
    value: Any
    type: Type
    evidence: bytes


def _agree(role: int, links: Links, digest: bytes, distant: bool) -> Party:
    """Confirm that all three got the same job, and make fresh keys for it."""
    own = {peer: os.urandom(KEY_BYTES) for peer in range(3)}
    for peer in links.peers:
        links.send(peer, np.frombuffer(digest + own[peer] + own[role], np.uint8))
    links.flush()
    for peer in links.peers:
        greeting = links.receive(peer, len(digest) + 2 * KEY_BYTES).tobytes()
        if greeting[: len(digest)] != digest:
            raise ValueError(f"party{peer} was sent a different job")
        for key, theirs in ((peer, greeting[-2 * KEY_BYTES : -KEY_BYTES]), (role, greeting[-KEY_BYTES:])):
            own[key] = bytes(a ^ b for a, b in zip(own[key], theirs, strict=True))
    return Party(role, links, own, distant)


def _read_public(reader: Reader, type: Type, digest: Any) -> Words:
    raw = reader.read(prod(type.shape) * type.kind.plain_dtype.itemsize)
    digest.update(raw)
    return (raw != 0 if type.kind is BOOL else raw.view(type.kind.plain_dtype)).reshape(type.shape)


def _check_publics(plan: Plan, values: dict[int, Any]) -> None:
    for position, value in values.items():
        for consumer in plan.consumers[position]:
            op, inputs, attrs = plan.instructions[consumer]
            if op in ("take", "scatter_add") and value.size:
                length = plan.types[inputs[0]].shape[attrs[0]] if op == "take" else attrs[0]
                if not 0 <= value.min() <= value.max() < length:
                    raise ValueError("a public index is out of range")
            elif value.dtype.kind == "f":
                largest = np.inf if op in ("less", "equal") else _LARGEST_PUBLIC
                if not np.abs(value).max(initial=0) <= largest:
                    raise ValueError("a public value is too large, or not a number")


def _check_results(plan: Plan, job: wire_pb2.Job) -> None:
    for position in (*job.reveal, *(keep.position for keep in job.keep)):
        if position >= len(plan.instructions) or plan.instructions[position].op == "public":
            raise ValueError("a result is not a secret of the program")
    if any(plan.types[position].kind is ORDER for position in job.reveal):
        raise ValueError("an order cannot be revealed")
    if any(plan.types[position].kind is WIDE for position in plan.leaves("input")):
        raise ValueError("an input must be float32, float64, int64 or bool")


def _bind(plan: Plan, job: wire_pb2.Job, tensors: dict[int, Held]) -> dict[int, Held]:
    positions = plan.leaves("held")
    if len(positions) != len(job.held):
        raise ValueError("the job does not name each held tensor")
    for position, handle in zip(positions, job.held, strict=True):
        if handle not in tensors or tensors[handle].type != plan.types[position]:
            raise ValueError("it does not hold one of the job's tensors; a restart loses those that are not stored")
    return {position: tensors[handle] for position, handle in zip(positions, job.held, strict=True)}


def _cost(account: Account) -> wire_pb2.Cost:
    return wire_pb2.Cost(
        sent=account.sent, seconds=account.seconds, first_round=account.first_round, last_round=account.last_round
    )


def run_job(
    job: wire_pb2.Job, role: int, reader: Reader, links: Links, tensors: dict[int, Held], distant: bool
) -> Iterator[Any]:
    """Validate and run a job, and return the pieces of its answer. Raises ValueError to refuse it."""
    for handle in job.release:
        tensors.pop(handle, None)
    plan = load_plan(job.program)
    _check_results(plan, job)
    held = _bind(plan, job, tensors)
    digest = hashlib.sha256(delimited(job) + bytes([distant]))
    values: dict[int, Any] = {i: _read_public(reader, plan.types[i], digest) for i in plan.leaves("public")}
    _check_publics(plan, values)
    p = _agree(role, links, digest.digest(), distant)

    accounts = [Account() for _ in plan.instructions]
    if inputs := plan.leaves("input"):
        p.scheduler.account = accounts[inputs[0]]
        masks = boundary.spread_seeds(p, reader.read)
        for position in inputs:
            p.scheduler.account = accounts[position]
            values[position] = boundary.accept_input(p, plan.types[position], masks, reader.read)
        links.flush()
    values |= {position: tensor.value for position, tensor in held.items()}
    execute(p, plan, values, {*job.reveal, *(keep.position for keep in job.keep)}, accounts)

    evidence = gather_evidence(plan, accounts, {position: tensor.evidence for position, tensor in held.items()})
    for keep in job.keep:
        tensors[keep.handle] = Held(values[keep.position], plan.types[keep.position], evidence[keep.position])
    outputs = [boundary.output_part(p, values[i], evidence[i]) for i in job.reveal] if role else []
    result = wire_pb2.Result(
        total=wire_pb2.Cost(sent=sum(account.sent for account in accounts), last_round=p.scheduler.rounds),
        costs=map(_cost, accounts) if job.profile else None,
        outputs=[wire_pb2.Output(**format._asdict()) for format, _ in outputs],
    )
    return chain([delimited(result)], *(pieces for _, pieces in outputs))
