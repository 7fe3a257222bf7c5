from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Section(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TENSORS: _ClassVar[Section]
    MODELS: _ClassVar[Section]
    APPROVALS: _ClassVar[Section]
TENSORS: Section
MODELS: Section
APPROVALS: Section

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

class Key(_message.Message):
    __slots__ = ("section", "owner", "name")
    SECTION_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    section: Section
    owner: str
    name: str
    def __init__(self, section: _Optional[_Union[Section, str]] = ..., owner: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Stored(_message.Message):
    __slots__ = ("key", "version", "index")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    key: Key
    version: str
    index: int
    def __init__(self, key: _Optional[_Union[Key, _Mapping]] = ..., version: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class Named(_message.Message):
    __slots__ = ("name", "positions", "receivers")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    RECEIVERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    positions: _containers.RepeatedScalarFieldContainer[int]
    receivers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., positions: _Optional[_Iterable[int]] = ..., receivers: _Optional[_Iterable[str]] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("key", "users", "values", "columns", "variants", "deleted")
    KEY_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    key: Key
    users: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedCompositeFieldContainer[Named]
    columns: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedCompositeFieldContainer[Computation]
    deleted: bool
    def __init__(self, key: _Optional[_Union[Key, _Mapping]] = ..., users: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[_Union[Named, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[_Union[Computation, _Mapping]]] = ..., deleted: _Optional[bool] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("description", "positions")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    description: Description
    positions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, description: _Optional[_Union[Description, _Mapping]] = ..., positions: _Optional[_Iterable[int]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("program", "held", "stored", "keep", "constants", "writes", "results", "reveal", "release", "profile")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    REVEAL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    held: _containers.RepeatedScalarFieldContainer[int]
    stored: _containers.RepeatedCompositeFieldContainer[Stored]
    keep: _containers.RepeatedCompositeFieldContainer[Keep]
    constants: _containers.RepeatedCompositeFieldContainer[Keep]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    results: _containers.RepeatedCompositeFieldContainer[Named]
    reveal: _containers.RepeatedScalarFieldContainer[int]
    release: _containers.RepeatedScalarFieldContainer[int]
    profile: bool
    def __init__(self, program: _Optional[bytes] = ..., held: _Optional[_Iterable[int]] = ..., stored: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., keep: _Optional[_Iterable[_Union[Keep, _Mapping]]] = ..., constants: _Optional[_Iterable[_Union[Keep, _Mapping]]] = ..., writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[Named, _Mapping]]] = ..., reveal: _Optional[_Iterable[int]] = ..., release: _Optional[_Iterable[int]] = ..., profile: _Optional[bool] = ...) -> None: ...

class Computation(_message.Message):
    __slots__ = ("job", "publics", "inputs")
    JOB_FIELD_NUMBER: _ClassVar[int]
    PUBLICS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    job: Job
    publics: bytes
    inputs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., publics: _Optional[bytes] = ..., inputs: _Optional[_Iterable[str]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("kind", "shape", "owners", "ring", "scale", "precision", "top")
    KIND_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    RING_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    kind: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    owners: _containers.RepeatedScalarFieldContainer[str]
    ring: int
    scale: int
    precision: int
    top: bytes
    def __init__(self, kind: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., owners: _Optional[_Iterable[str]] = ..., ring: _Optional[int] = ..., scale: _Optional[int] = ..., precision: _Optional[int] = ..., top: _Optional[bytes] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("description", "version", "tensors", "origin")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    description: Description
    version: str
    tensors: _containers.RepeatedCompositeFieldContainer[Tensor]
    origin: str
    def __init__(self, description: _Optional[_Union[Description, _Mapping]] = ..., version: _Optional[str] = ..., tensors: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., origin: _Optional[str] = ...) -> None: ...

class Catalog(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: Key
    def __init__(self, key: _Optional[_Union[Key, _Mapping]] = ...) -> None: ...

class Entries(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("check_links",)
    CHECK_LINKS_FIELD_NUMBER: _ClassVar[int]
    check_links: bool
    def __init__(self, check_links: _Optional[bool] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ("version", "release", "lane", "draining", "settings", "problems")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    version: int
    release: str
    lane: int
    draining: bool
    settings: bytes
    problems: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[int] = ..., release: _Optional[str] = ..., lane: _Optional[int] = ..., draining: _Optional[bool] = ..., settings: _Optional[bytes] = ..., problems: _Optional[_Iterable[str]] = ...) -> None: ...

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
