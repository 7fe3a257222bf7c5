"""Who may compute on what, and who may learn it. Each party decides by itself, before it computes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mpctensor.errors import AccessError
from mpctensor.transport import wire_pb2
from mpctensor.transport.computation import digest_of
from party.execution import Plan
from party.store import Store


class Lineage(NamedTuple):
    owners: frozenset[str] = frozenset()
    """Whose secrets a value derives from."""
    users: frozenset[str] | None = None
    """Whom all the other owners let compute on it. None if there are no others."""


def _merged(parts: Sequence[Lineage]) -> Lineage:
    if len(distinct := set(parts)) == 1:
        return parts[0]
    limits = [part.users for part in distinct if part.users is not None]
    return Lineage(
        frozenset().union(*(p.owners for p in distinct)), frozenset.intersection(*limits) if limits else None
    )


def trace(plan: Plan, leaves: Mapping[int, Lineage]) -> list[Lineage]:
    lineages: list[Lineage] = []
    for position, instruction in enumerate(plan.instructions):
        lineages.append(leaves.get(position) or _merged([lineages[source] for source in instruction.inputs]))
    return lineages


def may_use(client: str, entry: wire_pb2.Entry) -> bool:
    return client == entry.description.key.owner or client in entry.description.users


def lineage_of(client: str, entry: wire_pb2.Entry, index: int) -> Lineage:
    owners, description = frozenset(entry.tensors[index].owners), entry.description
    return Lineage(
        owners, None if owners <= {client} else frozenset([description.key.owner, *description.users, *owners])
    )


def _has_approved(store: Store, owner: str, digest: str) -> bool:
    key = wire_pb2.Key(section=wire_pb2.APPROVALS, owner=owner, name=digest)
    newest = [store.header(key, version) for version in store.versions(key)[-1:]]
    return any(entry is not None and not entry.description.deleted for entry in newest)


def _check_model_run(job: wire_pb2.Job, digest: str, entries: Sequence[wire_pb2.Entry]) -> None:
    model = entries[0]
    published = any(digest_of(variant.job, [variant.publics]) == digest for variant in model.description.variants)
    key, declared = model.description.key, {position for result in job.results for position in result.positions}
    # A program that keeps, stores or takes held tensors could carry other owners' data under the model's licence.
    reaches_out = job.held or job.keep or job.writes
    if not published or any(entry is not model for entry in entries) or reaches_out:
        raise AccessError(f"only the published program may use the weights of {key.owner}/{key.name}")
    if not declared.issuperset(job.reveal):
        raise AccessError(f"{key.owner}/{key.name} gives only its declared outputs")


def _check_write(client: str, write: wire_pb2.Write, lineages: Sequence[Lineage]) -> None:
    description, lineage = write.description, _merged([lineages[position] for position in write.positions])
    if description.key.section != wire_pb2.TENSORS and lineage.owners - {client}:
        raise AccessError("a model's weights must be its publisher's own")
    if lineage.users is not None and (strangers := set(description.users) - lineage.users - {client}):
        raise AccessError(f"the owners of this data have not named {', '.join(sorted(strangers))} as a user")


def authorise(
    client: str,
    job: wire_pb2.Job,
    digest: str,
    lineages: Sequence[Lineage],
    entries: Sequence[wire_pb2.Entry],
    store: Store,
) -> None:
    """Raise AccessError unless the client may run this job. `entries` are those of its stored leaves."""
    if any(entry.description.key.section == wire_pb2.MODELS for entry in entries):
        return _check_model_run(job, digest, entries)
    for write in own_writes(client, job):
        _check_write(client, write, lineages)
    others = sorted(frozenset().union(*(lineages[position].owners for position in job.reveal)) - {client})
    granted = {position for result in job.results if client in result.receivers for position in result.positions}
    if others and (job.held or not granted.issuperset(job.reveal)):
        raise AccessError(
            f"this value derives from the data of {', '.join(others)}, so {client} may learn it only as a result "
            "of a joint job that they have approved"
        )
    if missing := [owner for owner in others if not _has_approved(store, owner, digest)]:
        raise AccessError(f"{', '.join(missing)} has not approved job {digest[:12]}; any change needs a new approval")


def own_writes(client: str, job: wire_pb2.Job) -> list[wire_pb2.Write]:
    """A joint job may store under several owners' names. Each write happens when its owner runs the job."""
    return [write for write in job.writes if write.description.key.owner == client]
