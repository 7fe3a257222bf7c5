"""Which write of an entry stands, given the files that each party has of it.

Clients and parties apply this one rule. A write takes effect once all three parties have it on disk, and a
deletion once any has.
"""

from collections.abc import Callable

from mpctensor.errors import PartyError
from mpctensor.transport import wire_pb2

Copies = list[list[wire_pb2.Copy]]
"""By party."""
Place = tuple["wire_pb2.Section", str, str]
"""A key that can be sorted and hashed."""
_KINDS = {wire_pb2.MODELS: "the model ", wire_pb2.APPROVALS: "the approval ", wire_pb2.OUTCOMES: "the outcome of "}


TWO_LOST = (
    "restore their backups, or have the owner store it again or delete it. To go back to an earlier write that both "
    "have, remove the entry's folder at the third party and repair that one"
)


def place_of(key: wire_pb2.Key) -> Place:
    return key.section, key.owner, key.name


def key_at(place: Place) -> wire_pb2.Key:
    return wire_pb2.Key(section=place[0], owner=place[1], name=place[2])


def path_of(key: wire_pb2.Key | wire_pb2.Name) -> str:
    return f"{key.owner}/{key.name}"


def label_of(key: wire_pb2.Key) -> str:
    is_digest = key.section in (wire_pb2.APPROVALS, wire_pb2.OUTCOMES)
    return _KINDS.get(key.section, "") + (f"{key.owner}/{key.name[:12]}" if is_digest else path_of(key))


def standing(copies: Copies) -> wire_pb2.Entry | None:
    """The newest write that took effect, which may be a deletion."""
    everywhere = set.intersection(*({copy.entry.edition for copy in own} for own in copies))
    effective = [copy for own in copies for copy in own if copy.committed or copy.entry.edition in everywhere]
    newest = max(effective, key=lambda copy: (copy.entry.edition, not copy.damaged), default=None)
    if newest is None:
        return None
    if not newest.entry.deleted and len(lacking(copies, newest.entry)) > 1:
        # Two parties have gone back to before a refresh. Theirs is the same value, and can be rebuilt.
        same = (copy.entry for copy in effective if copy.entry.version == newest.entry.version and not copy.damaged)
        return next((entry for entry in same if len(lacking(copies, entry)) < 2), newest.entry)
    return newest.entry


def lacking(copies: Copies, entry: wire_pb2.Entry) -> list[int]:
    """The parties that have no sound copy of this write."""
    return [
        role
        for role, own in enumerate(copies)
        if not any(copy.entry.edition == entry.edition and not copy.damaged for copy in own)
    ]


def behind(copies: Copies) -> list[int]:
    """The parties that lack the write that stands, or have missed a deletion."""
    if (entry := standing(copies)) is None:
        return []
    if not entry.deleted:
        return lacking(copies, entry)
    older = [[copy for copy in own if copy.entry.edition <= entry.edition] for own in copies]
    return [role for role, own in enumerate(older) if any(not copy.entry.deleted for copy in own)]


def settled(look: Callable[[], Copies], copies: Copies, is_amiss: Callable[[Copies], object]) -> Copies:
    """The parties answer at different moments, so what is amiss counts only when it is seen twice running."""
    while is_amiss(copies) and (again := look()) != copies:
        copies = again
    return copies


def damage(role: int, key: wire_pb2.Key) -> PartyError:
    return PartyError(
        role, f"has damaged shares of {label_of(key)}; its operator can run `mpctensor repair party{role}`"
    )


def disagreement(copies: Copies) -> PartyError | None:
    """Why the entry cannot be read, if the parties' files are the cause."""
    entry = standing(copies)
    if entry is None or entry.deleted or not (roles := lacking(copies, entry)):
        return None
    role, path = roles[0], label_of(entry.key)
    if len(roles) > 1:
        other = f"and neither does party{roles[1]}" if len(roles) == 2 else "and neither do the others"
        return PartyError(
            role,
            f"does not hold the newest write of {path} intact, {other}, so it cannot be rebuilt; " + TWO_LOST,
        )
    if any(copy.entry.edition == entry.edition for copy in copies[role]):
        return damage(role, entry.key)
    return PartyError(
        role,
        f"does not hold the same write of {path} as the others, as its files were lost or restored; "
        f"its operator can run `mpctensor repair party{role}`",
    )
