"""`mpctensor data`."""

from pathlib import Path

import typer

import mpctensor as mt
from mpctensor.cli.arrays import read_arrays
from mpctensor.cli.common import Config, Users, say
from mpctensor.cli.table_files import read_table
from mpctensor.display import render_table
from mpctensor.graph.kinds import KINDS
from mpctensor.owners import catalog
from mpctensor.transport import wire_pb2

data = typer.Typer(help="Keep secret data at the parties.", no_args_is_help=True)


@data.command()
def upload(file: Path, name: str, config: Config, users: Users = None, overwrite: bool = False) -> None:
    """Secret-share a .npy, CSV or Parquet file, and store it under a name."""
    values, columns = (read_arrays(file), []) if file.suffix.lower() in (".npy", ".npz") else read_table(file)
    with mt.connect(config) as session:
        key = catalog.key_of(wire_pb2.TENSORS, name, session.name)
        if not overwrite and any(e.description.key == key for e in catalog.listing(session, wire_pb2.TENSORS)):
            raise FileExistsError(f"{catalog.path_of(key)} exists; pass --overwrite to replace it")
        mt.store(name, mt.tables.Table(values, columns).values if columns else values, users or (), columns)
    size = list(values) if isinstance(values, dict) else f"shape {values.shape}"
    say(f"Stored {catalog.path_of(key)} with {size}" + f" and columns {columns}" * bool(columns))


@data.command("list")
def list_data(config: Config) -> None:
    """List the stored data that you may use."""
    with mt.connect(config) as session:
        entries = catalog.listing(session, wire_pb2.TENSORS)
    rows = [
        (
            catalog.path_of(entry.description.key),
            ", ".join(f"{KINDS[t.kind].dtype}{list(t.shape)}" for t in entry.tensors),
            ", ".join(entry.description.users),
            ", ".join(entry.description.columns),
        )
        for entry in entries
    ]
    say(render_table(("name", "type", "users", "columns"), rows, left=4))


@data.command("delete")
def delete_data(name: str, config: Config) -> None:
    """Delete your stored data."""
    with mt.connect(config):
        mt.delete(name)
