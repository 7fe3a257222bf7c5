from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Attach(_message.Message):
    __slots__ = ("version", "session")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    session: bytes
    def __init__(self, version: _Optional[int] = ..., session: _Optional[bytes] = ...) -> None: ...

class Attached(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Open(_message.Message):
    __slots__ = ("session", "line")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    session: bytes
    line: bytes
    def __init__(self, session: _Optional[bytes] = ..., line: _Optional[bytes] = ...) -> None: ...

class Link(_message.Message):
    __slots__ = ("client", "line")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    client: str
    line: bytes
    def __init__(self, client: _Optional[str] = ..., line: _Optional[bytes] = ...) -> None: ...

class Instruction(_message.Message):
    __slots__ = ("op", "inputs", "attrs")
    OP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    op: str
    inputs: _containers.RepeatedScalarFieldContainer[int]
    attrs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, op: _Optional[str] = ..., inputs: _Optional[_Iterable[int]] = ..., attrs: _Optional[_Iterable[int]] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("instructions",)
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    instructions: _containers.RepeatedCompositeFieldContainer[Instruction]
    def __init__(self, instructions: _Optional[_Iterable[_Union[Instruction, _Mapping]]] = ...) -> None: ...

class Keep(_message.Message):
    __slots__ = ("position", "handle")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    position: int
    handle: int
    def __init__(self, position: _Optional[int] = ..., handle: _Optional[int] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("program", "held", "keep", "reveal", "release", "profile")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    REVEAL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    held: _containers.RepeatedScalarFieldContainer[int]
    keep: _containers.RepeatedCompositeFieldContainer[Keep]
    reveal: _containers.RepeatedScalarFieldContainer[int]
    release: _containers.RepeatedScalarFieldContainer[int]
    profile: bool
    def __init__(self, program: _Optional[bytes] = ..., held: _Optional[_Iterable[int]] = ..., keep: _Optional[_Iterable[_Union[Keep, _Mapping]]] = ..., reveal: _Optional[_Iterable[int]] = ..., release: _Optional[_Iterable[int]] = ..., profile: _Optional[bool] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("bits", "scale", "tag")
    BITS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    bits: int
    scale: int
    tag: bytes
    def __init__(self, bits: _Optional[int] = ..., scale: _Optional[int] = ..., tag: _Optional[bytes] = ...) -> None: ...

class Cost(_message.Message):
    __slots__ = ("sent", "seconds", "first_round", "last_round")
    SENT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROUND_FIELD_NUMBER: _ClassVar[int]
    LAST_ROUND_FIELD_NUMBER: _ClassVar[int]
    sent: int
    seconds: float
    first_round: int
    last_round: int
    def __init__(self, sent: _Optional[int] = ..., seconds: _Optional[float] = ..., first_round: _Optional[int] = ..., last_round: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("total", "costs", "outputs")
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    total: Cost
    costs: _containers.RepeatedCompositeFieldContainer[Cost]
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    def __init__(self, total: _Optional[_Union[Cost, _Mapping]] = ..., costs: _Optional[_Iterable[_Union[Cost, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ...) -> None: ...
