"""One job, from the client's bytes to the answer."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import prod
from typing import Any, TypeVar

from mpctensor.errors import AccessError
from mpctensor.fixed import boundary
from mpctensor.graph.kinds import BOOL
from mpctensor.graph.primitives import Type
from mpctensor.graph.special import peak
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account
from mpctensor.ring.words import Words
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import Cluster
from mpctensor.transport.computation import digest_of
from mpctensor.transport.links import Links
from mpctensor.transport.streams import Reader, delimited
from party import policy
from party.agreement import agree_on_job, agree_on_version, wait_for_peers
from party.execution import execute, gather_evidence, load_plan
from party.limits import Exhausted, peak_bytes, share_bytes
from party.monitoring import SENT_BYTES, Audit
from party.policy import Lineage
from party.store import Store, header_of, type_of
from party.validation import check_job, check_publics


@dataclass(repr=False)
class Held:
    value: Any
    type: Type
    evidence: bytes
    lineage: Lineage


@dataclass(repr=False)
class Constant:
    value: Words
    type: Type
    digest: bytes
    peak: float


K = TypeVar("K", Held, Constant)


@dataclass(repr=False)
class Context:
    """What the jobs on one line have in common."""

    role: int
    client: str
    tensors: dict[int, Held | Constant]
    reader: Reader
    links: Links
    store: Store
    audit: Audit


def _cost(account: Account) -> wire_pb2.Cost:
    return wire_pb2.Cost(
        sent=account.sent, seconds=account.seconds, first_round=account.first_round, last_round=account.last_round
    )


class Job:
    """Making one checks all that needs no memory. ValueError and AccessError refuse it."""

    def __init__(self, request: wire_pb2.Job, context: Context, cluster: Cluster) -> None:
        self._request, self._context, self._cluster = request, context, cluster
        for handle in request.release:
            context.tensors.pop(handle, None)
        self._plan = plan = load_plan(request.program)
        check_job(plan, request)
        self._writes = policy.own_writes(context.client, request)
        self._written = {position for write in self._writes for position in write.positions}
        self._wanted = {*request.reveal, *(keep.position for keep in request.keep), *self._written}
        self._held = self._kept(Held, zip(plan.leaves("held"), request.held, strict=True))
        self._constants = self._kept(Constant, ((named.position, named.handle) for named in request.constants))
        self._entries = self._find_entries()
        self._check_quota()
        self.memory = peak_bytes(plan, self._wanted, self._constants)

    def _kept(self, sort: type[K], handles: Iterable[tuple[int, int]]) -> dict[int, K]:
        found = {}
        for position, handle in handles:
            kept = self._context.tensors.get(handle)
            if not isinstance(kept, sort) or kept.type != self._plan.types[position]:
                raise ValueError("it does not hold one of the job's tensors; a restart loses those that are not stored")
            found[position] = kept
        return found

    def _find_entries(self) -> list[wire_pb2.Entry]:
        found: dict[bytes, wire_pb2.Entry | None] = {}
        entries = []
        for position, source in zip(self._plan.leaves("stored"), self._request.stored, strict=True):
            name = source.key.SerializeToString() + source.version.encode()
            if name not in found:
                found[name] = self._context.store.header(source.key, source.version)
            entry = found[name]
            if entry is None or not policy.may_use(self._context.client, entry):
                path = f"{source.key.owner}/{source.key.name}"
                raise AccessError(f"{path} has been replaced or deleted, or {self._context.client} is not a user of it")
            if source.index >= len(entry.tensors) or type_of(entry.tensors[source.index]) != self._plan.types[position]:
                raise ValueError("a stored tensor does not have the job's shape or dtype")
            entries.append(entry)
        return entries

    def _check_quota(self) -> None:
        adding = [write for write in self._writes if not write.description.deleted or write.positions]
        size = sum(
            write.ByteSize() + sum(share_bytes(self._plan.types[i]) for i in write.positions) for write in adding
        )
        if (
            adding
            and self._context.store.used_bytes(self._context.client) + size > self._cluster.limits.stored_gb * 1e9
        ):
            raise Exhausted(f"each owner may store {self._cluster.limits.stored_gb} GB; delete something first")

    def run(self) -> Iterator[Any]:
        """Compute, and return the pieces of the answer."""
        request, context, plan = self._request, self._context, self._plan
        values, digest = self._read_publics()
        lineages = policy.trace(plan, self._leaf_lineages())
        policy.authorise(context.client, request, digest, lineages, self._entries, context.store)
        inherited = self._bind(values)
        agreed = hashlib.sha256(digest.encode() + delimited(request) + self._cluster.settings).digest()
        p = agree_on_job(context.role, context.links, agreed, self._cluster.distant)

        accounts = [Account() for _ in plan.instructions]
        self._accept_inputs(p, values, accounts)
        if any(entry.description.key.section == wire_pb2.MODELS for entry in self._entries):
            _distrust(p, plan.leaves("input"), values, accounts)
        execute(p, plan, values, self._wanted, accounts)
        _distrust(p, sorted(self._written), values, accounts)
        evidence = gather_evidence(plan, accounts, inherited)
        for write in self._writes:
            tensors = [header_of(values[i], sorted(lineages[i].owners)) for i in write.positions]
            # Only a job whose secrets are all stored can be told by its digest.
            origin = "" if request.held or plan.leaves("input") else digest
            entry = wire_pb2.Entry(description=write.description, tensors=tensors, origin=origin)
            self._commit(p, entry, [(values[i], evidence[i]) for i in write.positions])
        for keep in request.keep:
            i = keep.position
            held = Held(values[i], plan.types[i], evidence[i], lineages[i])
            context.tensors[keep.handle] = self._constants.get(i, held)
        if request.reveal:
            revealed = [{"shape": plan.types[i].shape, "owners": sorted(lineages[i].owners)} for i in request.reveal]
            context.audit.record("reveal", context.client, job=digest, values=revealed)
        outputs = [boundary.output_part(p, values[i], evidence[i]) for i in request.reveal] if context.role else []
        result = wire_pb2.Result(
            total=wire_pb2.Cost(sent=sum(account.sent for account in accounts), last_round=p.scheduler.rounds),
            costs=map(_cost, accounts) if request.profile else None,
            outputs=[wire_pb2.Output(**format._asdict()) for format, _ in outputs],
        )
        SENT_BYTES.inc(result.total.sent)
        return chain([delimited(result)], *(pieces for _, pieces in outputs))

    def _read_publics(self) -> tuple[dict[int, Any], str]:
        """The values of the public leaves, and the job's digest. A kept one counts there by a digest of its own."""
        values, contents = {}, list[Any]()
        for position in self._plan.leaves("public"):
            if position not in self._constants:
                shape, kind = self._plan.types[position]
                raw = self._context.reader.read(prod(shape) * kind.plain_dtype.itemsize)
                value = (raw != 0 if kind is BOOL else raw.view(kind.plain_dtype)).reshape(shape)
                if position in self._wanted:
                    digest, size = hashlib.sha256(raw.data).digest(), peak(value) if kind.is_float else 0
                    self._constants[position] = Constant(value, Type(shape, kind), digest, size)
            kept = self._constants.get(position)
            values[position] = kept.value if kept else value
            contents.append(kept.digest if kept else raw)
        check_publics(self._plan, values, {position: kept.peak for position, kept in self._constants.items()})
        return values, digest_of(self._request, contents)

    def _leaf_lineages(self) -> dict[int, Lineage]:
        client, plan = self._context.client, self._plan
        stored = zip(plan.leaves("stored"), self._entries, self._request.stored, strict=True)
        return {
            **dict.fromkeys(plan.leaves("input"), Lineage(frozenset([client]))),
            **{position: held.lineage for position, held in self._held.items()},
            **{position: policy.lineage_of(client, entry, source.index) for position, entry, source in stored},
        }

    def _bind(self, values: dict[int, Any]) -> dict[int, bytes]:
        """Add the held and stored leaves to `values`, and return their evidence."""
        shares = {position: (held.value, held.evidence) for position, held in self._held.items()}
        files: dict[int, Any] = {}
        for position, entry, source in zip(
            self._plan.leaves("stored"), self._entries, self._request.stored, strict=True
        ):
            if id(entry) not in files:
                files[id(entry)] = self._context.store.shares(source.key, source.version)
            shares[position] = files[id(entry)][source.index]
        values |= {position: value for position, (value, _) in shares.items()}
        return {position: evidence for position, (_, evidence) in shares.items()}

    def _accept_inputs(self, p: Party, values: dict[int, Any], accounts: list[Account]) -> None:
        if inputs := self._plan.leaves("input"):
            p.scheduler.account = accounts[inputs[0]]
            masks = boundary.spread_seeds(p, self._context.reader.read)
            for position in inputs:
                p.scheduler.account = accounts[position]
                values[position] = boundary.accept_input(
                    p, self._plan.types[position], masks, self._context.reader.read
                )
            self._context.links.flush()

    def _commit(self, p: Party, entry: wire_pb2.Entry, shares: list[Any]) -> None:
        """Agree on a version later than any so far, write it, and drop the older ones once all three have."""
        store, links, key = self._context.store, self._context.links, entry.description.key
        entry.version = agree_on_version(p, links, store.versions(key))
        try:
            store.write(entry, shares)
        except OSError as error:
            raise Exhausted(f"it cannot write to its disk: {error.strerror}") from None
        wait_for_peers(links)
        store.drop_older(key, entry.version)
        event = "delete" if entry.description.deleted else "approve" if key.section == wire_pb2.APPROVALS else "store"
        self._context.audit.record(event, self._context.client, name=key.name, users=list(entry.description.users))


def _distrust(p: Party, positions: list[int], values: dict[int, Any], accounts: list[Account]) -> None:
    for position in positions:
        p.scheduler.start(
            boundary.distrusted(p, values[position]), partial(values.__setitem__, position), accounts[position]
        )
    p.run()
