"""A client that sends each party whatever it likes."""

import os
import time
from contextlib import suppress
from queue import SimpleQueue

import grpc
import numpy as np

from mpctensor.client.connection import _shared_inputs
from mpctensor.fixed import boundary
from mpctensor.graph.kinds import INT, KINDS
from mpctensor.graph.plan import Instruction
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.streams import Reader, delimited, frames, serialise


def leaf(op, shape, kind=INT):
    return Instruction(op, (), (KINDS.index(kind), *shape))


def compute(steps, held=(), keep=None, reveal=()):
    kept = [wire_pb2.Keep(position=position, handle=handle) for position, handle in (keep or {}).items()]
    graph = wire_pb2.Graph(program=serialise(steps), held=held, keep=kept)
    return wire_pb2.Request(compute=wire_pb2.Compute(graph=graph, reveal=reveal))


def load(path, handle):
    owner, name = path.split("/")
    return wire_pb2.Request(load=wire_pb2.Load(entry=wire_pb2.Name(owner=owner, name=name), first_handle=handle))


class RawLine:
    """One call to each party, in the session of that party's connection."""

    def __init__(self, connections, name=None):
        self.queues, name = [SimpleQueue() for _ in range(3)], name or os.urandom(16)
        self.calls = [
            c.remote.channels[role].stream_stream(rpc.method("Run"))(iter(self.queues[role].get, None), timeout=60)
            for role, c in enumerate(connections)
        ]
        self.readers = [Reader(call) for call in self.calls]
        for role, connection in enumerate(connections):
            self.send(role, delimited(wire_pb2.Open(session=connection.remote.session, line=name)))

    def send(self, role, *pieces):
        for frame in frames(pieces):
            self.queues[role].put(frame)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for queue, call in zip(self.queues, self.calls, strict=True):
            call.cancel()
            queue.put(None)
        assert not any(call.code() == grpc.StatusCode.DEADLINE_EXCEEDED for call in self.calls)


def send(connections, requests, publics=b"", inputs=(), types=(), starve=False):
    """P1's result and the outputs, or None if it is refused. With `starve`, P1 never gets its inputs."""
    with RawLine(connections) as line, suppress(grpc.RpcError, EOFError):
        for role, shares in enumerate(_shared_inputs([(np.asarray(x), INT) for x in inputs])):
            if requests[role] is None:
                line.queues[role].put(None)
            else:
                line.send(role, delimited(requests[role]), publics, *(() if starve and role == 1 else shares))
        if starve:
            # P0 may run the job alone, or may wait for P1 for ever.
            return time.sleep(0.05)
        results = [reader.read_message(wire_pb2.Result) for reader in line.readers]
        reads = [reader.read for reader in line.readers[1:]]
        formats = [boundary.Format(output.bits, output.scale, output.tag) for output in results[1].outputs]
        return results[1], [boundary.rebuild_output(t, f, *reads) for t, f in zip(types, formats, strict=True)]
    return None
