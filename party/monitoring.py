"""The audit log and the metrics. Both hold public facts only."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from threading import Lock
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of
from party.limits import Exhausted
from party.sessions import Secret
from party.store import SECTIONS

JOBS = Counter("mpctensor_jobs", "Jobs, by outcome", ["outcome"])
JOB_SECONDS = Histogram("mpctensor_job_seconds", "Time to run a job")
SENT_BYTES = Counter("mpctensor_sent_bytes", "Bytes sent to the other parties")
SESSIONS = Gauge("mpctensor_sessions", "Connected clients")
RUNNING = Gauge("mpctensor_running_jobs", "Jobs that are running")
HELD_BYTES = Gauge("mpctensor_held_bytes", "Shares held in memory for connected clients")
log = logging.getLogger("party")


def _describe(entry: wire_pb2.Entry) -> dict[str, Any]:
    if entry.key.section == wire_pb2.APPROVALS:
        return {"job": entry.key.name}
    details = {"section": SECTIONS[entry.key.section], "name": path_of(entry.key), "version": entry.version}
    sources = [f"{path_of(source.entry)}@{source.version}" for source in entry.sources]
    return details | {"users": list(entry.users), "data": sources} | ({"job": entry.origin} if entry.origin else {})


class Audit:
    """One JSON object a line. The file is opened for each, so that it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()

    def _append(self, line: str, sync: bool) -> None:
        with self._path.open("a") as file:
            with self._lock:
                file.write(line + "\n")
                file.flush()
            if sync:
                os.fsync(file.fileno())

    @staticmethod
    def _line(event: str, client: str | None, details: dict[str, Any]) -> str:
        return json.dumps({"time": datetime.now(UTC).isoformat(), "event": event, "client": client, **details})

    def record(self, event: str, client: str | None, entry: wire_pb2.Entry | None = None, **details: Any) -> None:
        """For what has already happened, which a disk fault must not make look as if it had not."""
        line = self._line(event, client, details | (_describe(entry) if entry is not None else {}))
        try:
            self._append(line, sync=True)
        except OSError as error:
            log.error("cannot write the audit log (%s): %s", error.strerror, line)

    def record_reveal(self, client: str, secrets: Sequence[Secret], names: Iterable[str], **cause: Any) -> None:
        """Before a reveal, which does not happen unless it is on record."""
        values = [
            {
                **({"name": name} if name else {}),
                "shape": secret.type.shape,
                "owners": sorted(secret.lineage.owners),
                "data": sorted(f"{path_of(source.entry)}@{source.version}" for source in secret.lineage.sources),
            }
            for secret, name in zip_longest(secrets, names)
        ]
        try:
            self._append(self._line("reveal", client, {**cause, "values": values}), any(v["data"] for v in values))
        except OSError as error:
            raise Exhausted(f"it cannot write its audit log, and so reveals nothing: {error.strerror}") from None
