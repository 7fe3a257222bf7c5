"""Joint jobs: computations on several owners' data, whose results each of them approves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from mpctensor.client.draft import Draft
from mpctensor.graph.node import Node, in_order
from mpctensor.graph.special import Array
from mpctensor.owners import catalog, job_files
from mpctensor.owners.job_files import File
from mpctensor.owners.recording import Recording, result_parts, run_recorded
from mpctensor.owners.review import Review
from mpctensor.owners.storage import layout, secrets_in
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.identity import check_name


class JointJob(Recording):
    def __init__(self) -> None:
        super().__init__(catalog.connection())
        self._results: dict[str, tuple[list[Node], list[str]]] = {}
        self._writes: list[tuple[wire_pb2.Write.Target, list[Node]]] = []

    def reveal(self, name: str, tensor: RttTensor, to: str | Iterable[str]) -> None:
        """Name a result, and the clients who may learn it."""
        if check_name(name, "result") in self._results:
            raise ValueError(f"there is already a result named {name}")
        self._results[name] = result_parts(tensor), catalog.client_names(to)

    def store(self, name: str, tensor: Any, users: Iterable[str] = ()) -> None:
        """Store a value as `"owner/name"` when that client runs the job. It still belongs to all it derives from."""
        entry, (values, nodes) = catalog.name_of(name, self.connection.name), layout(secrets_in(tensor))
        target = wire_pb2.Write.Target(entry=entry, users=catalog.user_names(self.connection, users), values=values)
        self._writes.append((target, nodes))

    def save(self, path: File) -> None:
        nodes = [node for parts, _ in self._results.values() for node in parts]
        nodes += [node for _, parts in self._writes for node in parts]
        if not nodes:
            raise ValueError("the job has no results; call job.reveal or job.store")
        draft = Draft(in_order(nodes))
        if draft.leaves("input") or any(node.session is not self for node in nodes):
            raise ValueError(
                "a joint job's secrets must come from mt.load inside its block; use mt.public for constants"
            )
        job = wire_pb2.Job(program=draft.program, stored=draft.values("stored"))
        for name, (parts, receivers) in self._results.items():
            job.results.add(name=name, positions=draft.places(parts), receivers=receivers)
        for target, parts in self._writes:
            job.writes.add(target=target, positions=draft.places(parts))
        job_files.write(path, job, draft.public_bytes(), self.connection)


@contextmanager
def joint_job(path: File) -> Iterator[JointJob]:
    """Record the ops in the block, without running them, and write them as a job file."""
    with JointJob() as job:
        yield job
        job.save(path)


def review_job(path: File) -> str:
    """In plain words: which inputs the job reads, which results go to whom, and what it stores for whom."""
    return str(Review(job_files.read(path), catalog.connection()))


def approve_job(path: File, withdraw: bool = False, confirm: Any = None) -> None:
    """Let the job's receivers learn its results from this client's data, or withdraw that.

    `confirm` is called with the review of the very bytes that are approved, and may raise to stop.
    """
    file, session = job_files.read(path), catalog.connection()
    if confirm is not None:
        confirm(str(Review(file, session)))
    session.submit(wire_pb2.Request(approve=wire_pb2.Approve(digest=file.digest, withdraw=withdraw)))


def run_job(path: File) -> dict[str, Array]:
    """Run a job that its owners have approved, and return the results that are for this client.

    Every run gives the results of the first.
    """
    file, session = job_files.read(path), catalog.connection()
    request = wire_pb2.Request(run_job=wire_pb2.RunJob(job=file.job, is_author=file.is_by(session)))
    mine = [result for result in file.job.results if session.name in result.receivers]
    return run_recorded(session, request, file.plan, mine, file.publics)
