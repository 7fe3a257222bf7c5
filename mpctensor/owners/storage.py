"""Named tensors that stay at the parties."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mpctensor.client.session import current
from mpctensor.errors import AccessError
from mpctensor.graph.node import Node
from mpctensor.owners import catalog
from mpctensor.owners.recording import Recording, leaf, secret_parts
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import type_of

Stored = RttTensor | dict[str, RttTensor]
# The plaintext path has one client, and keeps its entries for as long as the process lives.
_plaintext_entries: dict[str, tuple[dict[str, Any], list[str]]] = {}


def _plaintext_name(path: str) -> str:
    if (name := catalog.name_of(path, "client").name) not in _plaintext_entries:
        raise AccessError(f"{path} has not been stored on the plaintext path")
    return name


def _as_secret(value: Any) -> RttTensor:
    is_public = isinstance(value, RttTensor) and value.is_public
    return RttTensor(value.reveal(), value.dtype) if is_public else RttTensor(value)


def secrets_in(value: Any) -> dict[str, RttTensor]:
    """A lone tensor has the empty name."""
    return {str(name): _as_secret(x) for name, x in (value if isinstance(value, Mapping) else {"": value}).items()}


def layout(tensors: Mapping[str, RttTensor]) -> tuple[list[wire_pb2.Value], list[Node]]:
    """The nodes of the tensors and their marks, and where each name's are among them."""
    values, nodes = [], list[Node]()
    for name, x in tensors.items():
        parts = secret_parts(x.node, x.node.invalid)
        values.append(wire_pb2.Value(name=name, positions=range(len(nodes), len(nodes) + len(parts))))
        nodes += parts
    return values, nodes


def store(name: str, tensor: Any, users: Iterable[str] = (), columns: Sequence[str] = ()) -> None:
    """Keep a tensor, or a dict of them, at the parties, replacing any under this name.

    `users` may load it and compute on it, but not reveal what they compute.
    """
    connection = catalog.connection() if current().is_secure else None
    tensors = secrets_in(tensor)
    if any((x.node.session if x.node.session.is_secure else None) is not connection for x in tensors.values()):
        raise ValueError("the tensor belongs to another connection than the current one")
    if connection is None:
        catalog.client_names(users)
        plain = {label: (x.reveal(), x.dtype) for label, x in tensors.items()}
        _plaintext_entries[catalog.name_of(name, "client").name] = plain, list(columns)
        return
    values, nodes = layout(tensors)
    name, users = catalog.own_name(connection, name), catalog.user_names(connection, users)
    connection.store(
        wire_pb2.Request(store=wire_pb2.Store(name=name, users=users, values=values, columns=columns)), nodes
    )


def _entry_and_leaves(name: str) -> tuple[wire_pb2.Entry, list[Node]]:
    session = current()
    if isinstance(session, Recording):
        wanted = catalog.name_of(name, session.connection.name)
        entry = catalog.find(session.connection, catalog.key_of(wire_pb2.TENSORS, wanted))
        sources = [wire_pb2.Stored(entry=wanted, version=entry.version, index=i) for i in range(len(entry.tensors))]
        return entry, [leaf(session, "stored", type_of(t), s) for t, s in zip(entry.tensors, sources, strict=True)]
    connection = catalog.connection()
    entry, handles = connection.load(catalog.name_of(name, connection.name))
    return entry, [leaf(session, "held", type_of(t), h) for t, h in zip(entry.tensors, handles, strict=True)]


def load_with_columns(name: str) -> tuple[Stored, list[str]]:
    if current().is_secure:
        entry, leaves = _entry_and_leaves(name)
        tensors, columns = {}, list(entry.columns)
        for named in entry.values:
            value, *marks = (leaves[position] for position in named.positions)
            tensors[named.name] = RttTensor(value.mark_invalid(marks[0] if marks else None))
    else:
        values, columns = _plaintext_entries[_plaintext_name(name)]
        tensors = {label: RttTensor(value).astype(dtype) for label, (value, dtype) in values.items()}
    return tensors[""] if list(tensors) == [""] else tensors, columns


def load(name: str) -> Any:
    """The tensor, or dict of tensors, that was stored as `"owner/name"`. One's own need no owner."""
    return load_with_columns(name)[0]


def delete(name: str) -> None:
    """Remove one of this client's stored tensors, and all that other clients have stored that derives from it."""
    if not current().is_secure:
        del _plaintext_entries[_plaintext_name(name)]
        return
    catalog.delete(catalog.connection(), wire_pb2.TENSORS, name)
