"""`mpctensor job`."""

from pathlib import Path
from typing import Annotated

import typer

import mpctensor as mt
from mpctensor.cli.arrays import check_output, deliver
from mpctensor.cli.common import Config, Output, say

job = typer.Typer(help="Review, approve and run joint jobs.", no_args_is_help=True)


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
        deliver(mt.run_job(file), output)
