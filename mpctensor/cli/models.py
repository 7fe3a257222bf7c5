"""`mpctensor model`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import mpctensor as mt
from mpctensor.cli.arrays import check_output, deliver, read_inputs
from mpctensor.cli.common import Config, Inputs, Output, PublicNames, SecretNames, Users, progress, say, say_unusable
from mpctensor.client.connection import Connection
from mpctensor.display import render_table
from mpctensor.owners import catalog
from mpctensor.owners.serving import input_types
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of

model = typer.Typer(help="Serve a secret model to named clients.", no_args_is_help=True)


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
    public: PublicNames = None,
    secret: SecretNames = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would be public.")] = False,
) -> None:
    """Publish an ONNX model on every lane, replacing any of that name, and print all that is public of it."""
    loaded = mt.load_onnx(file, public=public or (), secret=secret or ())
    say(loaded.disclosure())
    if dry_run:
        return
    with _all_lanes(config) as lanes:
        for lane in lanes:
            with lane.use():
                mt.publish_model(name, loaded, users or (), _sizes(size or []))
    say(f"Published {name} for {', '.join(users or ['yourself'])}.")


@model.command("list")
def list_models(config: Config) -> None:
    """List the models that you may run, and the inputs that they take."""
    with mt.connect(config) as session:
        entries = catalog.listing(session, wire_pb2.MODELS)
    rows = [
        (
            path_of(entry.key),
            ", ".join(entry.users),
            ", ".join(f"{name}: {type.kind}{list(type.shape)}" for name, type in input_types(variant).items()),
        )
        for entry, problem in entries
        if not problem
        for variant in entry.variants
    ]
    say(render_table(("name", "users", "inputs"), rows, left=3))
    say_unusable(entries)


@model.command("run")
def run_model(
    name: str, inputs: Inputs, config: Config, output: Output = Path("outputs.npz"), overwrite: bool = False
) -> None:
    """Run OWNER/NAME on your secret input."""
    check_output(output, overwrite)
    with _all_lanes(config) as lanes:
        variants = catalog.find(
            lanes[0], catalog.key_of(wire_pb2.MODELS, catalog.name_of(name, lanes[0].name))
        ).variants
        arrays = read_inputs(inputs, [name for variant in variants[:1] for name in variant.inputs])
        deliver(mt.run_model(name, arrays, lanes, partial(progress, description="Running on shares")), output)


@model.command("delete")
def delete_model(name: str, config: Config) -> None:
    """Delete your model from every lane."""
    with _all_lanes(config) as lanes:
        key = catalog.key_of(wire_pb2.MODELS, catalog.name_of(name, lanes[0].name))
        for lane in [lane for lane in lanes if catalog.exists(lane, key)] or lanes[:1]:
            catalog.delete(lane, wire_pb2.MODELS, name)
