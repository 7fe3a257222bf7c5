"""Commands for stored data, served models and joint jobs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mpctensor as mt
from mpctensor.cli.arrays import check_output, read_arrays, read_inputs, write_outputs
from mpctensor.cli.common import Config, Inputs, Output, progress, say
from mpctensor.cli.table_files import read_table
from mpctensor.client.connection import Connection
from mpctensor.display import render_table
from mpctensor.graph.kinds import KINDS
from mpctensor.graph.special import Array
from mpctensor.owners import catalog
from mpctensor.owners.serving import input_types
from mpctensor.transport import wire_pb2

data = typer.Typer(help="Keep secret data at the parties.", no_args_is_help=True)
model = typer.Typer(help="Serve a secret model to named clients.", no_args_is_help=True)
job = typer.Typer(help="Review, approve and run joint jobs.", no_args_is_help=True)
Users = Annotated[list[str] | None, typer.Option("--user", help="A client who may use it. May be repeated.")]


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


@contextmanager
def _all_lanes(config: Path) -> Iterator[list[Connection]]:
    with ExitStack() as stack:
        first = stack.enter_context(mt.connect(config))
        yield [first, *(stack.enter_context(mt.connect(config, lane)) for lane in range(1, first.lanes))]


def _sizes(options: list[str]) -> dict[str, list[int]]:
    parts = [option.partition("=") for option in options]
    if not all(length.strip().isdecimal() for _, _, lengths in parts for length in lengths.split(",")):
        raise ValueError("--size must look like batch=1,16")
    return {axis: [int(length) for length in lengths.split(",")] for axis, _, lengths in parts}


@model.command()
def publish(
    file: Annotated[Path, typer.Argument(metavar="MODEL.onnx")],
    name: str,
    config: Config,
    users: Users = None,
    size: Annotated[list[str] | None, typer.Option(metavar="AXIS=N,N", help="Lengths for a dynamic axis.")] = None,
) -> None:
    """Publish an ONNX model on every lane, replacing any of that name."""
    loaded = mt.load_onnx(file)
    with _all_lanes(config) as lanes:
        for lane in lanes:
            with lane:
                mt.publish_model(name, loaded, users or (), _sizes(size or []))
    say(f"Published {name} for {', '.join(users or ['yourself'])}.")


@model.command("list")
def list_models(config: Config) -> None:
    """List the models that you may run, and the inputs that they take."""
    with mt.connect(config) as session:
        entries = catalog.listing(session, wire_pb2.MODELS)
    rows = [
        (
            catalog.path_of(entry.description.key),
            ", ".join(entry.description.users),
            ", ".join(f"{name}: {type.kind}{list(type.shape)}" for name, type in input_types(variant).items()),
        )
        for entry in entries
        for variant in entry.description.variants
    ]
    say(render_table(("name", "users", "inputs"), rows, left=3))


def _deliver(outputs: dict[str, Array], output: Path) -> None:
    if outputs:
        write_outputs(output, outputs)
    for name, value in outputs.items():
        say(f"{name}: {np.array2string(value, threshold=20)}")
    say(f"Wrote {output}." if outputs else "Done.")


@model.command("run")
def run_model(
    name: str, inputs: Inputs, config: Config, output: Output = Path("outputs.npz"), overwrite: bool = False
) -> None:
    """Run OWNER/NAME on your secret input."""
    check_output(output, overwrite)
    with _all_lanes(config) as lanes:
        variants = catalog.find(lanes[0], catalog.key_of(wire_pb2.MODELS, name, lanes[0].name)).description.variants
        arrays = read_inputs(inputs, [name for variant in variants[:1] for name in variant.inputs])
        _deliver(mt.run_model(name, arrays, lanes, partial(progress, description="Running on shares")), output)


@model.command("delete")
def delete_model(name: str, config: Config) -> None:
    """Delete your model from every lane."""
    with _all_lanes(config) as lanes:
        key = catalog.key_of(wire_pb2.MODELS, name, lanes[0].name)
        holders = [lane for lane in lanes if any(e.description.key == key for e in catalog.listing(lane, key.section))]
        for lane in holders or lanes[:1]:
            catalog.remove(lane, key)


@job.command()
def review(file: Path, config: Config) -> None:
    """Show which inputs a job reads, and which results go to whom."""
    with mt.connect(config):
        say(mt.review_job(file))


@job.command()
def approve(
    file: Path,
    config: Config,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take an approval back.")] = False,
) -> None:
    """Approve exactly this job."""

    def confirm(text: str) -> None:
        say(text)
        if not yes:
            typer.confirm("Approve it?", abort=True)

    with mt.connect(config):
        mt.approve_job(file, withdraw, None if withdraw else confirm)
    say("Withdrawn." if withdraw else "Approved.")


@job.command("run")
def run_job(file: Path, config: Config, output: Output = Path("outputs.npz"), overwrite: bool = False) -> None:
    """Run an approved job, and get the results that are for you."""
    check_output(output, overwrite)
    with mt.connect(config):
        _deliver(mt.run_job(file), output)
