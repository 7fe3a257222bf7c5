"""Reading the cluster file, which all parties and clients share, and a client's own config."""

import fcntl
import hashlib
import os
import re
import tomllib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from mpctensor.transport.identity import canonical, check_name, is_key_of

PARTIES = ("party0", "party1", "party2")
NOT_LISTED = "this client's certificate is not in its copy of the cluster file; run `mpctensor client add` there too"


@dataclass(frozen=True)
class Member:
    certificate: bytes
    file: Path
    address: str = ""
    listen: str = ""


@dataclass(frozen=True)
class History:
    """Of a client's name."""

    certificate: str = ""
    """The fingerprint of the certificate that may have the name after a revocation."""
    revoked: int = 0
    """When it was last revoked, in nanoseconds."""


@dataclass(frozen=True)
class Limits:
    memory_gb: float = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    """For held tensors and running jobs together."""
    stored_gb: float = 100
    """For each owner."""
    jobs: int = 32
    """At once. One client may run half of them."""


@dataclass(frozen=True)
class Cluster:
    """With the addresses of one lane."""

    parties: tuple[Member, ...]
    clients: dict[str, Member]
    distant: bool
    """Whether round trips between the parties are slow enough to be worth bytes and memory."""
    lanes: int
    limits: Limits
    history: dict[str, History]
    stamps: dict[Path, object]
    """Of each file, from before it was read."""

    @property
    def settings(self) -> bytes:
        """A digest of what must be the same in every organisation's copy of the file."""
        return hashlib.sha256(repr(([p.certificate for p in self.parties], self.distant, self.lanes)).encode()).digest()

    def name_of(self, certificate: bytes) -> str | None:
        members = {**self.clients, **dict(zip(PARTIES, self.parties, strict=True))}
        return next((name for name, member in members.items() if member.certificate == certificate), None)


@dataclass(frozen=True)
class Credentials:
    key: bytes
    certificate: bytes

    def __repr__(self) -> str:
        return "Credentials(...)"


def stamp_of(path: Path) -> object:
    """Something that changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _read(path: Path, maker: str) -> bytes:
    try:
        with path.open("rb") as file:
            # The commands that edit a cluster file do so in place, under this lock.
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
    except FileNotFoundError:
        raise FileNotFoundError(f"{path} does not exist; `mpctensor {maker}` writes it") from None


def _table(content: bytes, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def _fields(table: Any, where: str, required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table")
    known = required | optional
    for key, value in table.items():
        if key not in known:
            raise ValueError(f"{where} has an unknown setting {key!r}; it takes {', '.join(known)}")
        if not isinstance(value, known[key]):
            raise ValueError(f"{where}: {key} must be of type {getattr(known[key], '__name__', known[key])}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"{where} lacks {', '.join(missing)}")
    return table


def read_certificate(path: Path) -> bytes:
    try:
        return canonical(_read(path, "keygen"))
    except ValueError:
        raise ValueError(f"{path} is not a PEM certificate") from None


def _history(table: dict[str, Any], path: Path) -> dict[str, History]:
    history = {}
    for name, entry in table.items():
        _fields(entry, f"[history.{name}] in {path}", {"certificate": str}, {"revoked": datetime})
        revoked = int(entry["revoked"].timestamp() * 1e9) if "revoked" in entry else 0
        history[check_name(name, "client")] = History(entry["certificate"], revoked)
    return history


def load_cluster(path: Path, lane: int = 0, content: bytes | None = None) -> Cluster:
    """With `content`, the cluster that the file would describe if it held that."""
    stamps = {path: stamp_of(path)}

    def member(file: str, *addresses: str) -> Member:
        stamps[path.parent / file] = stamp_of(path.parent / file)
        return Member(read_certificate(path.parent / file), path.parent / file, *addresses)

    optional = {"clients": dict, "distant": bool, "lanes": int, "limits": dict, "history": dict}
    table = _table(_read(path, "assemble") if content is None else content, path)
    _fields(table, str(path), dict.fromkeys(PARTIES, dict), optional)
    lanes, parties = table.get("lanes", 1), []
    if not 0 <= lane < lanes:
        raise ValueError(f"{path} has {lanes} lanes, so there is no lane {lane}")
    for name in PARTIES:
        entry = _fields(table[name], f"[{name}] in {path}", {"address": str, "certificate": str}, {"listen": str})
        addresses = entry["address"], entry.get("listen", entry["address"])
        if not all(re.fullmatch(r"([\w.{}-]+|\[[\da-fA-F:]+\]):[\d{}a-z]+", address) for address in addresses):
            raise ValueError(f"[{name}] in {path}: an address must be HOST:PORT")
        if lanes > 1 and "{lane}" not in entry["address"]:
            raise ValueError(f"[{name}] in {path}: with several lanes, the address must contain {{lane}}")
        parties.append(member(entry["certificate"], *(address.replace("{lane}", str(lane)) for address in addresses)))
    kinds = {"memory_gb": int | float, "stored_gb": int | float, "jobs": int}
    limits = Limits(**_fields(table.get("limits", {}), f"[limits] in {path}", {}, kinds))
    listed = table.get("clients", {})
    _fields(listed, f"[clients] in {path}", {}, dict.fromkeys(listed, str))
    clients = {check_name(name, "client"): member(listed[name]) for name in listed}
    members = [*parties, *clients.values()]
    if len({each.certificate for each in members}) < len(members) or clients.keys() & set(PARTIES):
        raise ValueError(f"in {path}, every party and client needs a name and a certificate of its own")
    return Cluster(
        tuple(parties),
        clients,
        table.get("distant", False),
        lanes,
        limits,
        _history(table.get("history", {}), path),
        stamps,
    )


def load_credentials(key_file: Path, certificate: bytes) -> Credentials:
    key = _read(key_file, "keygen")
    if not is_key_of(key, certificate):
        raise ValueError(f"{key_file} is not the private key of the certificate that goes with it")
    return Credentials(key, certificate)


def load_client(path: Path, lane: int = 0) -> tuple[Cluster, Credentials]:
    fields = dict.fromkeys(("cluster", "key", "certificate"), str)
    table = _table(_read(path, "keygen"), path)
    if PARTIES[0] in table:
        raise ValueError(f"{path} is the cluster file; give the config that `mpctensor keygen` wrote for a client")
    _fields(table, f"the client config {path}", fields, {})
    cluster, key, certificate = (path.parent / table[field] for field in fields)
    return load_cluster(cluster, lane), load_credentials(key, read_certificate(certificate))
