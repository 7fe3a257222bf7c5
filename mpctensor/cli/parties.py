"""Commands that set up, run and check parties."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from mpctensor.cli.common import CLUSTER, ClusterFile, Config, say
from mpctensor.client.local import DEFAULT_CLIENT, LocalParties, party_command
from mpctensor.errors import PartyError
from mpctensor.transport import cluster as files
from mpctensor.transport import rpc, setup, wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster
from mpctensor.transport.diagnosis import ask_health
from mpctensor.transport.identity import check_name, create_identity, days_left

_RENEWAL_DAYS = 30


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


def keygen(name: Annotated[str, typer.Argument(help="party0, party1, party2, or a client's name.")]) -> None:
    """Make a private key, and the certificate to hand to the others."""
    if name in PARTIES:
        create_identity(Path(), name)
    else:
        setup.create_client(Path(), name)
    config = f" Your config is {name}.toml, which needs cluster.toml beside it." * (name not in PARTIES)
    say(f"Keep {name}.key to yourself, and hand over {name}.crt.{config}")


def assemble(
    addresses: Annotated[tuple[str, str, str], typer.Argument(metavar="HOST:PORT HOST:PORT HOST:PORT")],
    distant: Annotated[bool, typer.Option(help="Whether round trips take more than about 2 ms.")] = True,
) -> None:
    """Write cluster.toml for the certificates in this folder."""
    _refuse_existing(CLUSTER)
    clients = sorted(path.stem for path in Path().glob("*.crt") if path.stem not in PARTIES)
    listen = [f"[::]:{address.rpartition(':')[2]}" for address in addresses]
    setup.write_cluster(Path(), addresses, clients, distant, listen)
    try:
        files.load_cluster(CLUSTER)
    except (OSError, ValueError):
        CLUSTER.unlink()
        raise
    say(f"Wrote {CLUSTER} with the clients {clients}. Give it and all .crt files to every party and client.")


def serve(
    name: Annotated[str, typer.Argument(help="party0, party1 or party2.")],
    cluster: ClusterFile = CLUSTER,
    key: Annotated[Path | None, typer.Option(help="By default NAME.key beside the cluster file.")] = None,
    state: Annotated[
        Path | None, typer.Option(help="For shares and the audit log. By default NAME-state there.")
    ] = None,
    lane: Annotated[int, typer.Option(min=0, help="Which replica this is.")] = 0,
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics.")] = None,
) -> None:
    """Run one party. SIGTERM lets running jobs finish first."""
    if name not in PARTIES:
        raise ValueError(f"the party must be one of {', '.join(PARTIES)}")
    state = state or cluster.parent / f"{name}{f'-lane{lane}' * bool(lane)}-state"
    paths = [path.absolute() for path in (cluster, key or cluster.parent / f"{name}.key", state)]
    options = [f"--lane={lane}", *[f"--metrics={metrics}"] * bool(metrics)]
    command, environment = party_command(paths[0], PARTIES.index(name), *paths[1:], *options)
    os.execve(command[0], command, environment)


def _findings(cluster: Cluster, lane: int, role: int, answer: wire_pb2.Health | Exception) -> list[str]:
    if isinstance(answer, Exception):
        return [str(answer)]
    checks = {
        f"it runs release {answer.release} and this is {version('mpctensor')}; install the same one everywhere": (
            (answer.version, answer.release) != (rpc.VERSION, version("mpctensor"))
        ),
        "its cluster file has other party certificates, `distant` or `lanes`; copy one file to all": (
            answer.settings != cluster.settings
        ),
        f"it serves lane {answer.lane}; start it with --lane {lane}": answer.lane != lane,
        "it is shutting down; start it again": answer.draining,
        "its certificate expires within a month; make a new one with `mpctensor keygen`": (
            days_left(cluster.parties[role].certificate) < _RENEWAL_DAYS
        ),
    }
    return [*(problem for problem, found in checks.items() if found), *answer.problems]


def status(config: Config) -> None:
    """Check every link, certificate and version, and say how to fix what is wrong."""
    first, credentials = files.load_client(config)
    places = [(files.load_client(config, lane)[0], lane, role) for lane in range(first.lanes) for role in range(3)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda place: ask_health(place[0], place[2], credentials, check_links=True), places))
    healthy = days_left(credentials.certificate) >= _RENEWAL_DAYS
    if not healthy:
        say("This client's certificate expires within a month, or has; make a new one with `mpctensor keygen`.")
    if first.name_of(credentials.certificate) is None:
        healthy = False
        say(f"PROBLEM: {files.NOT_LISTED}")
    for (cluster, lane, role), answer in zip(places, answers, strict=True):
        problems = _findings(cluster, lane, role, answer)
        say(
            "\n  ".join(
                [f"{PARTIES[role]} at {cluster.parties[role].address}: {'PROBLEM' if problems else 'ok'}", *problems]
            )
        )
        healthy &= not problems
    raise typer.Exit(0 if healthy else 1)
