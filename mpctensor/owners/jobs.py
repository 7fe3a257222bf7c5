"""Joint jobs: computations on several owners' data, whose results each of them approves.

A job file is data and not code, so reviewing one runs nothing of its author's.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mpctensor.client.draft import Draft
from mpctensor.display import printable
from mpctensor.errors import AccessError
from mpctensor.graph import plan
from mpctensor.graph.node import Node, in_order
from mpctensor.graph.special import Array
from mpctensor.owners import catalog
from mpctensor.owners.recording import Recording, frozen, result_parts, run_computation
from mpctensor.owners.storage import describe
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.computation import digest_of
from mpctensor.transport.identity import check_name
from mpctensor.transport.streams import MAX_MESSAGE_BYTES, deserialise, parse

_MAGIC = b"mpctensor job 1\n"
File = str | os.PathLike[str]


class JointJob(Recording):
    def __init__(self) -> None:
        super().__init__(catalog.connection())
        self._results: dict[str, tuple[list[Node], list[str]]] = {}
        self._writes: list[tuple[wire_pb2.Description, list[Node]]] = []

    def reveal(self, name: str, tensor: RttTensor, to: str | Iterable[str]) -> None:
        """Name a result, and the clients who may learn it."""
        if check_name(name, "result") in self._results:
            raise ValueError(f"there is already a result named {name}")
        self._results[name] = result_parts(tensor), catalog.client_names(to)

    def store(self, name: str, tensor: Any, users: Iterable[str] = ()) -> None:
        """Store a value as `"owner/name"` when that client runs the job. It still belongs to all it derives from."""
        description, _, nodes = describe(catalog.key_of(wire_pb2.TENSORS, name, self.connection.name), tensor, users)
        self._writes.append((description, nodes))

    def computation(self) -> wire_pb2.Computation:
        nodes = [node for parts, _ in self._results.values() for node in parts]
        nodes += [node for _, parts in self._writes for node in parts]
        if not nodes:
            raise ValueError("the job has no results; call job.reveal or job.store")
        draft = Draft(in_order(nodes))
        if draft.leaves("input") or any(node.session is not self for node in nodes):
            raise ValueError(
                "a joint job's secrets must come from mt.load inside its block; use mt.public for constants"
            )
        for name, (parts, receivers) in self._results.items():
            draft.job.results.add(name=name, positions=[draft.positions[node] for node in parts], receivers=receivers)
        for description, parts in self._writes:
            draft.job.writes.add(description=description, positions=[draft.positions[node] for node in parts])
        return frozen(draft)


@contextmanager
def joint_job(path: File) -> Iterator[JointJob]:
    """Record the ops in the block, without running them, and write them as a job file."""
    with JointJob() as job:
        yield job
        Path(path).write_bytes(_MAGIC + job.computation().SerializeToString())


def _read(path: File) -> tuple[wire_pb2.Computation, str]:
    with open(path, "rb") as file:
        data = file.read(4 * MAX_MESSAGE_BYTES + 1)
    if not data.startswith(_MAGIC) or len(data) > 4 * MAX_MESSAGE_BYTES:
        raise ValueError(f"{path} is not a job file of at most 256 MiB; mt.joint_job writes one")
    computation = parse(wire_pb2.Computation, data[len(_MAGIC) :])
    job, steps = computation.job, deserialise(computation.job.program)
    plan.check(steps)
    counts = Counter(step.op for step in steps)
    parts: list[Any] = [*job.results, *job.writes]
    positions = [position for part in parts for position in part.positions]
    if (
        counts["input"]
        or counts["held"]
        or job.keep
        or job.constants
        or counts["stored"] != len(job.stored)
        or max(positions, default=0) >= len(steps)
    ):
        raise ValueError(f"{path} is damaged, or takes inputs that are not stored")
    return computation, digest_of(job, [computation.publics])


def _describe_input(source: wire_pb2.Stored, approved: set[str]) -> str:
    session, path = catalog.connection(), catalog.path_of(source.key)
    try:
        entry = catalog.find(session, source.key)
    except AccessError:
        return (
            f"{path}, which you cannot load, and which may derive from your data only if you named its owner as a user"
        )
    if entry.version != source.version or source.index >= len(entry.tensors):
        return f"{path}, in a version that has since been replaced, so the job cannot run"
    tensor, columns = entry.tensors[source.index], entry.description.columns
    text = f"{path}, of shape {tuple(tensor.shape)}" + f" with columns {list(columns)}" * bool(columns)
    if list(tensor.owners) == [source.key.owner]:
        return text
    text += f", derived from the data of {' and '.join(tensor.owners)}"
    if entry.origin in approved:
        return f"{text} by job {entry.origin[:12]}, which you approved"
    return f"{text} BY STEPS THAT YOU HAVE NOT APPROVED: it could be a plain copy of that data"


def _review(computation: wire_pb2.Computation, digest: str) -> str:
    job, steps = computation.job, deserialise(computation.job.program)
    types, leaves = plan.check(steps), iter(job.stored)
    sources: list[frozenset[str]] = []
    for step in steps:
        own = {catalog.path_of(next(leaves).key)} if step.op == "stored" else set()
        sources.append(frozenset(own).union(*(sources[position] for position in step.inputs)))

    def value(positions: Iterable[int]) -> str:
        shown = " and ".join(f"{types[position].kind} of shape {types[position].shape}" for position in positions)
        return f"{shown}, computed from {', '.join(sorted(frozenset().union(*(sources[p] for p in positions))))}"

    approved = {entry.description.key.name for entry in catalog.listing(catalog.connection(), wire_pb2.APPROVALS)}
    ops = Counter(step.op for step in steps if step.op not in plan.LEAVES)
    lines = [f"Job {digest[:12]} reads:"]
    lines += dict.fromkeys(f"  {_describe_input(source, approved)}" for source in job.stored)
    lines += [
        f"It runs {ops.total()} steps: {', '.join(f'{count} {op}' for op, count in ops.most_common()) or 'none'}."
    ]
    for result in job.results:
        marks = " The second part is meant to say which elements are NaN." * (len(result.positions) > 1)
        lines += [f"{' and '.join(result.receivers)} will learn {result.name!r}: {value(result.positions)}.{marks}"]
    lines += [
        f"It stores {catalog.path_of(w.description.key)}, which no one learns: {value(w.positions)}."
        for w in job.writes
    ]
    lines += ["You have approved it." if digest in approved else "You have not approved it."]
    # Names in the file are its author's text, and must not be able to forge a line.
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def review_job(path: File) -> str:
    """In plain words: which inputs the job reads, and which results go to whom."""
    return _review(*_read(path))


def approve_job(path: File, withdraw: bool = False, confirm: Any = None) -> None:
    """Let the job's receivers learn its results from this client's data, or withdraw that.

    `confirm` is called with the review of the very bytes that are approved, and may raise to stop.
    """
    (computation, digest), session = _read(path), catalog.connection()
    if confirm is not None:
        confirm(_review(computation, digest))
    key = wire_pb2.Key(section=wire_pb2.APPROVALS, owner=session.name, name=digest)
    catalog.write(session, wire_pb2.Description(key=key, deleted=withdraw))


def run_job(path: File) -> dict[str, Array]:
    """Run a job that its owners have approved, and return the results that are for this client."""
    (computation, _), session = _read(path), catalog.connection()
    mine = [result for result in computation.job.results if session.name in result.receivers]
    if not mine and not any(write.description.key.owner == session.name for write in computation.job.writes):
        raise AccessError(f"the job has no result for {session.name}")
    return run_computation(session, computation, mine, {})
