"""`mpctensor client`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import tomlkit
import typer

from mpctensor.cli.common import CLUSTER, ClusterFile, say
from mpctensor.transport.cluster import PARTIES, load_cluster, read_certificate
from mpctensor.transport.identity import check_name, fingerprint
from mpctensor.transport.setup import NEXT, editing, install_certificate

client = typer.Typer(
    help="Add, renew and revoke clients, and remove the data of those who have left.", no_args_is_help=True
)
Certificate = Annotated[Path, typer.Argument(metavar="NAME.crt")]


def _history(document: Any, name: str) -> Any:
    return document.setdefault("history", tomlkit.table(is_super_table=True)).setdefault(name, tomlkit.table())


def _admit(document: Any, cluster: Path, name: str, pem: bytes) -> None:
    owner = load_cluster(cluster, content=tomlkit.dumps(document).encode()).name_of(pem)
    if name in PARTIES or owner not in (None, name):
        raise ValueError(f"{cluster} already has the name {name} or this certificate")
    listed = document.setdefault("clients", tomlkit.table())
    install_certificate(cluster, listed.setdefault(name, f"{name}.crt"), pem)


@client.command()
def add(certificate: Certificate, cluster: ClusterFile = CLUSTER) -> None:
    """Accept a new client. A running party notices at once."""
    name, pem = check_name(certificate.stem.removesuffix(NEXT), "client"), read_certificate(certificate)
    renewal = f"for the same client with a new key, run `mpctensor client renew {certificate.name}`"
    with editing(cluster) as document:
        if name in document.get("clients", {}):
            raise ValueError(f"{cluster} already has the name {name}; {renewal}")
        if document.get("history", {}).get(name, {}).get("certificate", fingerprint(pem)) != fingerprint(pem):
            raise ValueError(
                f"{name} was revoked, and a new client must not get its data and its rights: give the new one another "
                f"name. Or, {renewal}"
            )
        _admit(document, cluster, name, pem)
    say(f"Added {name}.")


@client.command()
def renew(certificate: Certificate, cluster: ClusterFile = CLUSTER) -> None:
    """Give a present or revoked client a new certificate. It keeps its data, and its old key stops working."""
    name, pem = check_name(certificate.stem.removesuffix(NEXT), "client"), read_certificate(certificate)
    with editing(cluster) as document:
        if name not in document.get("clients", {}) and name not in document.get("history", {}):
            raise ValueError(f"{cluster} has no client {name!r}; `mpctensor client add` adds one")
        _admit(document, cluster, name, pem)
        _history(document, name)["certificate"] = fingerprint(pem)
    say(f"Renewed {name}.")


@client.command()
def revoke(name: str, cluster: ClusterFile = CLUSTER) -> None:
    """Refuse a client from its next job on, and end its approvals. What it has stored stays, but no one can use it."""
    with editing(cluster, check=False) as document:
        file = document.get("clients", {}).pop(name, None)
        if file is None:
            raise ValueError(f"{cluster} has no client {name!r}")
        try:
            known = fingerprint(read_certificate(cluster.parent / file))
        except (OSError, ValueError):
            known = ""
        _history(document, name).update(certificate=known, revoked=datetime.now(UTC))
    say(f"Revoked {name}.")
    try:
        load_cluster(cluster)
    except (OSError, ValueError) as error:
        say(f"A running party honours that, but ignores all other changes, and could not start, since {error}")
