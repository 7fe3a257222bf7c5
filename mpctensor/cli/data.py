"""`mpctensor data`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import mpctensor as mt
from mpctensor.cli.arrays import read_arrays
from mpctensor.cli.common import Config, Users, Yes, say, say_unusable
from mpctensor.cli.table_files import read_table
from mpctensor.display import render_table
from mpctensor.graph.kinds import KINDS
from mpctensor.owners import catalog
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of

data = typer.Typer(help="Keep secret data at the parties.", no_args_is_help=True)


@data.command()
def upload(
    file: Path,
    name: str,
    config: Config,
    users: Users = None,
    overwrite: bool = False,
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether a CSV file's first row is column names.")
    ] = None,
) -> None:
    """Secret-share a .npy, CSV or Parquet file, and store it under a name. Column names are public."""
    is_array = file.suffix.lower() in (".npy", ".npz")
    if header is not None and (is_array or file.suffix.lower() == ".parquet"):
        raise ValueError("--header and --no-header are for CSV files")
    values, columns = (read_arrays(file), []) if is_array else read_table(file, header)
    with mt.connect(config) as session:
        key = wire_pb2.Key(owner=session.name, name=catalog.own_name(session, name))
        if not overwrite and catalog.exists(session, key):
            raise FileExistsError(f"{path_of(key)} exists; pass --overwrite to replace it")
        mt.store(name, mt.tables.Table(values, columns).values if columns else values, users or (), columns)
    size = list(values) if isinstance(values, dict) else f"shape {values.shape}"
    say(f"Stored {path_of(key)} with {size}" + f" and columns {columns}" * bool(columns))
    say(f"Its users: {', '.join(users or ['only you'])}.")


@data.command("list")
def list_data(config: Config) -> None:
    """List the stored data that you own, may use, or that derives from yours."""
    with mt.connect(config) as session:
        entries = catalog.listing(session, wire_pb2.TENSORS)
    rows = [
        (
            path_of(entry.key),
            ", ".join(f"{KINDS[t.kind].dtype}{list(t.shape)}" for t in entry.tensors),
            ", ".join(entry.users),
            ", ".join(entry.columns),
            ", ".join(path_of(source.entry) if source.entry.name else source.entry.owner for source in entry.sources),
        )
        for entry, _ in entries
    ]
    say(render_table(("name", "type", "users", "columns", "derives from"), rows, left=5))
    say_unusable(entries)


@data.command("delete")
def delete_data(name: str, config: Config, yes: Yes = False) -> None:
    """Delete your stored data, and all that other clients have stored that derives from it."""
    with mt.connect(config) as session:
        own = wire_pb2.Name(owner=session.name, name=catalog.own_name(session, name))
        entries = [entry for entry, _ in catalog.listing(session, wire_pb2.TENSORS) if entry.key.owner != own.owner]
        derived = ", ".join(path_of(entry.key) for entry in entries if any(s.entry == own for s in entry.sources))
        if derived and not yes and sys.stdin.isatty():
            typer.confirm(f"This also erases {derived}. Go on?", abort=True)
        mt.delete(name)
    say(f"Deleted {path_of(own)}" + f", and what derived from it: {derived}" * bool(derived) + ".")
