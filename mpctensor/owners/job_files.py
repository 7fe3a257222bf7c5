"""Job files. One is data and not code, so reviewing it runs nothing of its author's."""

import os
from pathlib import Path
from typing import NamedTuple

from mpctensor.client.connection import Connection
from mpctensor.graph.plan import Plan
from mpctensor.transport import wire_pb2
from mpctensor.transport.computation import checked_job, digest_of, public_bytes
from mpctensor.transport.streams import MAX_MESSAGE_BYTES, parse

MAGIC = b"mpctensor job 1\n"
File = str | os.PathLike[str]


class JobFile(NamedTuple):
    job: wire_pb2.Job
    publics: bytes
    plan: Plan
    digest: str
    author: bytes

    def is_by(self, session: Connection) -> bool:
        return self.author == session.mark(self.digest)


def write(path: File, job: wire_pb2.Job, publics: bytes, author: Connection) -> None:
    content = wire_pb2.JobFile(job=job, publics=publics, author=author.mark(digest_of(job, [publics])))
    Path(path).write_bytes(MAGIC + content.SerializeToString())


def read(path: File) -> JobFile:
    with open(path, "rb") as file:
        data = file.read(4 * MAX_MESSAGE_BYTES + 1)
    if not data.startswith(MAGIC) or len(data) > 4 * MAX_MESSAGE_BYTES:
        raise ValueError(f"{path} is not a job file of at most 256 MiB; mt.joint_job writes one")
    try:
        content = parse(wire_pb2.JobFile, data[len(MAGIC) :])
        plan = checked_job(content.job)
        # The parties would read any spare bytes as the runner's next request.
        if len(content.publics) != public_bytes(plan):
            raise ValueError("its constants do not fit its program")
        if not content.job.results and not content.job.writes:
            raise ValueError("it has no results")
    except ValueError as error:
        raise ValueError(f"{path} is damaged, or was not written by mt.joint_job: {error}") from None
    return JobFile(content.job, content.publics, plan, digest_of(content.job, [content.publics]), content.author)
