"""Writing a cluster's files."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from mpctensor.transport.cluster import PARTIES, load_cluster
from mpctensor.transport.identity import check_name, create_identity


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """A cluster file as a TOML document, which is written back if it is still valid.

    The file is changed in place: a new one under its name would not reach a party that reads it through a link or
    a mount.
    """
    with path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            document = tomlkit.parse(file.read().decode("utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{path} is not valid TOML, so nothing was changed: {error}") from None
        yield document
        content = tomlkit.dumps(document).encode()
        load_cluster(path, content=content)
        file.seek(0)
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def install_certificate(cluster: Path, file: str, pem: bytes) -> None:
    """Beside the cluster file, and beside what that links to, since a party may read either."""
    for folder in (cluster.parent, cluster.resolve().parent):
        with open(folder / file, "a+b") as target:
            fcntl.flock(target, fcntl.LOCK_EX)
            target.truncate(0)
            target.write(pem)


def write_cluster(
    folder: Path, addresses: Sequence[str], clients: Sequence[str], distant: bool = False, listen: Sequence[str] = ()
) -> None:
    lines = [f"distant = {json.dumps(distant)}"]
    for role, (name, address) in enumerate(zip(PARTIES, addresses, strict=True)):
        lines += ["", f"[{name}]", f"address = {json.dumps(address)}", f'certificate = "{name}.crt"']
        lines += [f"listen = {json.dumps(listen[role])}"] if listen else []
    lines += ["", "[clients]", *(f'"{check_name(name, "client")}" = "{name}.crt"' for name in clients)]
    # In one step, since running parties read the file.
    draft = folder / "cluster.toml.new"
    draft.write_text("\n".join(lines) + "\n", "utf-8")
    os.replace(draft, folder / "cluster.toml")


def client_config(name: str, folder: Path = Path()) -> str:
    files = {"cluster": "cluster.toml", "key": f"{name}.key", "certificate": f"{name}.crt"}
    return "".join(f"{field} = {json.dumps(str(folder / file), ensure_ascii=False)}\n" for field, file in files.items())


def create_client(folder: Path, name: str) -> Path:
    """A client's key, certificate and config. Returns the config's path."""
    if name in (*PARTIES, "cluster"):
        raise ValueError(f"a client cannot be named {name}")
    create_identity(folder, name)
    config = folder / f"{name}.toml"
    config.write_text(client_config(name))
    return config


def create_trial(folder: Path, addresses: Sequence[str], clients: Sequence[str], distant: bool = False) -> None:
    """Every key of a cluster in one folder, which suits a trial on one machine and nothing else."""
    for name in PARTIES:
        create_identity(folder, name)
    for name in clients:
        create_client(folder, name)
    write_cluster(folder, addresses, clients, distant)
