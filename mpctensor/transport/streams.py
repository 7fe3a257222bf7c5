"""Byte streams over the frames of a gRPC call."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from mpctensor.graph.kinds import KINDS
from mpctensor.graph.plan import Instruction, Plan, check
from mpctensor.graph.primitives import Type
from mpctensor.ring.words import Words
from mpctensor.transport import wire_pb2
from mpctensor.transport.rpc import FRAME_BYTES

M = TypeVar("M", bound=Message)
MAX_MESSAGE_BYTES = 64 << 20


class Reader:
    def __init__(self, frames: Iterator[bytes]) -> None:
        self._frames = frames
        self._rest = memoryview(b"")

    def read(self, size: int) -> Words:
        """The next `size` bytes, as a new array. Raises EOFError if the stream ends first."""
        out = np.empty(size, np.uint8)
        target = out.data
        while len(target) > len(self._rest):
            target[: len(self._rest)] = self._rest
            target = target[len(self._rest) :]
            frame = next(self._frames, None)
            if frame is None:
                raise EOFError("the stream ended early")
            self._rest = memoryview(frame)
        target[:], self._rest = self._rest[: len(target)], self._rest[len(target) :]
        return out

    def read_message(self, kind: type[M]) -> M:
        size = int.from_bytes(self.read(4).data, "little")
        if size > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message of {size} bytes is past the limit of {MAX_MESSAGE_BYTES}")
        return parse(kind, self.read(size).tobytes())

    def messages(self, kind: type[M]) -> Iterator[M]:
        """Until the stream ends."""
        with suppress(EOFError):
            while True:
                yield self.read_message(kind)


def parse(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ValueError(f"malformed {kind.__name__} message") from None


def is_all_known(message: Message) -> bool:
    """Whether it has only fields that its type declares, at every depth."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return known.ByteSize() == message.ByteSize()


def serialise(instructions: Iterable[Instruction]) -> bytes:
    program = wire_pb2.Program()
    for op, inputs, attrs in instructions:
        program.instructions.add(op=op, inputs=inputs, attrs=attrs)
    return program.SerializeToString()


def deserialise(program: bytes) -> list[Instruction]:
    steps = parse(wire_pb2.Program, program).instructions
    return [Instruction(step.op, tuple(step.inputs), tuple(step.attrs)) for step in steps]


@lru_cache(16)
def load_plan(program: bytes) -> Plan:
    return check(deserialise(program))


def type_of(tensor: wire_pb2.Tensor) -> Type:
    return Type(tuple(tensor.shape), KINDS[tensor.kind])


def delimited(message: Message) -> bytes:
    data = message.SerializeToString()
    return len(data).to_bytes(4, "little") + data


def frames(pieces: Iterable[Any]) -> Iterator[bytes]:
    """Flat byte buffers, joined and cut into frames."""
    parts, room = list[memoryview](), FRAME_BYTES
    for piece in pieces:
        rest = memoryview(piece)
        while len(rest) >= room:
            yield b"".join([*parts, rest[:room]])
            parts, rest, room = [], rest[room:], FRAME_BYTES
        parts.append(rest)
        room -= len(rest)
    if room < FRAME_BYTES:
        yield b"".join(parts)
