"""Who may compute on what, who may learn it, and what a request may change. `docs/owners.md` gives the rules.

Each party decides by itself, before it computes. All here is a function of one request and of `Facts`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from mpctensor.errors import AccessError, PartyError
from mpctensor.graph.plan import Plan
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of
from mpctensor.transport.versions import stamp_of
from party.store import tensors_key


class Facts(Protocol):
    def current(self, key: wire_pb2.Key) -> wire_pb2.Entry | None:
        """The entry under this key, which may be a deletion."""

    def is_client(self, name: str) -> bool: ...

    def revoked_at(self, name: str) -> int:
        """When the client was last revoked, in nanoseconds, or 0."""


class Source(NamedTuple):
    """Stored data that a value derives from, with the users that it had then."""

    owner: str
    name: str
    version: str
    users: frozenset[str]
    granted: frozenset[str] = frozenset()
    """Those of them whom the owner approved for this value alone, so that the data itself need not name them."""
    foreign: bool = False
    """Whether it got here by steps that were not its owner's own."""

    @property
    def entry(self) -> wire_pb2.Name:
        return wire_pb2.Name(owner=self.owner, name=self.name)

    def __str__(self) -> str:
        return path_of(self.entry) if self.name else f"the data of {self.owner}"


class Lineage(NamedTuple):
    owners: frozenset[str] = frozenset()
    """Whose secrets a value derives from."""
    sources: frozenset[Source] = frozenset()


def merged(parts: Iterable[Lineage]) -> Lineage:
    if len(distinct := set(parts)) == 1:
        return distinct.pop()
    return Lineage(
        frozenset().union(*(part.owners for part in distinct)), frozenset().union(*(part.sources for part in distinct))
    )


def trace(plan: Plan, leaves: Mapping[int, Lineage]) -> list[Lineage]:
    lineages: list[Lineage] = []
    for position, instruction in enumerate(plan.instructions):
        lineages.append(leaves.get(position) or merged([lineages[source] for source in instruction.inputs]))
    return lineages


def sources_of(entry: wire_pb2.Entry) -> list[Source]:
    return [
        Source(s.entry.owner, s.entry.name, s.version, frozenset(s.users), frozenset(s.granted), s.foreign)
        for s in entry.sources
    ]


def lineages_of(entry: wire_pb2.Entry) -> list[Lineage]:
    """Of each tensor. The entry is itself the source of what its owner put into it."""
    own = Source(entry.key.owner, entry.key.name, entry.version, frozenset(entry.users))
    sources, owners = [own, *sources_of(entry)], [frozenset(tensor.owners) for tensor in entry.tensors]
    lineages = {names: Lineage(names, frozenset(s for s in sources if s.owner in names)) for names in set(owners)}
    return [lineages[names] for names in owners]


def owners_of(entry: wire_pb2.Entry) -> set[str]:
    return {owner for tensor in entry.tensors for owner in tensor.owners}


def _live(facts: Facts, key: wire_pb2.Key) -> wire_pb2.Entry | None:
    entry = facts.current(key)
    return None if entry is None or entry.deleted else entry


# ---- Using data


def is_deleted(source: Source, now: wire_pb2.Entry) -> bool:
    """Whether its owner has deleted the source, given what is `now` under its name. Replacing it is no deletion."""
    return (now.born or now.version) > source.version


def _objection(facts: Facts, user: str, source: Source) -> str | None:
    if source.owner == user:
        return None
    if not facts.is_client(source.owner):
        return f"{source.owner} has been revoked"
    if user not in source.users:
        return f"{source.owner} has not named {user} as a user of {source}"
    if source.name:
        now = facts.current(tensors_key(source.entry))
        if now is None or is_deleted(source, now):
            return f"{source} has been deleted"
        if user not in now.users and user not in source.granted:
            return f"{source.owner} no longer names {user} as a user of {source}"
    return None


def check_sources(facts: Facts, user: str, sources: Iterable[Source]) -> None:
    """Every other owner behind a value must have named the user, both then and now."""
    for source in sorted(sources, key=lambda source: source[:3]):
        if objection := _objection(facts, user, source):
            raise AccessError(f"{user} may not use what derives from {source}: {objection}")


def _is_named(client: str, entry: wire_pb2.Entry) -> bool:
    return client == entry.key.owner or client in entry.users


def may_see(client: str, entry: wire_pb2.Entry) -> bool:
    """Whether the client may know the header. An owner always sees what derives from its data."""
    if entry.key.section == wire_pb2.OUTCOMES:
        return client == entry.payer
    return _is_named(client, entry) or client in owners_of(entry)


def check_use(facts: Facts, client: str, key: wire_pb2.Key, entry: wire_pb2.Entry | None) -> wire_pb2.Entry:
    """The entry under a key, if the client may compute on it."""
    path = path_of(key)
    if entry is not None and entry.deleted and entry.sources and client == key.owner:
        raise AccessError(f"{path} does not exist: it was deleted with {sources_of(entry)[0]}, from which it derived")
    if entry is not None and client in owners_of(entry) and not _is_named(client, entry):
        raise AccessError(f"{path} derives from the data of {client}, but its owner has not named {client} as a user")
    if entry is None or entry.deleted or not _is_named(client, entry):
        raise AccessError(f"{path} does not exist, or its owner has not named {client} as a user")
    if entry.defect:
        raise AccessError(f"{path} cannot be used: {entry.defect}")
    if not facts.is_client(key.owner):
        raise AccessError(f"{path} cannot be used: {key.owner} has been revoked")
    check_sources(facts, client, sources_of(entry))
    return entry


def shown(facts: Facts, client: str, copy: wire_pb2.Copy) -> wire_pb2.Copy:
    """A copy as the client may know it, with the reason if it may not use it."""
    entry = copy.entry
    known = (
        entry if may_see(client, entry) else wire_pb2.Entry(key=entry.key, edition=entry.edition, deleted=entry.deleted)
    )
    result = wire_pb2.Copy(entry=known, committed=copy.committed, damaged=copy.damaged, bytes=copy.bytes)
    try:
        if entry.key.section == wire_pb2.APPROVALS and _approval(facts, entry.key.owner, entry.key.name) is None:
            raise AccessError("it is not in force")
        if entry.key.section != wire_pb2.OUTCOMES:
            check_use(facts, client, entry.key, entry)
    except (AccessError, PartyError) as error:
        result.refusal = str(error)
    return result


def check_version(entry: wire_pb2.Entry, version: str) -> None:
    if entry.version != version:
        raise AccessError(f"{path_of(entry.key)} has been replaced")


# ---- A client's own requests


def check_reveal(client: str, lineage: Lineage) -> None:
    if others := sorted(lineage.owners - {client}):
        raise AccessError(
            f"this value derives from the data of {', '.join(others)}, so {client} may learn it only as a result "
            "of a joint job that they have approved"
        )


def check_discard(client: str, digest: str, outcome: wire_pb2.Entry | None) -> None:
    if outcome is None or outcome.deleted or outcome.payer != client:
        raise AccessError(f"no outcome of job {digest[:12]} counts against the quota of {client}")


def check_publish(client: str, weights: Lineage) -> None:
    if weights.owners - {client}:
        raise AccessError("a model's weights must be its publisher's own")


def _recorded(facts: Facts, holder: str, sources: Iterable[Source], users: Iterable[str]) -> list[wire_pb2.Source]:
    """The sources of a new entry, each once, if it may have these users."""
    kept: dict[tuple[str, str], Source] = {}
    for source in sources:
        other = kept.get(source[:2], source)
        kept[source[:2]] = source._replace(
            version=min(source.version, other.version),
            users=source.users & other.users,
            granted=source.granted & other.granted,
            foreign=source.foreign or other.foreign or source.owner != holder,
        )
    for user in users:
        check_sources(facts, user, kept.values())
    return [
        wire_pb2.Source(
            entry=s.entry, version=s.version, users=sorted(s.users), granted=sorted(s.granted), foreign=s.foreign
        )
        for _, s in sorted(kept.items())
    ]


def stored_sources(facts: Facts, client: str, lineage: Lineage, users: Iterable[str]) -> list[wire_pb2.Source]:
    """For an entry that the client stores itself, which from then on stands for the client's own data in it.

    Not so for data of the client's that comes back from someone else: the client cannot know what it is.
    """
    return _recorded(facts, client, (s for s in lineage.sources if s.owner != client or s.foreign), users)


# ---- Joint jobs


def approval_key(owner: str, digest: str) -> wire_pb2.Key:
    return wire_pb2.Key(section=wire_pb2.APPROVALS, owner=owner, name=digest)


def outcome_key(digest: str) -> wire_pb2.Key:
    return wire_pb2.Key(section=wire_pb2.OUTCOMES, owner="jobs", name=digest)


def _approval(facts: Facts, owner: str, digest: str) -> wire_pb2.Entry | None:
    """A revocation ends a client's approvals for good, as someone else may have had its key."""
    entry = _live(facts, approval_key(owner, digest)) if facts.is_client(owner) else None
    return entry if entry is not None and stamp_of(entry.version) > facts.revoked_at(owner) else None


def _was_hidden(facts: Facts, owner: str, entry: wire_pb2.Entry) -> bool:
    """Whether the review behind an approval in format 1 was silent on this unapproved use of the owner's data."""
    is_approved = bool(entry.origin) and _approval(facts, owner, entry.origin) is not None
    looked_private = owner in owners_of(entry) and not _is_named(owner, entry)
    looked_own = entry.key.owner == owner and not entry.consented and any(t.owners == [owner] for t in entry.tensors)
    return (looked_private or looked_own) and not is_approved


def check_results(facts: Facts, client: str, digest: str, results: Lineage, inputs: Sequence[wire_pb2.Entry]) -> None:
    """`results` are the client's. Every other owner behind them must have approved the job."""
    approvals = {owner: _approval(facts, owner, digest) for owner in sorted(results.owners - {client})}
    if missing := [owner for owner, approval in approvals.items() if approval is None]:
        ended = any(_live(facts, approval_key(owner, digest)) for owner in missing)
        why = "a revocation ended an earlier approval" if ended else "any change needs a new approval"
        raise AccessError(f"{', '.join(missing)} has not approved job {digest[:12]}; {why}")
    for owner, approval in approvals.items():
        if approval is not None and not approval.consented and any(_was_hidden(facts, owner, e) for e in inputs):
            raise AccessError(
                f"{owner} approved job {digest[:12]} under release 0.2 or earlier, whose review did not show that an "
                f"input derives from {owner}'s data; {owner} must review and approve it again"
            )


def complete_job_write(
    facts: Facts,
    entry: wire_pb2.Entry,
    lineage: Lineage,
    is_author: bool,
    replaced: wire_pb2.Entry | None,
) -> None:
    """Check an entry that a job stores under its runner's name, and fill in its sources and consent.

    Merely running a job grants nothing: it replaces nothing but what it stored before, and gives no one new a use of
    the runner's data. For more, the runner must have written or approved it. Unless the runner wrote it, the entry
    stays under the runner's data from which it came.
    """
    client, digest = entry.key.owner, entry.origin
    approval = _approval(facts, client, digest)
    approved_at = approval.version if approval is not None and approval.consented else ""
    remedy = f"so {client} must first review and approve job {digest[:12]}"
    entry.consented = is_author or bool(approved_at)
    # An approval covers only the entry that was there when the job was reviewed.
    is_taken = replaced is not None and not replaced.deleted and replaced.origin != digest
    if replaced is not None and is_taken and not is_author and replaced.version > approved_at:
        since = ", which was stored after the job was approved" * bool(approved_at)
        raise AccessError(f"the job would replace {path_of(entry.key)}{since}, {remedy}")
    sources = [source for source in lineage.sources if source.owner != client]
    for source in lineage.sources.difference(sources):
        if is_author and not source.foreign:
            continue
        new = frozenset(user for user in entry.users if _objection(facts, user, source))
        if new and not approved_at:
            raise AccessError(f"the job would let {', '.join(sorted(new))} compute on {source}, {remedy}")
        foreign = source.foreign or not approved_at
        sources.append(source._replace(users=source.users | new, granted=source.granted | new, foreign=foreign))
    entry.sources.extend(_recorded(facts, client, sources, entry.users))
