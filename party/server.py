"""A party's port: listening on it with the certificates of the moment, and stopping."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from mpctensor.transport import rpc
from mpctensor.transport.cluster import local_socket
from mpctensor.transport.rpc import grpc
from party import chores
from party.service import MAX_CALLS, Service
from party.state import State

_LINGER_SECONDS = 60


class Server:
    def __init__(self, cluster_file: Path, role: int, key_file: Path, folder: Path, lane: int) -> None:
        self.state = State(cluster_file, role, key_file, folder, lane)
        self._service, self._health = Service(self.state), health.HealthServicer()
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_CALLS),
            [self._service.handlers()],
            options=rpc.options(),
            maximum_concurrent_rpcs=MAX_CALLS,
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)

    def _listen(self, address: str) -> int:
        shown = [self.state.identity()]

        def configuration() -> Any:
            cluster, own = shown[0]
            trusted = b"".join(member.certificate for member in (*cluster.parties, *cluster.clients.values()))
            return grpc.ssl_server_certificate_configuration([(own.key, own.certificate)], trusted)

        def if_changed() -> Any:
            self.state.roster.refresh()
            before, shown[0] = shown[0], self.state.identity()
            return None if before == shown[0] else configuration()

        tls = grpc.dynamic_ssl_server_credentials(configuration(), if_changed, require_client_authentication=True)
        return int(self._server.add_secure_port(address, tls))

    def start(self) -> int:
        """Listen, and return the port."""
        state = self.state
        address = state.roster.cluster.parties[state.role].listen
        try:
            port = self._listen(address)
        except RuntimeError:
            raise OSError(f"cannot listen on {address}: it is in use, or is not an address of this host") from None
        with suppress(RuntimeError):
            name = local_socket(state.role, state.lane, f"{address.rpartition(':')[0]}:{port}")
            self._listen(f"unix-abstract:{name}")
            state.local_socket = name
        self._server.start()
        chores.start(state)
        return port

    def watch(self) -> None:
        """To be called every moment, so that a client who leaves the cluster file is seen to have left."""
        self.state.folder.keep()
        self.state.roster.refresh()
        self.state.audit.sync()
        self._service.end_revoked_sessions()

    def drain(self) -> None:
        """Refuse new jobs, finish the running ones, and stop."""
        self.state.admission.draining = True
        self._health.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
        while self.state.admission.running.total():
            time.sleep(0.05)
        # P0 finishes ahead of the others, who may still be reading its messages.
        deadline = time.monotonic() + _LINGER_SECONDS
        while not self._service.switchboard.finish() and time.monotonic() < deadline:
            time.sleep(0.05)
        self._server.stop(grace=1).wait()
        self.state.audit.sync()
