"""Commands that set up and run parties."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from mpctensor.cli.common import CLUSTER, ClusterFile, KeyFile, Party, StateFolder, role_of, say, state_of
from mpctensor.client.local import DEFAULT_CLIENT, LocalParties, party_command
from mpctensor.errors import PartyError
from mpctensor.transport import cluster as files
from mpctensor.transport import setup
from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.identity import check_name, create_identity
from mpctensor.transport.setup import NEXT


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise FileExistsError(f"{path} exists; delete it, or choose another place")


def up(config: Annotated[Path, typer.Option(help="Where to write the client config.")] = Path("client.toml")) -> None:
    """Keep three local parties running until Ctrl-C, and write a config for mt.connect."""
    _refuse_existing(config)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    parties = LocalParties([DEFAULT_CLIENT])
    try:
        config.write_text(setup.client_config(DEFAULT_CLIENT, parties.folder), "utf-8")
        say(f"Parties are up on {', '.join(parties.addresses)}. Use mt.connect({str(config)!r}). Ctrl-C stops them.")
        while not (ended := [role for role, process in enumerate(parties.processes) if process.poll() is not None]):
            time.sleep(0.2)
        raise PartyError(ended[0], "has stopped")
    except KeyboardInterrupt:
        say("Stopped.")
    finally:
        parties.stop()
        config.unlink(missing_ok=True)


def init(
    folder: Annotated[Path, typer.Argument()] = Path(),
    clients: Annotated[list[str] | None, typer.Option("--client", help="May be repeated.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65533, help="The first of three ports.")] = 7400,
) -> None:
    """Set up a trial cluster on this machine, with all its keys in one folder."""
    _refuse_existing(folder / CLUSTER)
    names = [check_name(name, "client") for name in dict.fromkeys(clients or [DEFAULT_CLIENT])]
    folder.mkdir(parents=True, exist_ok=True)
    setup.create_trial(folder, [f"127.0.0.1:{port + role}" for role in range(3)], names)
    say(
        f"In {folder}, run `mpctensor serve party0`, party1 and party2. Then run `mpctensor status -c {names[0]}.toml`."
    )


def keygen(
    name: Annotated[str, typer.Argument(help="party0, party1, party2, or a client's name.")],
    renew: Annotated[
        bool, typer.Option("--renew", help="Make the next key and certificate, beside those in use.")
    ] = False,
    switch: Annotated[bool, typer.Option("--switch", help="Put those into use.")] = False,
) -> None:
    """Make a private key, and the certificate to hand to the others."""
    is_party = check_name(name, "party or client") in PARTIES
    if renew and switch:
        raise ValueError("the others need the new certificate between --renew and --switch")
    if renew:
        setup.prepare_renewal(Path(), name)
        step = f"copy it over {name}.crt at every party, this one too, and every client"
        step = step if is_party else f"have each operator run `mpctensor client renew {name}.next.crt`"
        say(f"Hand over {name}.next.crt, and {step}. Then run `mpctensor keygen {name} --switch`.")
    elif switch:
        setup.complete_renewal(Path(), name)
        last = f" To retire the old one, have everyone copy {name}.crt from here once more." * is_party
        say(f"{name}.key and {name}.crt are now the new ones.{last}")
    elif Path(f"{name}.key").exists():
        raise FileExistsError(f"{name}.key exists; to replace it, run `mpctensor keygen {name} --renew`")
    else:
        create_identity(Path(), name) if is_party else setup.create_client(Path(), name)
        config = f" Your config is {name}.toml, which needs cluster.toml beside it." * (not is_party)
        say(f"Keep {name}.key to yourself, and hand over {name}.crt.{config}")


def assemble(
    addresses: Annotated[tuple[str, str, str], typer.Argument(metavar="HOST:PORT HOST:PORT HOST:PORT")],
    distant: Annotated[bool, typer.Option(help="Whether round trips take more than about 2 ms.")] = True,
) -> None:
    """Write cluster.toml for the certificates in this folder."""
    _refuse_existing(CLUSTER)
    clients = sorted(
        path.stem for path in Path().glob("*.crt") if path.stem not in PARTIES and not path.stem.endswith(NEXT)
    )
    listen = [f"[::]:{address.rpartition(':')[2]}" for address in addresses]
    setup.write_cluster(Path(), addresses, clients, distant, listen)
    try:
        files.load_cluster(CLUSTER)
    except (OSError, ValueError):
        CLUSTER.unlink()
        raise
    say(f"Wrote {CLUSTER} with the clients {clients}. Give it and all .crt files to every party and client.")


def serve(
    name: Party,
    cluster: ClusterFile = CLUSTER,
    key: KeyFile = None,
    state: StateFolder = None,
    lane: Annotated[int, typer.Option(min=0, help="Which replica this is.")] = 0,
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics.")] = None,
) -> None:
    """Run one party. SIGTERM lets running jobs finish first."""
    role, state = role_of(name), state or state_of(cluster, name, lane)
    paths = [path.absolute() for path in (cluster, key or cluster.parent / f"{name}.key", state)]
    options = [f"--lane={lane}", *[f"--metrics={metrics}"] * bool(metrics)]
    command, environment = party_command(paths[0], role, *paths[1:], *options)
    os.execve(command[0], command, environment)
