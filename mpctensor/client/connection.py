"""A session on three running parties."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from mpctensor.client import profile
from mpctensor.client.line import Attachment, Line
from mpctensor.client.session import Session
from mpctensor.errors import RangeError
from mpctensor.fixed import boundary
from mpctensor.graph.node import Node, in_order, to_keep
from mpctensor.graph.plan import flatten
from mpctensor.graph.special import Array
from mpctensor.ring.prg import KEY_BYTES, Stream
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import load_client
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import delimited, serialise

_OVERFLOW = (
    "a value behind this result left its dtype's range (1e6 for float32, 1e18 for float64). "
    "Use float64 or scale the data down; mt.compare(fn, *arrays) finds the op."
)


class Connection(Session):
    def __init__(self, config_path: str | os.PathLike[str]) -> None:
        self._cluster, self._credentials = load_client(Path(config_path))
        self._id = os.urandom(16)
        self._lock = threading.RLock()
        self._handles = count(1)
        self._released: deque[int] = deque()
        self._attachments: dict[int, Attachment] = {}
        self._line: Line | None = None
        try:
            self._open_line()
        except BaseException:
            self._disconnect()
            raise
        super().__init__()

    def _open_line(self) -> Line:
        """The current line, or a new one. A party that has restarted is attached to again."""
        if self._line is None or not self._line.alive:
            gone = [role for role in range(3) if role not in self._attachments or not self._attachments[role].alive]
            for role in gone:
                if role in self._attachments:
                    self._attachments[role].close()
                self._attachments[role] = Attachment(self._cluster, role, self._credentials, self._id)
            for role in gone:
                self._attachments[role].confirm()
            self._line = Line(self._cluster, [self._attachments[role] for role in range(3)], self._id)
        return self._line

    def _disconnect(self) -> None:
        if self._line is not None:
            self._line.close()
        for attachment in self._attachments.values():
            attachment.close()

    def close(self) -> None:
        """End the session. The parties drop its tensors."""
        super().close()
        self._disconnect()

    def release(self, handle: int) -> None:
        self._released.append(handle)

    def _run(self, keep: Sequence[Node], reveal: Sequence[Node]) -> list[Array]:
        with self._lock:
            order = in_order([*keep, *reveal])
            instructions, nodes, positions = flatten(order)
            handles = {node: next(self._handles) for node in to_keep(order)}
            job = wire_pb2.Job(
                program=serialise(instructions),
                held=[node.value for node in nodes if node.op == "held"],
                keep=[wire_pb2.Keep(position=positions[node], handle=handle) for node, handle in handles.items()],
                reveal=[positions[node] for node in reveal],
                release=[self._released.popleft() for _ in range(len(self._released))],
                profile=bool(profile.active.get()),
            )
            try:
                results, outputs = self._exchange(job, nodes, reveal)
            except BaseException:
                # Some parties may have run the job, and others not even its releases.
                self._released.extend([*job.release, *handles.values()])
                raise
            for active in profile.active.get():
                active.add(results, [node.label for node in nodes])
            for node, handle in handles.items():
                node.become_held(handle)
        if results[1].outputs != results[2].outputs:
            raise RangeError(_OVERFLOW)
        return outputs

    def _exchange(
        self, job: wire_pb2.Job, nodes: Sequence[Node], reveal: Sequence[Node]
    ) -> tuple[list[wire_pb2.Result], list[Array]]:
        line = self._open_line()
        try:
            publics = [np.ravel(node.value).view(np.uint8) for node in nodes if node.is_public]
            for role, secrets in enumerate(_shared_inputs([node for node in nodes if node.op == "input"])):
                line.send(role, chain([delimited(job)], publics, secrets))
            results = [reader.read_message(wire_pb2.Result) for reader in line.readers]
            reads = [reader.read for reader in line.readers[1:]]
            return results, [
                boundary.rebuild_output(node.type, boundary.Format(output.bits, output.scale, output.tag), *reads)
                for node, output in zip(reveal, results[1].outputs, strict=True)
            ]
        except (grpc.RpcError, EOFError):
            raise line.failure() from None
        except BaseException:
            line.close()
            raise


def _shared_inputs(inputs: Sequence[Node]) -> list[Iterator[Any]]:
    """What each party is sent of the secret inputs: fresh seeds for P0, and masked values for P1."""
    if not inputs:
        return [iter(())] * 3
    seeds = [os.urandom(KEY_BYTES) for _ in range(2)]
    a, b = map(Stream, seeds)
    masked = [boundary.masked_input(node.value, node.kind, a, b) for node in inputs]
    return [iter(seeds), chain(*masked), iter(())]


def connect(config_path: str | os.PathLike[str]) -> Connection:
    """Connect to three running parties, as the client that the config file describes."""
    return Connection(config_path)
