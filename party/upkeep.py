"""What the three parties do to one entry when an operator asks. None of it shows any of them a value."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mpctensor.errors import PartyError
from mpctensor.protocol import recovery
from mpctensor.protocol.evidence import EVIDENCE_BYTES
from mpctensor.protocol.scheduler import Step
from mpctensor.protocol.shares import Bits
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.copies import Copies, disagreement, label_of, lacking, path_of, standing
from mpctensor.transport.streams import type_of
from party.limits import share_bytes
from party.share_files import Share, dtype_of, value_of
from party.visit import Answer, Visit


def _transformed(visit: Visit, share: Share, protocol: Callable[..., Step[Any]]) -> Share:
    value, evidence = share
    if isinstance(value, Bits):
        # The protocols work on whole bytes.
        value = visit.complete(protocol(visit.p, value)).map(lambda array: array & 1)
    elif value.size:
        value = replace(value, share=visit.complete(protocol(visit.p, value.share)))
    return Share(value, evidence and visit.complete(protocol(visit.p, evidence)))


def _pattern(tensor: wire_pb2.Tensor) -> Share:
    zeros, no_evidence = np.zeros(tuple(tensor.shape), dtype_of(tensor)), np.zeros(EVIDENCE_BYTES, np.uint8)
    return Share(value_of(tensor, zeros, zeros), Bits(no_evidence, no_evidence) if tensor.checked else None)


def _read(visit: Visit, entry: wire_pb2.Entry) -> tuple[wire_pb2.Entry | None, list[Share]]:
    with visit.entries.own_copy(entry) as (header, file):
        visit.reserve(2 * sum(share_bytes(type_of(tensor)) for tensor in (header.tensors if header else ())))
        return header, list(visit.entries.shares(file))


def _write_remasked(visit: Visit, entry: wire_pb2.Entry, shares: list[Share]) -> None:
    for index, tensor in enumerate(entry.tensors):
        shares[index] = _transformed(visit, shares[index], recovery.remask)
        tensor.checked = shares[index].evidence is not None
    visit.entries.write(entry, shares, entry)


def _refresh(visit: Visit, request: wire_pb2.Upkeep, copies: Copies) -> bool:
    if problem := disagreement(copies):
        raise problem
    if (entry := standing(copies)) is None or entry.deleted:
        return False
    header, shares = _read(visit, entry)
    header = visit.entries.header_from((0, 1), header)
    visit.entries.confirm(header)
    if shares:
        _write_remasked(visit, header, shares)
    return bool(shares)


def _repair(visit: Visit, request: wire_pb2.Upkeep, copies: Copies) -> bool:
    """Each of the others sends the caller's party only the part that the two held in common."""
    lost, role, entry = PARTIES.index(visit.client), visit.p.role, standing(copies)
    if entry is None or lost not in (roles := lacking(copies, entry)):
        return False
    if entry.deleted:
        visit.entries.raise_problems(visit.entries.adopt(entry, []) if role == lost else "")
        return True
    if len(roles) > 1 and (problem := disagreement(copies)):
        raise problem
    donors = [peer for peer in range(3) if peer != lost]
    header, shares = (None, []) if role == lost else _read(visit, entry)
    is_outdated = any(copy.outdated and copy.entry.edition == entry.edition for copy in copies[donors[0]])
    for tensor, share in zip(header.tensors if header else (), shares, strict=True):
        tensor.checked = share.evidence is not None
    header = visit.entries.header_from(donors, header)
    if is_outdated and lost and any(tensor.checked for tensor in header.tensors):
        if not request.assume_in_range:
            raise PartyError(
                lost,
                f"lost {label_of(entry.key)} while it was in the format of release 0.2, in which only this party "
                "could tell whether it had overflowed. Restore its backup; or, if its owner knows that it raised no "
                f"RangeError, pass --assume-in-range {path_of(entry.key)}",
            )
        for tensor in header.tensors:
            tensor.checked = False
        shares = [Share(share.value, None) for share in shares]
    if role == lost:
        visit.reserve(2 * sum(share_bytes(type_of(tensor)) for tensor in header.tensors))
        shares = [_pattern(tensor) for tensor in header.tensors]
    # In format 1, P0 had no part in the evidence, and is sent none.
    evidence = [share.evidence for share in shares]
    for index, share in enumerate(shares):
        sent = Share(share.value, None) if is_outdated else share
        shares[index] = _transformed(visit, sent, lambda p, x: recovery.rebuild(p, x, lost))
    if is_outdated:
        _write_remasked(visit, header, [Share(s.value, e) for s, e in zip(shares, evidence, strict=True)])
    else:
        visit.entries.raise_problems(visit.entries.adopt(header, shares) if role == lost else "")
    return True


def _purge(visit: Visit, request: wire_pb2.Upkeep, copies: Copies) -> bool:
    """All three operators must have revoked the owner, so that none can delete a client's data alone."""
    owner = request.key.owner
    if request.key.section == wire_pb2.OUTCOMES:
        raise ValueError("an outcome goes with its inputs")
    is_client = visit.state.is_client(owner)
    visit.entries.raise_problems(f"still has {owner} as a client; its operator must revoke it first" * is_client)
    visit.state.weights.forget(request.key)
    return visit.entries.delete(request.key, copies) is not None


_ACTIONS = {
    wire_pb2.Upkeep.SETTLE: lambda *_: False,
    wire_pb2.Upkeep.REPAIR: _repair,
    wire_pb2.Upkeep.REFRESH: _refresh,
    wire_pb2.Upkeep.PURGE: _purge,
}


def upkeep(visit: Visit, request: wire_pb2.Upkeep) -> Answer:
    if request.action not in _ACTIONS:
        raise ValueError("unknown action")
    visit.agree()
    with visit.entries.held(request.key) as copies:
        if _ACTIONS[request.action](visit, request, copies):
            visit.record(wire_pb2.Upkeep.Action.Name(request.action).lower(), name=label_of(request.key))
    return visit.answer()
