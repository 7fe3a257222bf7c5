"""Naming and finding entries at the parties."""

import warnings
from collections.abc import Iterable

from mpctensor.client.connection import Connection
from mpctensor.client.session import Session, current
from mpctensor.errors import AccessError
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import Copies, disagreement, key_at, path_of, place_of, settled, standing
from mpctensor.transport.identity import check_name


def connection() -> Connection:
    session: Session = current()
    if not isinstance(session, Connection):
        raise RuntimeError("this needs parties, from mt.connect or mt.local, and cannot be part of a joint job")
    return session


def name_of(path: str, default_owner: str) -> wire_pb2.Name:
    """From `name` or `owner/name`."""
    owner, slash, name = str(path).rpartition("/")
    return wire_pb2.Name(owner=check_name(owner if slash else default_owner, "owner"), name=check_name(name, "stored"))


def key_of(section: "wire_pb2.Section", name: wire_pb2.Name) -> wire_pb2.Key:
    return wire_pb2.Key(section=section, owner=name.owner, name=name.name)


def own_name(session: Connection, path: str) -> str:
    name = name_of(path, session.name)
    if name.owner != session.name:
        raise AccessError(f"{session.name} cannot write {path_of(name)}")
    return name.name


def client_names(names: Iterable[str]) -> list[str]:
    return [check_name(name, "client") for name in ([names] if isinstance(names, str) else names)]


def user_names(session: Connection, names: Iterable[str]) -> list[str]:
    users = client_names(names)
    if unknown := sorted(set(users) - set(session.clients)):
        warnings.warn(f"the users {unknown} are not among this cluster file's clients, {session.clients}", stacklevel=3)
    return users


def _is_only_a_leftover(client: str, copies: Copies) -> bool:
    """Of another's entry, at a party that missed its deletion or its change of users."""
    holders = [own for own in copies if own]
    return len(holders) == 1 and holders[0][0].entry.key.owner != client


def copies_of(session: Connection, key: wire_pb2.Key) -> Copies:
    def look() -> Copies:
        return session.catalog(key).get(place_of(key), [[], [], []])

    return settled(look, look(), disagreement)


def _refusal(copies: Copies, entry: wire_pb2.Entry) -> str:
    return max(copy.refusal for own in copies for copy in own if copy.entry.edition == entry.edition)


def find(session: Connection, key: wire_pb2.Key) -> wire_pb2.Entry:
    """An entry that this client may use."""
    copies = copies_of(session, key)
    if (entry := standing(copies)) is None or _is_only_a_leftover(session.name, copies):
        raise AccessError(f"{path_of(key)} does not exist, or its owner has not named {session.name} as a user")
    if problem := disagreement(copies):
        raise problem
    if refusal := _refusal(copies, entry):
        raise AccessError(refusal)
    return entry


def listing(session: Connection, section: "wire_pb2.Section") -> list[tuple[wire_pb2.Entry, str]]:
    """The entries that this client owns, is a user of, or has data in, each with why it cannot be used, if so."""
    found = []
    for place, seen in sorted(session.catalog(wire_pb2.Key(section=section)).items()):
        copies = copies_of(session, key_at(place)) if disagreement(seen) else seen
        entry = standing(copies)
        if entry is None or entry.deleted or _is_only_a_leftover(session.name, copies):
            continue
        if (problem := disagreement(copies)) or entry.version:
            found.append((entry, str(problem or _refusal(copies, entry))))
    return found


def exists(session: Connection, key: wire_pb2.Key) -> bool:
    entry = standing(copies_of(session, key))
    return entry is not None and not entry.deleted


def delete(session: Connection, section: "wire_pb2.Section", path: str) -> None:
    session.submit(wire_pb2.Request(delete=wire_pb2.Delete(section=section, name=own_name(session, path))))
