"""The cluster file, which all parties and clients share, and a client's own config."""

import json
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpctensor.transport.identity import canonical, check_name, create_identity

PARTIES = ("party0", "party1", "party2")


@dataclass(frozen=True)
class Member:
    certificate: bytes
    address: str = ""
    listen: str = ""


@dataclass(frozen=True)
class Cluster:
    parties: tuple[Member, ...]
    clients: dict[str, Member]
    distant: bool
    """Whether round trips between the parties are slow enough to be worth bytes and memory."""

    def name_of(self, certificate: bytes) -> str | None:
        members = {**self.clients, **dict(zip(PARTIES, self.parties, strict=True))}
        return next((name for name, member in members.items() if member.certificate == certificate), None)


@dataclass(frozen=True)
class Credentials:
    key: bytes
    certificate: bytes

    def __repr__(self) -> str:
        return "Credentials(...)"


def _read_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def _fields(table: Any, where: str, required: dict[str, type], optional: dict[str, type]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table")
    known = required | optional
    for key, value in table.items():
        if key not in known:
            raise ValueError(f"{where} has an unknown setting {key!r}; it takes {', '.join(known)}")
        if not isinstance(value, known[key]):
            raise ValueError(f"{where}: {key} must be of type {known[key].__name__}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"{where} lacks {', '.join(missing)}")
    return table


def _read_certificate(path: Path) -> bytes:
    try:
        return canonical(path.read_bytes())
    except ValueError:
        raise ValueError(f"{path} is not a PEM certificate") from None


def load_cluster(path: Path) -> Cluster:
    table = _fields(_read_table(path), str(path), dict.fromkeys(PARTIES, dict), {"clients": dict, "distant": bool})
    parties = []
    for name in PARTIES:
        entry = _fields(table[name], f"[{name}] in {path}", {"address": str, "certificate": str}, {"listen": str})
        certificate = _read_certificate(path.parent / entry["certificate"])
        parties.append(Member(certificate, entry["address"], entry.get("listen", entry["address"])))
    listed = table.get("clients", {})
    _fields(listed, f"[clients] in {path}", {}, dict.fromkeys(listed, str))
    clients = {check_name(name, "client"): Member(_read_certificate(path.parent / listed[name])) for name in listed}
    members = [*parties, *clients.values()]
    if len({member.certificate for member in members}) < len(members) or clients.keys() & set(PARTIES):
        raise ValueError(f"in {path}, every party and client needs a name and a certificate of its own")
    return Cluster(tuple(parties), clients, table.get("distant", False))


def load_client(path: Path) -> tuple[Cluster, Credentials]:
    fields = dict.fromkeys(("cluster", "key", "certificate"), str)
    table = _fields(_read_table(path), f"the client config {path}", fields, {})
    cluster, key, certificate = (path.parent / table[field] for field in fields)
    return load_cluster(cluster), Credentials(key.read_bytes(), _read_certificate(certificate))


def write_cluster(folder: Path, addresses: Sequence[str], clients: Sequence[str], distant: bool = False) -> None:
    lines = [f"distant = {json.dumps(distant)}"]
    for name, address in zip(PARTIES, addresses, strict=True):
        lines += ["", f"[{name}]", f"address = {json.dumps(address)}", f'certificate = "{name}.crt"']
    lines += ["", "[clients]", *(f'"{name}" = "{name}.crt"' for name in clients)]
    (folder / "cluster.toml.new").write_text("\n".join(lines) + "\n")
    os.replace(folder / "cluster.toml.new", folder / "cluster.toml")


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
