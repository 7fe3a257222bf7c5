"""What a party has for all its callers."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials, by_local_socket, file_stamp, load_credentials, load_party
from mpctensor.transport.links import Links
from party.audit import Audit
from party.entries import erase_orphans
from party.folder import Folder
from party.limits import Admission
from party.roster import Roster
from party.sessions import Session
from party.store import Store
from party.weights import Weights

log = logging.getLogger("party")


class State:
    """It is also the policy's `Facts`."""

    def __init__(self, cluster_file: Path, role: int, key_file: Path, folder: Path, lane: int) -> None:
        self.role, self.lane, self.instance = role, lane, os.urandom(16)
        self._key_file, self._credentials = key_file, load_party(cluster_file, role, key_file, lane)[1]
        self._credentials_from: object = None
        self.key_problem = self.local_socket = ""
        self.folder = Folder(folder)
        self.store, self.audit, self.weights = Store(folder, role), Audit(folder / "audit.log"), Weights()
        owners = {key.owner for key in self.store.keys(wire_pb2.TENSORS, wire_pb2.MODELS, wire_pb2.APPROVALS)}
        self.roster = Roster(cluster_file, lane, folder / "clients.json", owners, self.audit)
        self.admission = Admission()
        self.sessions: dict[tuple[str, bytes], Session] = {}
        self.lines: dict[Links, Callable[[], object]] = {}
        """The links of each open line, and what else to do when they lose a peer."""
        self.peers = {peer: False for peer in range(3) if peer != role}
        """Whether each answers pings."""
        # A crash may have come between a deletion and those that follow from it.
        with suppress(OSError):
            erase_orphans(self.store, list(self.store.keys(wire_pb2.TENSORS, wire_pb2.OUTCOMES)))

    def identity(self) -> tuple[Cluster, Credentials]:
        """The cluster, and this party's key and certificate, as their files last made sense."""
        cluster = self.roster.cluster
        own = cluster.parties[self.role].certificate
        if (source := (file_stamp(self._key_file), own)) != self._credentials_from:
            try:
                self._credentials, self.key_problem = load_credentials(self._key_file, own), ""
            except (OSError, ValueError) as error:
                self.key_problem = f"it keeps its last good key and certificate, since {error}"
                log.error(self.key_problem)
            self._credentials_from = source
        return by_local_socket(cluster, self.role, self.local_socket), self._credentials

    def held_bytes(self, client: str | None = None) -> int:
        return sum(session.held_bytes for (name, _), session in list(self.sessions.items()) if client in (None, name))

    def current(self, key: wire_pb2.Key) -> wire_pb2.Entry | None:
        return self.store.current(key)

    def is_client(self, name: str) -> bool:
        return self.roster.is_client(name)

    def revoked_at(self, name: str) -> int:
        return self.roster.revoked_at(name)
