"""The `mpctensor` command."""

import sys

import typer

from mpctensor.cli import demo, infer, parties
from mpctensor.display import printable
from mpctensor.errors import PartyError, RangeError

app = typer.Typer(
    help="Compute on data that no single server may see.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback could print local variables, and so secrets.
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(infer.infer)
app.command()(parties.up)


def main() -> None:
    try:
        app()
    except (OSError, ValueError, TypeError, RangeError, PartyError) as error:
        sys.exit(f"error: {printable(error)}")
