from mpctensor.transport import wire_pb2 as _wire_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Stored(_message.Message):
    __slots__ = ("key", "version", "index")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    key: _wire_pb2.Key
    version: str
    index: int
    def __init__(self, key: _Optional[_Union[_wire_pb2.Key, _Mapping]] = ..., version: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("description", "positions")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    description: Description
    positions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, description: _Optional[_Union[Description, _Mapping]] = ..., positions: _Optional[_Iterable[int]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("program", "stored", "writes", "results")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    stored: _containers.RepeatedCompositeFieldContainer[Stored]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    results: _containers.RepeatedCompositeFieldContainer[_wire_pb2.Value]
    def __init__(self, program: _Optional[bytes] = ..., stored: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[_wire_pb2.Value, _Mapping]]] = ...) -> None: ...

class Computation(_message.Message):
    __slots__ = ("job", "publics", "inputs")
    JOB_FIELD_NUMBER: _ClassVar[int]
    PUBLICS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    job: Job
    publics: bytes
    inputs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., publics: _Optional[bytes] = ..., inputs: _Optional[_Iterable[str]] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("key", "users", "values", "columns", "variants", "deleted")
    KEY_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    key: _wire_pb2.Key
    users: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedCompositeFieldContainer[_wire_pb2.Value]
    columns: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedCompositeFieldContainer[Computation]
    deleted: bool
    def __init__(self, key: _Optional[_Union[_wire_pb2.Key, _Mapping]] = ..., users: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[_Union[_wire_pb2.Value, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[_Union[Computation, _Mapping]]] = ..., deleted: _Optional[bool] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("description", "version", "tensors", "origin")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    description: Description
    version: str
    tensors: _containers.RepeatedCompositeFieldContainer[_wire_pb2.Tensor]
    origin: str
    def __init__(self, description: _Optional[_Union[Description, _Mapping]] = ..., version: _Optional[str] = ..., tensors: _Optional[_Iterable[_Union[_wire_pb2.Tensor, _Mapping]]] = ..., origin: _Optional[str] = ...) -> None: ...
