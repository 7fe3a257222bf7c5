"""Writing a cluster's files."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from mpctensor.transport.cluster import PARTIES, load_cluster, load_credentials, read_certificate
from mpctensor.transport.identity import check_name, create_identity

# After a name, for the files of a renewal that is under way.
NEXT = ".next"


@contextmanager
def editing(path: Path, check: bool = True) -> Iterator[Any]:
    """A cluster file as a TOML document, which is written back unless a `check` finds it invalid.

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
        if check:
            load_cluster(path, content=content)
        file.seek(0)
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def _overwrite(path: Path, content: bytes) -> None:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def install_certificate(cluster: Path, file: str, pem: bytes) -> None:
    """Beside the cluster file, and beside what that links to, since a party may read either."""
    for folder in (cluster.parent, cluster.resolve().parent):
        _overwrite(folder / file, pem)


def prepare_renewal(folder: Path, name: str) -> None:
    """A party's next certificate file has the present one too, so that both are trusted until it has switched."""
    present = load_credentials(folder / f"{name}.key", read_certificate(folder / f"{name}.crt", several=True))
    if (folder / f"{name}{NEXT}.key").exists():
        raise FileExistsError(f"{name}{NEXT}.key exists; finish that renewal with --switch, or delete it")
    create_identity(folder, name, NEXT)
    if name in PARTIES:
        with (folder / f"{name}{NEXT}.crt").open("ab") as file:
            file.write(present.certificate)


def complete_renewal(folder: Path, name: str) -> None:
    key, certificates = folder / f"{name}{NEXT}.key", folder / f"{name}{NEXT}.crt"
    if not key.exists():
        raise FileNotFoundError(f"{key} does not exist; `mpctensor keygen {name} --renew` writes it")
    new = load_credentials(key, both := read_certificate(certificates, several=True))
    # In this order, a running party always has a key and a certificate that fit.
    for ending, content in (("crt", both), ("key", new.key), ("crt", new.certificate)):
        _overwrite(folder / f"{name}.{ending}", content)
    key.unlink()
    certificates.unlink()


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
