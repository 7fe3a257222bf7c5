"""Which write of an entry stands, given the files that each party has of it.

Clients and parties apply this one rule. A write takes effect once all three parties have it on disk, and a
deletion once any has.
"""

from collections.abc import Sequence

from mpctensor.errors import PartyError
from mpctensor.transport import wire_pb2

Copies = Sequence[Sequence[wire_pb2.Copy]]
"""By party."""


def path_of(key: wire_pb2.Key | wire_pb2.Name) -> str:
    return f"{key.owner}/{key.name}"


def standing(copies: Copies) -> wire_pb2.Entry | None:
    """The newest write that took effect, which may be a deletion."""
    everywhere = set.intersection(*({copy.entry.edition for copy in own} for own in copies))
    effective = [copy for own in copies for copy in own if copy.committed or copy.entry.edition in everywhere]
    newest = max(effective, key=lambda copy: (copy.entry.edition, not copy.damaged), default=None)
    return None if newest is None else newest.entry


def lacking(copies: Copies, entry: wire_pb2.Entry) -> list[int]:
    """The parties that have no sound copy of this write."""
    return [
        role
        for role, own in enumerate(copies)
        if not any(copy.entry.edition == entry.edition and not copy.damaged for copy in own)
    ]


def damage(role: int, key: wire_pb2.Key) -> PartyError:
    return PartyError(
        role, f"has damaged shares of {path_of(key)}; its operator can run `mpctensor repair party{role}`"
    )


def disagreement(copies: Copies) -> PartyError | None:
    """Why the entry cannot be read, if the parties' files are the cause."""
    entry = standing(copies)
    if entry is None or entry.deleted or not (roles := lacking(copies, entry)):
        return None
    role, path = roles[0], path_of(entry.key)
    if len(roles) > 1:
        other = f"and neither does party{roles[1]}" if len(roles) == 2 else "and neither do the others"
        return PartyError(
            role,
            f"does not hold the newest write of {path} intact, {other}, so it cannot be rebuilt; "
            "restore their backups, or have its owner store it again or delete it",
        )
    if any(copy.entry.edition == entry.edition for copy in copies[role]):
        return damage(role, entry.key)
    return PartyError(
        role,
        f"does not hold the same write of {path} as the others, as its files were lost or restored; "
        f"its operator can run `mpctensor repair party{role}`",
    )
