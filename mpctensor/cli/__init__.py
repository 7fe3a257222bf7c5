"""The `mpctensor` command."""

import sys
import warnings

import typer

from mpctensor.cli import clients, data, demo, infer, jobs, models, parties, status, upkeep
from mpctensor.display import printable
from mpctensor.errors import PartyError, RangeError

app = typer.Typer(
    help="Compute on data that no single server may see.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback could print local variables, and so secrets.
    pretty_exceptions_enable=False,
)
for _command in (
    demo.demo,
    infer.infer,
    parties.up,
    parties.init,
    parties.keygen,
    parties.assemble,
    parties.serve,
    status.status,
    upkeep.repair,
    upkeep.refresh,
    upkeep.backup,
):
    app.command()(_command)
clients.client.command()(upkeep.purge)
for _name, _group in {"client": clients.client, "data": data.data, "model": models.model, "job": jobs.job}.items():
    app.add_typer(_group, name=_name)


def run(arguments: list[str] | None = None) -> None:
    try:
        app(arguments)
    except (OSError, ValueError, TypeError, RangeError, PartyError) as error:
        sys.exit(f"error: {printable(error)}")


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {printable(message)}", file=sys.stderr)
    run()
