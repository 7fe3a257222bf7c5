"""`mpctensor job`."""

from math import prod
from pathlib import Path
from typing import Annotated

import typer

import mpctensor as mt
from mpctensor.cli.arrays import check_output, deliver
from mpctensor.cli.common import Config, Output, Yes, say
from mpctensor.client.connection import Connection
from mpctensor.display import render_table
from mpctensor.owners import catalog
from mpctensor.transport import wire_pb2
from mpctensor.transport.versions import time_of

job = typer.Typer(help="Review, approve and run joint jobs.", no_args_is_help=True)
Digest = Annotated[str, typer.Argument(metavar="JOB", help="As `job list` shows it.")]


@job.command()
def review(file: Path, config: Config) -> None:
    """Show which inputs a job reads, and which results go to whom."""
    with mt.connect(config):
        say(mt.review_job(file))


@job.command()
def approve(
    file: Path,
    config: Config,
    yes: Yes = False,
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
        deliver(mt.run_job(file), output)


@job.command("list")
def list_jobs(config: Config) -> None:
    """List your open approvals, and the outcomes of jobs that count against your quota."""
    with mt.connect(config) as session:
        approvals, outcomes = (_own(session, section) for section in (wire_pb2.APPROVALS, wire_pb2.OUTCOMES))
    rows = [("approval" + " from before 0.3" * (not entry.consented), entry) for entry in approvals]
    rows += [(f"outcome of {sum(prod(t.shape) for t in entry.tensors):,} values", entry) for entry in outcomes]
    table = [(entry.key.name[:12], f"{time_of(entry.version):%Y-%m-%d %H:%M} UTC", what) for what, entry in rows]
    say(render_table(("job", "since", "what"), table, left=3))


def _own(session: Connection, section: "wire_pb2.Section") -> list[wire_pb2.Entry]:
    return [entry for entry, problem in catalog.listing(session, section) if not problem]


def _digest(session: Connection, section: "wire_pb2.Section", start: str) -> str:
    found = [entry.key.name for entry in _own(session, section) if entry.key.name.startswith(start)]
    if len(found) != 1 or not start:
        raise ValueError(f"{start!r} is not the start of exactly one such job in `mpctensor job list`")
    return found[0]


@job.command()
def withdraw(digest: Digest, config: Config) -> None:
    """Take an approval back, without the job's file."""
    with mt.connect(config) as session:
        request = wire_pb2.Approve(digest=_digest(session, wire_pb2.APPROVALS, digest), withdraw=True)
        session.submit(wire_pb2.Request(approve=request))
    say("Withdrawn.")


@job.command()
def discard(digest: Digest, config: Config) -> None:
    """Free the outcome of a job that you ran first. No one can run that job again."""
    with mt.connect(config) as session:
        catalog.delete(session, wire_pb2.OUTCOMES, _digest(session, wire_pb2.OUTCOMES, digest))
    say("Discarded.")
