"""One party's file of one entry. `docs/storage.md` gives the format."""

import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from mpctensor.fixed.number import Fixed
from mpctensor.graph.kinds import BOOL, KINDS
from mpctensor.protocol.evidence import EVIDENCE_BYTES
from mpctensor.protocol.shares import Bits, Shared
from mpctensor.ring.words import Words, flat, word_dtype
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import MAX_MESSAGE_BYTES, delimited, parse
from party import format1

FORMAT = 2
_MAGICS = {f"mpctensor shares {number}\n".encode(): number for number in (1, FORMAT)}
_MAGIC = max(_MAGICS)
_PIECE_BYTES = 1 << 22


class Share(NamedTuple):
    value: Fixed | Bits
    evidence: Bits | None
    """A share of bytes that are zero unless a range check behind the value failed. None if there was no check."""

    def __repr__(self) -> str:
        return "Share(...)"


class Damaged(Exception):
    pass


def header_of(share: Share, owners: Sequence[str]) -> wire_pb2.Tensor:
    value = share.value
    tensor = wire_pb2.Tensor(kind=KINDS.index(BOOL), shape=value.shape, owners=owners, checked=bool(share.evidence))
    if isinstance(value, Fixed):
        tensor.kind, tensor.top = KINDS.index(value.kind), value.top.to_bytes(value.top.bit_length() // 8 + 1, "big")
        tensor.ring, tensor.scale, tensor.precision = value.share.bits, value.scale, value.precision
    return tensor


def dtype_of(tensor: wire_pb2.Tensor) -> np.dtype:
    return np.dtype(np.uint8) if KINDS[tensor.kind] is BOOL else word_dtype(tensor.ring)


def value_of(tensor: wire_pb2.Tensor, first: Words, pad: Words) -> Fixed | Bits:
    if KINDS[tensor.kind] is BOOL:
        return Bits(first, pad)
    top = int.from_bytes(tensor.top, "big")
    return Fixed(Shared(first, pad, tensor.ring), KINDS[tensor.kind], tensor.scale, top, tensor.precision)


def write(file: BinaryIO, role: int, entry: wire_pb2.Entry, shares: Sequence[Share]) -> None:
    digest = hashlib.sha256(bytes([role]))

    def block(*parts: bytes | Words) -> None:
        for part in parts:
            digest.update(part)  # type: ignore[arg-type]
            file.write(part)  # type: ignore[arg-type]
        file.write(digest.digest())

    block(_MAGIC, delimited(entry))
    for value, evidence in shares:
        block(*(flat(x).view(np.uint8) for x in (*(evidence.arrays if evidence else ()), *value.arrays)))


class ShareFile:
    """An open file whose header has been read. It stays readable when a later write replaces it."""

    def __init__(self, file: BinaryIO, role: int) -> None:
        self._file, self._role, self._digest = file, role, hashlib.sha256(bytes([role]))
        self.format = _MAGICS.get(self._read(len(_MAGIC)).tobytes())
        size = int.from_bytes(self._read(4).data, "little")
        if self.format is None or size > 2 * MAX_MESSAGE_BYTES:
            raise Damaged
        header = self._read(size).tobytes()
        self._verify()
        self.entry = parse(wire_pb2.Entry, header) if self.format == FORMAT else format1.upgraded(header)

    def _read(self, size: int) -> Words:
        raw = np.empty(size, np.uint8)
        if self._file.readinto(raw.data) != size:  # type: ignore[attr-defined]
            raise Damaged
        self._digest.update(raw.data)
        return raw

    def _verify(self) -> None:
        if self._file.read(self._digest.digest_size) != self._digest.digest():
            raise Damaged

    def _evidence(self, tensor: wire_pb2.Tensor) -> Bits | None:
        if self.format != FORMAT:
            return format1.evidence(self._read(EVIDENCE_BYTES), self._role)
        return Bits(self._read(EVIDENCE_BYTES), self._read(EVIDENCE_BYTES)) if tensor.checked else None

    def shares(self) -> Iterator[Share]:
        """Only once for a file."""
        for tensor in self.entry.tensors:
            evidence, shape, dtype = self._evidence(tensor), tuple(tensor.shape), dtype_of(tensor)
            first, pad = (self._read(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape) for _ in range(2))
            self._verify()
            yield Share(value_of(tensor, first, pad), evidence)


def is_whole(path: Path, role: int, deadline: float = math.inf) -> bool | None:
    """None if the deadline passed first."""
    try:
        with path.open("rb") as raw:
            file = ShareFile(raw, role)
            for tensor in file.entry.tensors:
                file._evidence(tensor)
                size = 2 * math.prod(tensor.shape) * dtype_of(tensor).itemsize
                for start in range(0, size, _PIECE_BYTES):
                    if time.monotonic() > deadline:
                        return None
                    file._read(min(_PIECE_BYTES, size - start))
                file._verify()
            return None if time.monotonic() > deadline else file.entry.edition == path.stem and not raw.read(1)
    except (Damaged, OSError):
        return False
