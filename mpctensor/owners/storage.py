"""Named tensors that stay at the parties."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mpctensor.client.session import Session, current
from mpctensor.errors import AccessError
from mpctensor.graph.kinds import KINDS
from mpctensor.graph.node import Node
from mpctensor.graph.primitives import Type
from mpctensor.ops.running import evaluate
from mpctensor.owners import catalog
from mpctensor.owners.recording import Recording, secret_parts
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2

Stored = RttTensor | dict[str, RttTensor]
# The plaintext path has one client, and keeps its entries for as long as the process lives.
_plaintext_entries: dict[str, tuple[dict[str, Any], list[str]]] = {}


def _plaintext_name(path: str) -> str:
    if (name := catalog.key_of(wire_pb2.TENSORS, path, "client").name) not in _plaintext_entries:
        raise AccessError(f"{path} has not been stored on the plaintext path")
    return name


def _as_secret(value: Any) -> RttTensor:
    is_public = isinstance(value, RttTensor) and value.is_public
    return RttTensor(value.reveal(), value.dtype) if is_public else RttTensor(value)


def describe(
    key: wire_pb2.Key, value: Any, users: Iterable[str], columns: Sequence[str] = ()
) -> tuple[wire_pb2.Description, list[RttTensor], list[Node]]:
    """An entry's description, its tensors, and the nodes of their values and marks."""
    tensors = {str(k): _as_secret(x) for k, x in (value if isinstance(value, Mapping) else {"": value}).items()}
    description, nodes = wire_pb2.Description(key=key, users=catalog.client_names(users), columns=columns), list[Node]()
    for name, x in tensors.items():
        parts = secret_parts(x.node, x.node.invalid)
        description.values.add(name=name, positions=range(len(nodes), len(nodes) + len(parts)))
        nodes += parts
    return description, list(tensors.values()), nodes


def store(name: str, tensor: Any, users: Iterable[str] = (), columns: Sequence[str] = ()) -> None:
    """Keep a tensor, or a dict of them, at the parties, replacing any under this name.

    `users` may load it and compute on it, but not reveal what they compute.
    """
    if not current().is_secure:
        key = catalog.key_of(wire_pb2.TENSORS, name, "client")
        description, tensors, _ = describe(key, tensor, users)
        values = {named.name: (x.reveal(), x.dtype) for named, x in zip(description.values, tensors, strict=True)}
        _plaintext_entries[key.name] = values, list(columns)
        return
    session = catalog.connection()
    description, tensors, nodes = describe(catalog.key_of(wire_pb2.TENSORS, name, session.name), tensor, users, columns)
    if any(x.node.session is not session for x in tensors):
        raise ValueError("the tensor belongs to another connection than the current one")
    catalog.write(session, description, nodes)


def stored_leaf(session: Session, source: wire_pb2.Stored, type: Type) -> Node:
    leaf = Node("stored", type, value=source)
    leaf.session = session
    return leaf


def load_with_columns(name: str) -> tuple[Stored, list[str]]:
    session = current()
    if session.is_secure:
        connection = session.connection if isinstance(session, Recording) else catalog.connection()
        entry = catalog.find(connection, catalog.key_of(wire_pb2.TENSORS, name, connection.name))
        leaves = [
            stored_leaf(
                session,
                wire_pb2.Stored(key=entry.description.key, version=entry.version, index=index),
                Type(tuple(t.shape), KINDS[t.kind]),
            )
            for index, t in enumerate(entry.tensors)
        ]
        tensors, columns = {}, list(entry.description.columns)
        for named in entry.description.values:
            value, *marks = (leaves[position] for position in named.positions)
            tensors[named.name] = RttTensor(value.mark_invalid(marks[0] if marks else None))
        # Read now, so that a later write under this name changes nothing.
        evaluate(tensors)
    else:
        values, columns = _plaintext_entries[_plaintext_name(name)]
        tensors = {label: RttTensor(value).astype(dtype) for label, (value, dtype) in values.items()}
    return tensors[""] if list(tensors) == [""] else tensors, columns


def load(name: str) -> Any:
    """The tensor, or dict of tensors, that was stored as `"owner/name"`. One's own need no owner."""
    return load_with_columns(name)[0]


def delete(name: str) -> None:
    """Remove one of this client's stored tensors."""
    if not current().is_secure:
        del _plaintext_entries[_plaintext_name(name)]
        return
    session = catalog.connection()
    catalog.remove(session, catalog.key_of(wire_pb2.TENSORS, name, session.name))
