"""Entries on disk. `docs/storage.md` gives the format.

Each write makes a new file, and older ones go only once all three parties have it. So whenever a party
crashes, some version is whole at all three.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mpctensor.fixed.number import Fixed
from mpctensor.graph.kinds import BOOL, KINDS
from mpctensor.graph.primitives import Type
from mpctensor.protocol.shares import Bits, Shared
from mpctensor.ring.words import Words, flat, word_dtype
from mpctensor.transport import wire_pb2
from mpctensor.transport.identity import check_name
from mpctensor.transport.streams import MAX_MESSAGE_BYTES, delimited, parse

_MAGIC = b"mpctensor shares 1\n"
_SECTIONS = {wire_pb2.TENSORS: "tensors", wire_pb2.MODELS: "models", wire_pb2.APPROVALS: "approvals"}
_DIGEST_BYTES = 32
Share = tuple[Fixed | Bits, bytes]
"""A value, and the evidence of its range checks."""


def type_of(tensor: wire_pb2.Tensor) -> Type:
    return Type(tuple(tensor.shape), KINDS[tensor.kind])


def header_of(value: Fixed | Bits, owners: Sequence[str]) -> wire_pb2.Tensor:
    if isinstance(value, Bits):
        return wire_pb2.Tensor(kind=KINDS.index(BOOL), shape=value.shape, owners=owners)
    top = value.top.to_bytes(value.top.bit_length() // 8 + 1, "big")
    numbers = {"ring": value.share.bits, "scale": value.scale, "precision": value.precision}
    return wire_pb2.Tensor(kind=KINDS.index(value.kind), shape=value.shape, owners=owners, top=top, **numbers)


class _Checked:
    """A file in which each block is followed by the SHA-256 of all that came before."""

    def __init__(self, file: BinaryIO, role: int, label: str) -> None:
        self._file, self._digest, self._label = file, hashlib.sha256(bytes([role])), label

    def write(self, *parts: bytes | Words) -> None:
        for part in parts:
            self._digest.update(part)  # type: ignore[arg-type]
            self._file.write(part)  # type: ignore[arg-type]
        self._file.write(self._digest.digest())

    def read(self, size: int) -> Words:
        raw = np.empty(size, np.uint8)
        self.require(self._file.readinto(raw.data) == size)  # type: ignore[attr-defined]
        self._digest.update(raw.data)
        return raw

    def verify(self) -> None:
        self.require(self._file.read(_DIGEST_BYTES) == self._digest.digest())

    def require(self, condition: bool) -> None:
        if not condition:
            raise ValueError(f"its shares of {self._label} are damaged; the owner must store it again")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, folder: Path, role: int) -> None:
        self._folder, self._role = folder, role
        # A served model's weights are read at each request. A version never changes.
        self._cached = lru_cache(2)(self._read)
        for leftover in folder.glob("*/*/*/*.partial"):
            leftover.unlink()

    def _entry_folder(self, key: wire_pb2.Key) -> Path:
        if key.section not in _SECTIONS:
            raise ValueError("unknown section")
        return self._folder / _SECTIONS[key.section] / check_name(key.owner, "owner") / check_name(key.name, "stored")

    def _path(self, key: wire_pb2.Key, version: str) -> Path:
        return self._entry_folder(key) / f"{check_name(version, 'version')}.shares"

    def versions(self, key: wire_pb2.Key) -> list[str]:
        return sorted(path.stem for path in self._entry_folder(key).glob("*.shares"))

    def keys(self, section: "wire_pb2.Section") -> Iterator[wire_pb2.Key]:
        for folder in sorted(self._folder.glob(f"{_SECTIONS.get(section)}/*/*")):
            yield wire_pb2.Key(section=section, owner=folder.parent.name, name=folder.name)

    def used_bytes(self, owner: str) -> int:
        total = 0
        for path in self._folder.glob(f"*/{owner}/*/*.shares"):
            # Another job may just have replaced it. Even an empty entry takes a folder and a block.
            with suppress(FileNotFoundError):
                total += path.stat().st_size + 8192
        return total

    def _read(self, path: Path, with_shares: bool) -> tuple[wire_pb2.Entry, list[Share]]:
        label = f"{path.parent.parent.name}/{path.parent.name}"
        with path.open("rb") as raw:
            file = _Checked(raw, self._role, label)
            file.require(file.read(len(_MAGIC)).tobytes() == _MAGIC)
            size = int.from_bytes(file.read(4).data, "little")
            file.require(size <= 2 * MAX_MESSAGE_BYTES)
            header = file.read(size).tobytes()
            file.verify()
            entry = parse(wire_pb2.Entry, header)
            file.require(self._path(entry.description.key, entry.version) == path)
            return entry, [_read_share(file, tensor) for tensor in entry.tensors] if with_shares else []

    def header(self, key: wire_pb2.Key, version: str) -> wire_pb2.Entry | None:
        try:
            return self._read(self._path(key, version), False)[0]
        except FileNotFoundError:
            return None

    def shares(self, key: wire_pb2.Key, version: str) -> list[Share]:
        try:
            return (self._cached if key.section == wire_pb2.MODELS else self._read)(self._path(key, version), True)[1]
        except FileNotFoundError:
            raise ValueError(f"{key.owner}/{key.name} has just been replaced or deleted") from None

    def write(self, entry: wire_pb2.Entry, shares: Sequence[Share]) -> None:
        path = self._path(entry.description.key, entry.version)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        try:
            with partial.open("wb") as raw:
                file = _Checked(raw, self._role, "")
                file.write(_MAGIC, delimited(entry))
                for value, evidence in shares:
                    file.write(evidence.ljust(_DIGEST_BYTES, b"\0"), *(flat(x).view(np.uint8) for x in value.arrays))
                raw.flush()
                os.fsync(raw.fileno())
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
        for folder in path.parents[:4]:
            _sync_folder(folder)

    def drop_older(self, key: wire_pb2.Key, version: str) -> None:
        for older in self.versions(key):
            if older < version:
                self._path(key, older).unlink(missing_ok=True)
        if key.section == wire_pb2.MODELS:
            self._cached.cache_clear()


def _read_share(file: _Checked, tensor: wire_pb2.Tensor) -> Share:
    shape, kind = type_of(tensor)
    dtype = np.dtype(np.uint8) if kind is BOOL else word_dtype(tensor.ring)
    evidence = file.read(_DIGEST_BYTES).tobytes()
    first, pad = (file.read(prod(shape) * dtype.itemsize).view(dtype).reshape(shape) for _ in range(2))
    file.verify()
    top = int.from_bytes(tensor.top, "big")
    value = (
        Bits(first, pad)
        if kind is BOOL
        else Fixed(Shared(first, pad, tensor.ring), kind, tensor.scale, top, tensor.precision)
    )
    return value, evidence if any(evidence) else b""
