"""One request at one party: all that it can reach, and the steps that every kind of request shares."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

from mpctensor.errors import AccessError
from mpctensor.fixed import boundary
from mpctensor.graph.primitives import Type
from mpctensor.protocol import evidence
from mpctensor.protocol.scheduler import Account, Step
from mpctensor.transport import wire_pb2
from mpctensor.transport.links import Links
from mpctensor.transport.streams import Reader, delimited, type_of
from party import policy
from party.agreement import agree_on_request
from party.entries import Entries, Found
from party.limits import Exhausted, check_holding, share_bytes
from party.metrics import SENT_BYTES
from party.roster import Roster
from party.sessions import Secret, Session
from party.share_files import Share
from party.state import State
from party.store import ENTRY_OVERHEAD

T = TypeVar("T")
Answer = Iterator[Any]
"""Byte buffers for the client."""


@dataclass(repr=False)
class Caller:
    """One line of requests."""

    name: str
    certificate: bytes
    session: Session
    reader: Reader
    links: Links

    def check(self, roster: Roster) -> None:
        if (name := roster.caller(self.certificate)) != self.name:
            raise AccessError(f"its cluster file now has this certificate as {name} and not {self.name}")


def _cost(account: Account) -> wire_pb2.Cost:
    return wire_pb2.Cost(
        sent=account.sent, seconds=account.seconds, first_round=account.first_round, last_round=account.last_round
    )


class Visit:
    def __init__(
        self, request: wire_pb2.Request | wire_pb2.Upkeep, caller: Caller, state: State, reserve: Callable[[int], None]
    ) -> None:
        self.client, self.session, self.read = caller.name, caller.session, caller.reader.read
        self.state, self.cluster = state, state.roster.cluster
        self.reserve = reserve
        """Claims so many bytes of memory until the request ends, or refuses it."""
        self._request, self._links, self._caller = request, caller.links, caller
        # What the request sends outside its program.
        self._overhead = Account()

    def check_caller(self) -> None:
        """Again before a write or a reveal, since a client can hold its request back."""
        self._caller.check(self.state.roster)

    def check_holding(self, types: Iterable[Type]) -> None:
        if len(self.cluster.clients) > 1 and (more := sum(map(share_bytes, types))):
            own = self.state.held_bytes(self.client)
            check_holding(own + more, self.state.held_bytes() - own, self.cluster.limits)

    def agree(self, meanings: Iterable[Any] = ()) -> None:
        """The first step with the other parties. `meanings` are what the request's handles and constants stand for."""
        digest = hashlib.sha256(self.cluster.settings + f"{self.client}\n".encode() + delimited(self._request))
        for meaning in meanings:
            digest.update(meaning)
        self.p, self._name = agree_on_request(self.state.role, self._links, digest.digest(), self.cluster.distant)
        self.entries = Entries(self.p, self._links, self.state.store)

    def complete(self, step: Step[T]) -> T:
        results: list[T] = []
        self.p.scheduler.start(step, results.append, self._overhead)
        self.p.run()
        return results[0]

    def own_key(self, section: "wire_pb2.Section", name: str) -> wire_pb2.Key:
        return wire_pb2.Key(section=section, owner=self.client, name=name)

    def record(self, event: str, **details: Any) -> None:
        self.state.audit.record(event, self.client, **details)

    def check_quota(self, types: Iterable[Type], replacing: Sequence[wire_pb2.Key]) -> None:
        size = self._request.ByteSize() + ENTRY_OVERHEAD * len(replacing) + sum(map(share_bytes, types))
        if self.state.store.used_bytes(self.client, replacing) + size > self.cluster.limits.stored_gb * 1e9:
            raise Exhausted(
                f"each owner may store {self.cluster.limits.stored_gb} GB; delete something first. `mpctensor data "
                "list`, `model list` and `job list` show what counts"
            )

    def secrets_of(self, found: Found) -> Iterator[Secret]:
        assert found.entry is not None
        tensors = zip(
            self.entries.shares(found.file), found.entry.tensors, policy.lineages_of(found.entry), strict=True
        )
        for (value, checks), tensor, lineage in tensors:
            yield Secret(value, type_of(tensor), checks.summand(self.p).tobytes() if checks else b"", lineage)

    def shares_of(self, secrets: Sequence[Secret]) -> list[Share]:
        digests = [secret.evidence for secret in secrets if secret.evidence]
        rows, index = (
            self.complete(evidence.for_storage(self.p, digests)) if digests else None,
            iter(range(len(digests))),
        )
        return [Share(secret.value, rows[next(index)] if rows and secret.evidence else None) for secret in secrets]

    def keep(self, handles: Sequence[int], secrets: Iterable[Secret]) -> None:
        for index, (handle, secret) in enumerate(zip(handles, secrets, strict=True)):
            secret.identity = self._name + index.to_bytes(8, "little")
            self.session.keep(handle, secret)

    def _evidence_for_receiver(self, secrets: Sequence[Secret]) -> list[bytes]:
        """Blinded wherever a value that failed its check would tell the receiver of someone else's data."""
        digests = [secret.evidence for secret in secrets]
        places = [i for i, secret in enumerate(secrets) if secret.evidence and secret.lineage.owners - {self.client}]
        if places:
            blinded = self.complete(evidence.blinded(self.p, [digests[i] for i in places]))
            for place, digest in zip(places, blinded, strict=True):
                digests[place] = digest
        return digests

    def answer(
        self, reveal: Sequence[Secret] = (), accounts: Sequence[Account] = (), loaded: wire_pb2.Entry | None = None
    ) -> Answer:
        digests = self._evidence_for_receiver(reveal)
        pairs = zip(reveal, digests, strict=True) if self.p.role else ()
        outputs = [boundary.output_part(self.p, secret.value, digest) for secret, digest in pairs]
        sent = self._overhead.sent + sum(account.sent for account in accounts)
        result = wire_pb2.Result(
            total=wire_pb2.Cost(sent=sent, last_round=self.p.scheduler.rounds),
            costs=map(_cost, accounts) if getattr(self._request, "profile", False) else None,
            outputs=[wire_pb2.Output(**format._asdict()) for format, _ in outputs],
            loaded=loaded,
        )
        SENT_BYTES.inc(sent)
        for entry in self.entries.erased:
            self.state.audit.record("erase", self.client, entry=entry)
        return chain([delimited(result)], *(pieces for _, pieces in outputs))
