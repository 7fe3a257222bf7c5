"""Who the clients are: the cluster file as it stands now, and the names that this party has seen revoked.

Data, users and approvals go by name. So a name that has been revoked is never given to another certificate unless
the operator says that it is the same client's, even if the line was only taken out of the file by hand.
"""

import json
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from threading import RLock

from mpctensor.errors import AccessError
from mpctensor.transport.cluster import (
    PARTIES,
    Cluster,
    History,
    file_stamp,
    load_cluster,
    load_history,
    read_certificate,
)
from mpctensor.transport.identity import fingerprint
from party.audit import Audit
from party.store import sync_folder

_RETRY_SECONDS = 0.5
log = logging.getLogger("party")


class Roster:
    def __init__(self, cluster_file: Path, lane: int, ledger: Path, owners: Iterable[str], audit: Audit) -> None:
        """`owners` have stored something here."""
        self._file, self._lane, self._ledger, self._audit = cluster_file, lane, ledger, audit
        self._lock = RLock()
        self.problem = ""
        """Why the file as it stands is not in use."""
        self._seen, self._active = self._read_ledger()
        self._saved, self._tried, cluster = True, 0.0, load_cluster(cluster_file, lane)
        # Those who left before this party kept a ledger.
        self._seen = dict.fromkeys(set(owners) - cluster.clients.keys(), History()) | self._seen
        self._adopt(cluster)

    def _read_ledger(self) -> tuple[dict[str, History], set[str]]:
        try:
            records = json.loads(self._ledger.read_bytes())
            return {name: History(**fields) for name, fields in records["seen"].items()}, set(records["active"])
        except FileNotFoundError:
            return {}, set()
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(
                f"{self._ledger} is damaged; restore it, or delete it and check that no revoked name is in use again"
            ) from None

    def _save(self) -> None:
        records = {"seen": {name: asdict(seen) for name, seen in self._seen.items()}, "active": sorted(self._active)}
        partial = self._ledger.with_suffix(".partial")
        try:
            with partial.open("w") as file:
                json.dump(records, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, self._ledger)
            sync_folder(self._ledger.parent)
            self._saved = True
        except OSError as error:
            if self._saved:
                log.error("cannot write %s: %s", self._ledger, error.strerror)
            self._saved = False

    def _adopt(self, cluster: Cluster) -> None:
        seen, active = dict(self._seen), set()
        for name in cluster.clients.keys() | cluster.history.keys() | self._active:
            own, filed = seen.get(name, History()), cluster.history.get(name, History())
            revoked, member = max(own.revoked, filed.revoked), cluster.clients.get(name)
            shown = fingerprint(member.certificate) if member else ""
            # Absent until now, or revoked in the file since this party last looked.
            has_left = (name in seen and name not in self._active) or filed.revoked > own.revoked
            if member and (not has_left or shown in (own.certificate, filed.certificate)):
                active.add(name)
                if name not in self._active or shown != own.certificate:
                    self._audit.record("renew" if name in self._active else "add", name, certificate=shown)
                # The same certificate undoes a slip in the file. A new one may mean that the old key was stolen.
                is_new_key = (
                    name in seen and name not in self._active and shown != own.certificate and not filed.revoked
                )
                seen[name] = History(shown, time.time_ns() if is_new_key else revoked)
                continue
            if name in self._active:
                log.warning("%s is no longer a client", name)
                self._audit.record("revoke", name)
            seen[name] = History(own.certificate, revoked)
        changed = (seen, active) != (self._seen, self._active)
        self._seen, self._active, self.cluster, self._stamps = seen, active, cluster, cluster.stamps
        if changed:
            self._save()

    def _revoke(self, history: dict[str, History]) -> None:
        """A revocation does not wait for the rest of the file to be put right."""
        known = self.cluster.history
        if new := {name: h for name, h in history.items() if h.revoked > known.get(name, History()).revoked}:
            clients = {name: member for name, member in self.cluster.clients.items() if name not in new}
            self._adopt(replace(self.cluster, clients=clients, history=known | new))

    def refresh(self, paths: Iterable[Path] | None = None) -> Cluster:
        """Read the files again if one of them, or of these, has changed. A bad file leaves the last good one in use."""
        with self._lock:
            stamps = self._stamps
            # A file that was missing has no stamp to change.
            retry = paths is None and self.problem and time.monotonic() > self._tried + _RETRY_SECONDS
            if retry or any(file_stamp(path) != stamps.get(path) for path in paths or stamps):
                self._tried = time.monotonic()
                before = {path: file_stamp(path) for path in stamps}
                try:
                    self._adopt(load_cluster(self._file, self._lane))
                    if self.problem:
                        log.info("the cluster file is in use again")
                    self.problem = ""
                except (OSError, ValueError) as error:
                    if self.problem != str(error):
                        log.error("it keeps the last good cluster file, since %s", error)
                    with suppress(OSError, ValueError, TypeError):
                        self._revoke(load_history(self._file))
                    self._stamps, self.problem = before, str(error)
            if paths is None and not (self._saved and self._ledger.exists()):
                self._save()
            return self.cluster

    def caller(self, certificate: bytes) -> str:
        """The name of a party or client, as of now."""
        name = self.cluster.name_of(certificate)
        member = self.cluster.clients.get(name or "")
        cluster = self.refresh([self._file, member.file] if member else None)
        name = cluster.name_of(certificate)
        if name is not None and name in PARTIES:
            return name
        if name is None or (self.problem and not self._is_in_file(cluster.clients[name].file, certificate)):
            raise AccessError("this certificate is unknown, or has been revoked or replaced")
        if name not in self._active:
            raise AccessError(
                f"the name {name} was revoked, and its data goes to no other certificate; a new client needs a new "
                f"name, and for the same client with a new key the operator runs `mpctensor client renew {name}.crt`"
            )
        return name

    @staticmethod
    def _is_in_file(path: Path, certificate: bytes) -> bool:
        try:
            return read_certificate(path) == certificate
        except (OSError, ValueError):
            return False

    def is_client(self, name: str) -> bool:
        return name in self._active

    def revoked_at(self, name: str) -> int:
        return self._seen.get(name, History()).revoked
