"""Commands for a party's operator, beside the running party and with its key."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mpctensor.cli.common import (
    CLUSTER,
    ClusterFile,
    KeyFile,
    Party,
    StateFolder,
    Yes,
    progress,
    role_of,
    say,
    state_of,
)
from mpctensor.client.operator import Operator
from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import PARTIES, load_cluster, load_party
from mpctensor.transport.copies import Copies, Place, behind, key_at, label_of, lacking, path_of, standing
from mpctensor.transport.identity import check_name

Lane = Annotated[int | None, typer.Option(min=0, help="By default, every lane.")]
AnyParty = Annotated[
    str | None, typer.Argument(metavar="[PARTY]", help="Whose key to use. By default, the one beside the cluster file.")
]


def _operators(name: str | None, cluster: Path, key: Path | None, lane: int | None) -> Iterable[Operator]:
    if name is None:
        own = [party for party in PARTIES if (cluster.parent / f"{party}.key").exists()]
        if key is not None or not own:
            raise ValueError("say which party you operate, such as party0")
        name = own[0]
    role, key = role_of(name), key or cluster.parent / f"{name}.key"
    for each in range(load_cluster(cluster).lanes) if lane is None else [lane]:
        with Operator(partial(load_party, cluster, role, key, each)) as operator:
            yield operator


def _each(
    operator: Operator,
    action: "wire_pb2.Upkeep.Action",
    places: Sequence[Place],
    title: str,
    in_range: Collection[str] = (),
) -> list[Place]:
    """Returns those that failed. One entry's trouble does not hold up the rest, but a party's absence does."""
    failed = []
    for place in progress(places, title) if places else ():
        try:
            operator.ask(action, place, path_of(key_at(place)) in in_range)
        except (PartyError, AccessError) as error:
            if isinstance(error, PartyError) and error.is_absent:
                raise PartyError(error.party, f"{error.problem}. Nothing is lost: run this again") from None
            say(f"{label_of(key_at(place))}: {error}")
            failed.append(place)
    return failed


def _conclude(verb: str, done: int, failed: int, advice: str = "") -> None:
    say(f"{verb} {done} {'entry' if done == 1 else 'entries'}." + (f" {failed} failed." if failed else advice))
    raise typer.Exit(1 if failed else 0)


def _needs_repair(copies: Copies, role: int) -> bool:
    """Any party that has missed a deletion catches up on the way."""
    entry = standing(copies)
    return entry is not None and (role in lacking(copies, entry) or (entry.deleted and bool(behind(copies))))


def repair(
    name: Party,
    cluster: ClusterFile = CLUSTER,
    key: KeyFile = None,
    lane: Lane = None,
    assume_in_range: Annotated[
        list[str] | None,
        typer.Option(metavar="OWNER/NAME", help="Data of release 0.2 that is known not to have overflowed."),
    ] = None,
) -> None:
    """Rebuild your party's missing, damaged or stale shares from the other two. All three must be serving."""
    role, tried, failed = role_of(name), 0, 0
    for operator in _operators(name, cluster, key, lane):
        say(f"Verifying the files of {name}.")
        inventory = operator.inventory([math.inf if peer == role else 0 for peer in range(3)])
        places = [place for place, copies in inventory.items() if _needs_repair(copies, role)]
        tried += len(places)
        failed += len(_each(operator, wire_pb2.Upkeep.REPAIR, places, "Repairing", assume_in_range or ()))
    _conclude("Repaired", tried - failed, failed)


def refresh(name: AnyParty = None, cluster: ClusterFile = CLUSTER, key: KeyFile = None, lane: Lane = None) -> None:
    """Give all stored shares fresh masks, so that they no longer fit any earlier copy. One operator runs it for all."""
    tried = failed = 0
    for operator in _operators(name, cluster, key, lane):
        entries = {place: standing(copies) for place, copies in operator.inventory().items()}
        places = [place for place, e in entries.items() if e and not e.deleted and place[0] != wire_pb2.APPROVALS]
        tried += len(places)
        failed += len(_each(operator, wire_pb2.Upkeep.REFRESH, places, "Refreshing"))
    _conclude(
        "Refreshed", tried - failed, failed, " Earlier backups no longer fit; each operator should make a new one."
    )


def purge(
    name: Annotated[str, typer.Argument(help="A client whom all three parties have revoked.")],
    party: Annotated[str | None, typer.Option(help="Whose key to use.")] = None,
    cluster: ClusterFile = CLUSTER,
    key: KeyFile = None,
    yes: Yes = False,
) -> None:
    """Delete all that a departed client stored, and all that derives from it, at all three parties."""
    tried = failed = 0
    for operator in _operators(party, cluster, key, None):
        entries = {place: entry for place, copies in operator.inventory().items() if (entry := standing(copies))}
        own = [
            p for p, e in entries.items() if e.born and p[1] == check_name(name, "client") and p[0] != wire_pb2.OUTCOMES
        ]
        derived = [p for p, e in entries.items() if not e.deleted and any(s.entry.owner == name for s in e.sources)]
        if own:
            live = [place for place in dict.fromkeys(own + derived) if not entries[place].deleted]
            say("\n  ".join(["This deletes:", *(label_of(key_at(place)) for place in live)]))
            if not yes:
                typer.confirm("Delete them for good?", abort=True)
        tried += len(own)
        failed += len(_each(operator, wire_pb2.Upkeep.PURGE, own, "Deleting"))
    if not tried:
        raise ValueError(f"the parties hold nothing of a client named {name}")
    _conclude("Deleted", tried - failed, failed)


def backup(
    name: Party,
    folder: Annotated[Path, typer.Argument(help="A new folder for the copy.")],
    cluster: ClusterFile = CLUSTER,
    state: StateFolder = None,
    lane: Annotated[int, typer.Option(min=0, help="Which replica. Each needs a backup of its own.")] = 0,
    verify: Annotated[bool, typer.Option("--verify", help="Only check a backup that was made earlier.")] = False,
) -> None:
    """Copy your party's state folder while it runs, and check the copy."""
    from party import backup as backups

    role = role_of(name)
    if not verify:
        backups.create(state or state_of(cluster, name, lane), role, folder, partial(progress, description="Copying"))
    count, problems = backups.verify(folder, role, partial(progress, description="Verifying"))
    say(
        "\n".join(problems)
        or f"{folder} is a whole backup of {name}{f'-lane{lane}' * bool(lane)}, with {count} share files."
    )
    raise typer.Exit(1 if problems else 0)
