"""The audit log. It holds public facts only."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from threading import Lock
from typing import Any

from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of
from party.limits import Exhausted
from party.sessions import Secret
from party.store import SECTIONS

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
        self._unsynced = False

    def _append(self, line: str, sync: bool) -> None:
        with self._path.open("a+b", buffering=0) as file:
            with self._lock:
                # A crash can leave half a line, and a full disk must not.
                end = file.seek(0, os.SEEK_END)
                is_torn = end and os.pread(file.fileno(), 1, end - 1) != b"\n"
                data = ("\n" * bool(is_torn) + line + "\n").encode()
                try:
                    while data:
                        data = data[file.write(data) :]
                except OSError:
                    file.truncate(end)
                    raise
                self._unsynced = self._unsynced or not sync
            if sync:
                os.fsync(file.fileno())

    def sync(self) -> None:
        """For refusals, and reveals of what a client sent itself, which are too frequent to wait for the disk."""
        if self._unsynced:
            self._unsynced = False
            with suppress(OSError), self._path.open("ab") as file:
                os.fsync(file.fileno())

    @staticmethod
    def _line(event: str, client: str | None, details: dict[str, Any]) -> str:
        return json.dumps({"time": datetime.now(UTC).isoformat(), "event": event, "client": client, **details})

    def record(self, event: str, client: str | None, entry: wire_pb2.Entry | None = None, **details: Any) -> None:
        """For what has already happened, which a disk fault must not make look as if it had not."""
        line = self._line(event, client, details | (_describe(entry) if entry is not None else {}))
        try:
            self._append(line, sync=event != "refusal")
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
            raise Exhausted(
                f"it cannot write the audit log to its disk, and so reveals nothing: {error.strerror}"
            ) from None
