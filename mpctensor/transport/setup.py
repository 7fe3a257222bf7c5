"""Writing a cluster's files."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.identity import check_name, create_identity


def replace_text(path: Path, text: str) -> None:
    """In one step, since running parties read the file."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text, "utf-8")
    os.replace(draft, path)


def write_cluster(
    folder: Path, addresses: Sequence[str], clients: Sequence[str], distant: bool = False, listen: Sequence[str] = ()
) -> None:
    lines = [f"distant = {json.dumps(distant)}"]
    for role, (name, address) in enumerate(zip(PARTIES, addresses, strict=True)):
        lines += ["", f"[{name}]", f"address = {json.dumps(address)}", f'certificate = "{name}.crt"']
        lines += [f"listen = {json.dumps(listen[role])}"] if listen else []
    lines += ["", "[clients]", *(f'"{check_name(name, "client")}" = "{name}.crt"' for name in clients)]
    replace_text(folder / "cluster.toml", "\n".join(lines) + "\n")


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
