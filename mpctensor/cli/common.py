"""What several commands share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from mpctensor.client.connection import Connection, connect
from mpctensor.client.local import local
from mpctensor.display import printable
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.copies import path_of

T = TypeVar("T")
Config = Annotated[Path, typer.Option("--config", "-c", envvar="MPCTENSOR_CONFIG", help="Your client config.")]
ClusterFile = Annotated[Path, typer.Option("--cluster", help="The cluster file.")]
CLUSTER = Path("cluster.toml")
Party = Annotated[str, typer.Argument(metavar="PARTY", help="party0, party1 or party2.")]
KeyFile = Annotated[Path | None, typer.Option(help="By default PARTY.key beside the cluster file.")]
StateFolder = Annotated[Path | None, typer.Option(help="For shares and the audit log. By default PARTY-state there.")]
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="FILE.npz, FILE.npy or NAME=FILE.npy")]
Output = Annotated[Path, typer.Option("--output", "-o", help="A .npz file for the results.")]
Users = Annotated[list[str] | None, typer.Option("--user", help="A client who may use it. May be repeated.")]
PublicNames = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A constant that the parties may see.")]
SecretNames = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A constant that they may not see.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
OptionalConfig = Annotated[
    Path | None, typer.Option("--config", "-c", help="A client config. Without it, three local parties are started.")
]


def role_of(name: str) -> int:
    if name not in PARTIES:
        raise ValueError(f"the party must be one of {', '.join(PARTIES)}")
    return PARTIES.index(name)


def state_of(cluster: Path, name: str, lane: int) -> Path:
    return cluster.parent / f"{name}{f'-lane{lane}' * bool(lane)}-state"


def session(config: Path | None) -> Connection:
    return local() if config is None else connect(config)


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    return track(items, description, console=Console(stderr=True))


def say(text: object = "") -> None:
    print(printable(text), flush=True)


def say_unusable(entries: Iterable[tuple[wire_pb2.Entry, str]]) -> None:
    for entry, problem in entries:
        if problem:
            say(f"You cannot use {path_of(entry.key)}: {problem}")
