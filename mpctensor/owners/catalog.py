"""Finding, writing and deleting entries at the parties."""

import warnings
from collections.abc import Iterable, Sequence

from mpctensor.client.connection import Connection
from mpctensor.client.draft import Draft
from mpctensor.client.session import Session, current
from mpctensor.errors import AccessError, PartyError
from mpctensor.graph.node import Node, in_order, to_keep
from mpctensor.transport import wire_pb2
from mpctensor.transport.identity import check_name


def connection() -> Connection:
    session: Session = current()
    if not isinstance(session, Connection):
        raise RuntimeError("this needs parties, from mt.connect or mt.local, and cannot be part of a joint job")
    return session


def key_of(section: "wire_pb2.Section", path: str, default_owner: str) -> wire_pb2.Key:
    """From `name` or `owner/name`."""
    owner, slash, name = str(path).rpartition("/")
    return wire_pb2.Key(
        section=section, owner=check_name(owner if slash else default_owner, "owner"), name=check_name(name, "stored")
    )


def path_of(key: wire_pb2.Key) -> str:
    return f"{key.owner}/{key.name}"


def client_names(names: Iterable[str]) -> list[str]:
    return [check_name(name, "client") for name in ([names] if isinstance(names, str) else names)]


def _agreed(listings: Sequence[Sequence[wire_pb2.Entry]], key: wire_pb2.Key) -> wire_pb2.Entry | None:
    """The newest write that reached all three parties. One that reached fewer never happened."""
    versions = [[entry for entry in listing if entry.description.key == key] for listing in listings]
    complete = [entry for entry in versions[0] if entry in versions[1] and entry in versions[2]]
    return max(complete, key=lambda entry: entry.version, default=None)


def find(session: Connection, key: wire_pb2.Key) -> wire_pb2.Entry:
    listings = session.catalog(key)
    entry = _agreed(listings, key)
    if entry is None and any(listings):
        odd = next((role for role in range(3) if listings[role - 1] == listings[role - 2]), 0)
        problem = "it is left from a write that failed, or that party's files were lost or restored"
        raise PartyError(odd, f"does not hold the same write of {path_of(key)} as the others: {problem}")
    if entry is None or entry.description.deleted:
        raise AccessError(f"{path_of(key)} does not exist, or its owner has not named {session.name} as a user")
    return entry


def listing(session: Connection, section: "wire_pb2.Section") -> list[wire_pb2.Entry]:
    """All entries that this client may use."""
    by_path: dict[str, list[list[wire_pb2.Entry]]] = {}
    for role, entries in enumerate(session.catalog(wire_pb2.Key(section=section))):
        for entry in entries:
            by_path.setdefault(path_of(entry.description.key), [[], [], []])[role].append(entry)
    found = [_agreed(lists, lists[0][0].description.key) for _, lists in sorted(by_path.items()) if lists[0]]
    return [entry for entry in found if entry is not None and not entry.description.deleted]


def write(session: Connection, description: wire_pb2.Description, nodes: Sequence[Node] = ()) -> None:
    """Returns once all three parties have the entry on disk."""
    if description.key.owner != session.name:
        raise AccessError(f"{session.name} cannot write {path_of(description.key)}")
    if unknown := sorted(set(description.users) - set(session.clients)):
        warnings.warn(f"the users {unknown} are not among this cluster file's clients, {session.clients}", stacklevel=3)
    order = in_order(nodes)
    draft = Draft(order)
    draft.job.writes.add(description=description, positions=[draft.positions[node] for node in nodes])
    session.run_draft(draft, to_keep(order))


def remove(session: Connection, key: wire_pb2.Key) -> None:
    if not any(not entry.description.deleted for entries in session.catalog(key) for entry in entries):
        raise AccessError(f"{path_of(key)} does not exist")
    write(session, wire_pb2.Description(key=key, deleted=True))
