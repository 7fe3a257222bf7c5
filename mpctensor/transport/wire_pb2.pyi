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
    OUTCOMES: _ClassVar[Section]
TENSORS: Section
MODELS: Section
APPROVALS: Section
OUTCOMES: Section

class Attach(_message.Message):
    __slots__ = ("version", "session")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    session: bytes
    def __init__(self, version: _Optional[int] = ..., session: _Optional[bytes] = ...) -> None: ...

class Attached(_message.Message):
    __slots__ = ("instance", "caller")
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    instance: bytes
    caller: str
    def __init__(self, instance: _Optional[bytes] = ..., caller: _Optional[str] = ...) -> None: ...

class Unhold(_message.Message):
    __slots__ = ("session", "handles")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    HANDLES_FIELD_NUMBER: _ClassVar[int]
    session: bytes
    handles: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session: _Optional[bytes] = ..., handles: _Optional[_Iterable[int]] = ...) -> None: ...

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

class Request(_message.Message):
    __slots__ = ("release", "profile", "compute", "load", "store", "publish", "delete", "approve", "run_job", "run_model")
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    APPROVE_FIELD_NUMBER: _ClassVar[int]
    RUN_JOB_FIELD_NUMBER: _ClassVar[int]
    RUN_MODEL_FIELD_NUMBER: _ClassVar[int]
    release: _containers.RepeatedScalarFieldContainer[int]
    profile: bool
    compute: Compute
    load: Load
    store: Store
    publish: Publish
    delete: Delete
    approve: Approve
    run_job: RunJob
    run_model: RunModel
    def __init__(self, release: _Optional[_Iterable[int]] = ..., profile: _Optional[bool] = ..., compute: _Optional[_Union[Compute, _Mapping]] = ..., load: _Optional[_Union[Load, _Mapping]] = ..., store: _Optional[_Union[Store, _Mapping]] = ..., publish: _Optional[_Union[Publish, _Mapping]] = ..., delete: _Optional[_Union[Delete, _Mapping]] = ..., approve: _Optional[_Union[Approve, _Mapping]] = ..., run_job: _Optional[_Union[RunJob, _Mapping]] = ..., run_model: _Optional[_Union[RunModel, _Mapping]] = ...) -> None: ...

class Compute(_message.Message):
    __slots__ = ("graph", "reveal")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    REVEAL_FIELD_NUMBER: _ClassVar[int]
    graph: Graph
    reveal: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, graph: _Optional[_Union[Graph, _Mapping]] = ..., reveal: _Optional[_Iterable[int]] = ...) -> None: ...

class Load(_message.Message):
    __slots__ = ("entry", "first_handle")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    FIRST_HANDLE_FIELD_NUMBER: _ClassVar[int]
    entry: Name
    first_handle: int
    def __init__(self, entry: _Optional[_Union[Name, _Mapping]] = ..., first_handle: _Optional[int] = ...) -> None: ...

class Store(_message.Message):
    __slots__ = ("graph", "name", "users", "positions", "values", "columns")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    graph: Graph
    name: str
    users: _containers.RepeatedScalarFieldContainer[str]
    positions: _containers.RepeatedScalarFieldContainer[int]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    columns: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, graph: _Optional[_Union[Graph, _Mapping]] = ..., name: _Optional[str] = ..., users: _Optional[_Iterable[str]] = ..., positions: _Optional[_Iterable[int]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ...) -> None: ...

class Publish(_message.Message):
    __slots__ = ("graph", "name", "users", "positions", "variants")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    graph: Graph
    name: str
    users: _containers.RepeatedScalarFieldContainer[str]
    positions: _containers.RepeatedScalarFieldContainer[int]
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    def __init__(self, graph: _Optional[_Union[Graph, _Mapping]] = ..., name: _Optional[str] = ..., users: _Optional[_Iterable[str]] = ..., positions: _Optional[_Iterable[int]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ...) -> None: ...

class Delete(_message.Message):
    __slots__ = ("section", "name")
    SECTION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    section: Section
    name: str
    def __init__(self, section: _Optional[_Union[Section, str]] = ..., name: _Optional[str] = ...) -> None: ...

class Approve(_message.Message):
    __slots__ = ("digest", "withdraw")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    WITHDRAW_FIELD_NUMBER: _ClassVar[int]
    digest: str
    withdraw: bool
    def __init__(self, digest: _Optional[str] = ..., withdraw: _Optional[bool] = ...) -> None: ...

class RunJob(_message.Message):
    __slots__ = ("job", "is_author")
    JOB_FIELD_NUMBER: _ClassVar[int]
    IS_AUTHOR_FIELD_NUMBER: _ClassVar[int]
    job: Job
    is_author: bool
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., is_author: _Optional[bool] = ...) -> None: ...

class RunModel(_message.Message):
    __slots__ = ("model", "version", "variant")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    model: Name
    version: str
    variant: int
    def __init__(self, model: _Optional[_Union[Name, _Mapping]] = ..., version: _Optional[str] = ..., variant: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("total", "costs", "outputs", "loaded")
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    total: Cost
    costs: _containers.RepeatedCompositeFieldContainer[Cost]
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    loaded: Entry
    def __init__(self, total: _Optional[_Union[Cost, _Mapping]] = ..., costs: _Optional[_Iterable[_Union[Cost, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., loaded: _Optional[_Union[Entry, _Mapping]] = ...) -> None: ...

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

class Graph(_message.Message):
    __slots__ = ("program", "held", "keep", "constants")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    held: _containers.RepeatedScalarFieldContainer[int]
    keep: _containers.RepeatedCompositeFieldContainer[Keep]
    constants: _containers.RepeatedCompositeFieldContainer[Keep]
    def __init__(self, program: _Optional[bytes] = ..., held: _Optional[_Iterable[int]] = ..., keep: _Optional[_Iterable[_Union[Keep, _Mapping]]] = ..., constants: _Optional[_Iterable[_Union[Keep, _Mapping]]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("name", "positions")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    positions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., positions: _Optional[_Iterable[int]] = ...) -> None: ...

class Variant(_message.Message):
    __slots__ = ("program", "publics", "inputs", "weights", "results")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    PUBLICS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    publics: bytes
    inputs: _containers.RepeatedScalarFieldContainer[str]
    weights: _containers.RepeatedScalarFieldContainer[int]
    results: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, program: _Optional[bytes] = ..., publics: _Optional[bytes] = ..., inputs: _Optional[_Iterable[str]] = ..., weights: _Optional[_Iterable[int]] = ..., results: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Name(_message.Message):
    __slots__ = ("owner", "name")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    owner: str
    name: str
    def __init__(self, owner: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Stored(_message.Message):
    __slots__ = ("entry", "version", "index")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    entry: Name
    version: str
    index: int
    def __init__(self, entry: _Optional[_Union[Name, _Mapping]] = ..., version: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("name", "positions", "receivers")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    RECEIVERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    positions: _containers.RepeatedScalarFieldContainer[int]
    receivers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., positions: _Optional[_Iterable[int]] = ..., receivers: _Optional[_Iterable[str]] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("target", "positions")
    class Target(_message.Message):
        __slots__ = ("entry", "users", "values", "columns")
        ENTRY_FIELD_NUMBER: _ClassVar[int]
        USERS_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        COLUMNS_FIELD_NUMBER: _ClassVar[int]
        entry: Name
        users: _containers.RepeatedScalarFieldContainer[str]
        values: _containers.RepeatedCompositeFieldContainer[Value]
        columns: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, entry: _Optional[_Union[Name, _Mapping]] = ..., users: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ...) -> None: ...
    TARGET_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    target: Write.Target
    positions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, target: _Optional[_Union[Write.Target, _Mapping]] = ..., positions: _Optional[_Iterable[int]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("program", "stored", "writes", "results")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    program: bytes
    stored: _containers.RepeatedCompositeFieldContainer[Stored]
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    results: _containers.RepeatedCompositeFieldContainer[Release]
    def __init__(self, program: _Optional[bytes] = ..., stored: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[Release, _Mapping]]] = ...) -> None: ...

class JobFile(_message.Message):
    __slots__ = ("job", "publics", "author")
    JOB_FIELD_NUMBER: _ClassVar[int]
    PUBLICS_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    job: Job
    publics: bytes
    author: bytes
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., publics: _Optional[bytes] = ..., author: _Optional[bytes] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("section", "owner", "name")
    SECTION_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    section: Section
    owner: str
    name: str
    def __init__(self, section: _Optional[_Union[Section, str]] = ..., owner: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("kind", "shape", "owners", "ring", "scale", "precision", "top", "checked")
    KIND_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    RING_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    kind: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    owners: _containers.RepeatedScalarFieldContainer[str]
    ring: int
    scale: int
    precision: int
    top: bytes
    checked: bool
    def __init__(self, kind: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., owners: _Optional[_Iterable[str]] = ..., ring: _Optional[int] = ..., scale: _Optional[int] = ..., precision: _Optional[int] = ..., top: _Optional[bytes] = ..., checked: _Optional[bool] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("entry", "version", "users", "granted", "foreign")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    FOREIGN_FIELD_NUMBER: _ClassVar[int]
    entry: Name
    version: str
    users: _containers.RepeatedScalarFieldContainer[str]
    granted: _containers.RepeatedScalarFieldContainer[str]
    foreign: bool
    def __init__(self, entry: _Optional[_Union[Name, _Mapping]] = ..., version: _Optional[str] = ..., users: _Optional[_Iterable[str]] = ..., granted: _Optional[_Iterable[str]] = ..., foreign: _Optional[bool] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("key", "version", "edition", "born", "deleted", "users", "tensors", "values", "columns", "variants", "sources", "origin", "consented", "payer", "defect")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EDITION_FIELD_NUMBER: _ClassVar[int]
    BORN_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    CONSENTED_FIELD_NUMBER: _ClassVar[int]
    PAYER_FIELD_NUMBER: _ClassVar[int]
    DEFECT_FIELD_NUMBER: _ClassVar[int]
    key: Key
    version: str
    edition: str
    born: str
    deleted: bool
    users: _containers.RepeatedScalarFieldContainer[str]
    tensors: _containers.RepeatedCompositeFieldContainer[Tensor]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    columns: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    origin: str
    consented: bool
    payer: str
    defect: str
    def __init__(self, key: _Optional[_Union[Key, _Mapping]] = ..., version: _Optional[str] = ..., edition: _Optional[str] = ..., born: _Optional[str] = ..., deleted: _Optional[bool] = ..., users: _Optional[_Iterable[str]] = ..., tensors: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., origin: _Optional[str] = ..., consented: _Optional[bool] = ..., payer: _Optional[str] = ..., defect: _Optional[str] = ...) -> None: ...

class Copy(_message.Message):
    __slots__ = ("entry", "committed", "damaged", "refusal", "outdated", "bytes")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    COMMITTED_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    OUTDATED_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    entry: Entry
    committed: bool
    damaged: bool
    refusal: str
    outdated: bool
    bytes: int
    def __init__(self, entry: _Optional[_Union[Entry, _Mapping]] = ..., committed: _Optional[bool] = ..., damaged: _Optional[bool] = ..., refusal: _Optional[str] = ..., outdated: _Optional[bool] = ..., bytes: _Optional[int] = ...) -> None: ...

class Listing(_message.Message):
    __slots__ = ("copies",)
    COPIES_FIELD_NUMBER: _ClassVar[int]
    copies: _containers.RepeatedCompositeFieldContainer[Copy]
    def __init__(self, copies: _Optional[_Iterable[_Union[Copy, _Mapping]]] = ...) -> None: ...

class Inventory(_message.Message):
    __slots__ = ("key", "verify_seconds")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERIFY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    key: Key
    verify_seconds: float
    def __init__(self, key: _Optional[_Union[Key, _Mapping]] = ..., verify_seconds: _Optional[float] = ...) -> None: ...

class Upkeep(_message.Message):
    __slots__ = ("action", "key", "assume_in_range")
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SETTLE: _ClassVar[Upkeep.Action]
        REPAIR: _ClassVar[Upkeep.Action]
        REFRESH: _ClassVar[Upkeep.Action]
        PURGE: _ClassVar[Upkeep.Action]
    SETTLE: Upkeep.Action
    REPAIR: Upkeep.Action
    REFRESH: Upkeep.Action
    PURGE: Upkeep.Action
    ACTION_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ASSUME_IN_RANGE_FIELD_NUMBER: _ClassVar[int]
    action: Upkeep.Action
    key: Key
    assume_in_range: bool
    def __init__(self, action: _Optional[_Union[Upkeep.Action, str]] = ..., key: _Optional[_Union[Key, _Mapping]] = ..., assume_in_range: _Optional[bool] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("thorough",)
    THOROUGH_FIELD_NUMBER: _ClassVar[int]
    thorough: bool
    def __init__(self, thorough: _Optional[bool] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ("version", "release", "lane", "draining", "settings", "problems", "caller")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    version: int
    release: str
    lane: int
    draining: bool
    settings: bytes
    problems: _containers.RepeatedScalarFieldContainer[str]
    caller: str
    def __init__(self, version: _Optional[int] = ..., release: _Optional[str] = ..., lane: _Optional[int] = ..., draining: _Optional[bool] = ..., settings: _Optional[bytes] = ..., problems: _Optional[_Iterable[str]] = ..., caller: _Optional[str] = ...) -> None: ...
