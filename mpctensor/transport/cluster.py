"""Reading the cluster file, which all parties and clients share, and a client's own config."""

import fcntl
import hashlib
import re
import socket
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from mpctensor import machine
from mpctensor.transport.identity import certificates_in, check_name, is_key_of, subject_of

PARTIES = ("party0", "party1", "party2")
_ANY_LOCAL_PORT = "127.0.0.1:0"
_MAX_LANES = 1000
NOT_LISTED = "this client's certificate is not in its copy of the cluster file; run `mpctensor client add` there too"


@dataclass(frozen=True)
class Member:
    certificate: bytes
    """A party's may be several in a row, while it is being renewed."""
    file: Path
    address: str = ""
    listen: str = ""
    local_socket: str = ""
    """To be used instead of the address, which a party's own host may be unable to reach."""


@dataclass(frozen=True)
class History:
    """Of a client's name."""

    certificate: str = ""
    """The fingerprint of the certificate that may have the name after a revocation."""
    revoked: int = 0
    """When it was last revoked, in nanoseconds."""


@dataclass(frozen=True)
class Limits:
    memory_gb: float = field(default_factory=lambda: machine.memory_bytes() / 1e9)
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
        return hashlib.sha256(repr((self.distant, self.lanes)).encode()).digest()

    def name_of(self, certificate: bytes) -> str | None:
        members = {**self.clients, **dict(zip(PARTIES, self.parties, strict=True))}
        return next((name for name, member in members.items() if certificate in member.certificate), None)


@dataclass(frozen=True)
class Credentials:
    key: bytes
    certificate: bytes

    def __repr__(self) -> str:
        return "Credentials(...)"


def file_stamp(path: Path) -> object:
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
        source = " for its owner, who has it" * (path.suffix == ".crt")
        raise FileNotFoundError(f"{path} does not exist; `mpctensor {maker}` writes it{source}") from None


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
        if not isinstance(value, known[key]) or (isinstance(value, bool) and known[key] is not bool):
            raise ValueError(f"{where}: {key} must be of type {getattr(known[key], '__name__', known[key])}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"{where} lacks {', '.join(missing)}")
    return table


def read_certificate(path: Path, several: bool = False) -> bytes:
    try:
        return b"".join(certificates_in(_read(path, "keygen"))[: None if several else 1])
    except ValueError:
        raise ValueError(f"{path} is not a PEM certificate") from None


def _address(text: str, lane: int, where: str) -> str:
    address = text.replace("{lane}", str(lane))
    if not (match := re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\]):([0-9]{1,20})", address)):
        raise ValueError(f"{where}: an address must be HOST:PORT, not {text!r}")
    # Port 0 is how `mt.local` lets the system choose.
    if not 0 < int(match[2]) < 1 << 16 and address != _ANY_LOCAL_PORT:
        raise ValueError(f"{where}: the port of {address} must be from 1 to 65535")
    return f"{match[1].lower()}:{int(match[2])}"


def _check_distinct(path: Path, what: str, values: Iterable[tuple[str, object]]) -> None:
    first: dict[object, str] = {}
    for name, value in values:
        if first.setdefault(value, name) != name:
            raise ValueError(f"in {path}, {first[value]} and {name} have the same {what}")


def _limits(table: dict[str, Any], path: Path) -> Limits:
    _fields(table, f"[limits] in {path}", {}, {"memory_gb": int | float, "stored_gb": int | float, "jobs": int})
    for name, value in table.items():
        if not value > 0:
            raise ValueError(f"[limits] in {path}: {name} must be above zero, not {value}")
    return Limits(**table)


def _history(table: dict[str, Any], path: Path) -> dict[str, History]:
    history = {}
    for name, entry in table.items():
        _fields(entry, f"[history.{name}] in {path}", {"certificate": str}, {"revoked": datetime})
        revoked = int(entry["revoked"].timestamp() * 1e9) if "revoked" in entry else 0
        history[check_name(name, "client")] = History(entry["certificate"], revoked)
    return history


def load_history(path: Path) -> dict[str, History]:
    """Whatever else is wrong with the file."""
    table = _table(_read(path, "assemble"), path).get("history", {})
    return _history(_fields(table, f"[history] in {path}", {}, dict.fromkeys(table, dict)), path)


def load_cluster(path: Path, lane: int = 0, content: bytes | None = None) -> Cluster:
    """With `content`, the cluster that the file would describe if it held that."""
    stamps = {path: file_stamp(path)}

    def member(file: str, *addresses: str) -> Member:
        stamps[path.parent / file] = file_stamp(path.parent / file)
        return Member(read_certificate(path.parent / file, bool(addresses)), path.parent / file, *addresses)

    optional = {"clients": dict, "distant": bool, "lanes": int, "limits": dict, "history": dict}
    table = _table(_read(path, "assemble") if content is None else content, path)
    _fields(table, str(path), dict.fromkeys(PARTIES, dict), optional)
    lanes, parties, addresses = table.get("lanes", 1), [], []
    if not 0 < lanes <= _MAX_LANES:
        raise ValueError(f"in {path}, lanes must be from 1 to {_MAX_LANES}")
    if not 0 <= lane < lanes:
        raise ValueError(f"{path} has {lanes} lanes, so there is no lane {lane}")
    for name in PARTIES:
        where = f"[{name}] in {path}"
        entry = _fields(table[name], where, {"address": str, "certificate": str}, {"listen": str})
        if lanes > 1 and "{lane}" not in entry["address"]:
            raise ValueError(f"{where}: with several lanes, the address must contain {{lane}}")
        own = [_address(entry["address"], each, where) for each in range(lanes)]
        addresses += [(name, address) for address in own if address != _ANY_LOCAL_PORT]
        parties.append(member(entry["certificate"], own[lane], _address(entry.get("listen", own[lane]), lane, where)))
    _check_distinct(path, "address", addresses)
    listed = table.get("clients", {})
    _fields(listed, f"[clients] in {path}", {}, dict.fromkeys(listed, str))
    if taken := listed.keys() & set(PARTIES):
        raise ValueError(f"in {path}, a client cannot be named {min(taken)}")
    clients = {check_name(name, "client"): member(listed[name]) for name in listed}
    members = [*zip(PARTIES, parties, strict=True), *clients.items()]
    certificates = [(name, each) for name, owner in members for each in certificates_in(owner.certificate)]
    _check_distinct(path, "certificate", certificates)
    _check_distinct(
        path,
        "subject name in their certificates, which TLS cannot tell apart; one needs a new one from `mpctensor keygen`",
        [(name, subject_of(each)) for name, each in certificates],
    )
    limits, history = _limits(table.get("limits", {}), path), _history(table.get("history", {}), path)
    return Cluster(tuple(parties), clients, table.get("distant", False), lanes, limits, history, stamps)


def load_credentials(key_file: Path, certificates: bytes) -> Credentials:
    key = _read(key_file, "keygen")
    for certificate in certificates_in(certificates):
        if is_key_of(key, certificate):
            return Credentials(key, certificate)
    raise ValueError(f"{key_file} is not the private key of the certificate that goes with it")


def local_socket(role: int, lane: int, listen: str) -> str:
    """The name of an abstract Unix socket on which a party also listens."""
    return f"mpctensor-party{role}-lane{lane}-{hashlib.sha256(listen.encode()).hexdigest()[:16]}"


def by_local_socket(cluster: Cluster, role: int, name: str) -> Cluster:
    parties = [replace(party, local_socket=name) if i == role else party for i, party in enumerate(cluster.parties)]
    return replace(cluster, parties=tuple(parties))


def load_party(path: Path, role: int, key_file: Path, lane: int = 0) -> tuple[Cluster, Credentials]:
    """As a party's operator sees the cluster."""
    cluster = load_cluster(path, lane)
    name = local_socket(role, lane, cluster.parties[role].listen)
    with socket.socket(socket.AF_UNIX) as probe:
        if not probe.connect_ex(f"\0{name}"):
            cluster = by_local_socket(cluster, role, name)
    return cluster, load_credentials(key_file, cluster.parties[role].certificate)


def load_client(path: Path, lane: int = 0) -> tuple[Cluster, Credentials]:
    fields = dict.fromkeys(("cluster", "key", "certificate"), str)
    table = _table(_read(path, "keygen"), path)
    if PARTIES[0] in table:
        raise ValueError(f"{path} is the cluster file; give the config that `mpctensor keygen` wrote for a client")
    _fields(table, f"the client config {path}", fields, {})
    cluster, key, certificate = (path.parent / table[field] for field in fields)
    return load_cluster(cluster, lane), load_credentials(key, read_certificate(certificate))
