"""Commands that run parties."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from mpctensor.cli.common import say
from mpctensor.client.local import DEFAULT_CLIENT, LocalParties
from mpctensor.errors import PartyError
from mpctensor.transport.cluster import client_config


def up(config: Annotated[Path, typer.Option(help="Where to write the client config.")] = Path("client.toml")) -> None:
    """Keep three local parties running until Ctrl-C, and write a config for mt.connect."""
    if config.exists():
        raise FileExistsError(f"{config} exists; delete it, or choose another path with --config")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    parties = LocalParties([DEFAULT_CLIENT])
    try:
        config.write_text(client_config(DEFAULT_CLIENT, parties.folder), "utf-8")
        say(f"Three parties are up on {', '.join(parties.addresses)}. Use mt.connect({str(config)!r}). Ctrl-C stops them.")
        while not (ended := [role for role, process in enumerate(parties.processes) if process.poll() is not None]):
            time.sleep(0.2)
        raise PartyError(ended[0], "has stopped")
    except KeyboardInterrupt:
        say("Stopped.")
    finally:
        parties.stop()
        config.unlink(missing_ok=True)
