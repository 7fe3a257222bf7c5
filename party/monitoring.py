"""The audit log and the metrics. Both hold public facts only."""

import json
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

JOBS = Counter("mpctensor_jobs", "Jobs, by outcome", ["outcome"])
JOB_SECONDS = Histogram("mpctensor_job_seconds", "Time to run a job")
SENT_BYTES = Counter("mpctensor_sent_bytes", "Bytes sent to the other parties")
SESSIONS = Gauge("mpctensor_sessions", "Connected clients")
RUNNING = Gauge("mpctensor_running_jobs", "Jobs that are running")
HELD_BYTES = Gauge("mpctensor_held_bytes", "Shares held in memory for connected clients")


class Audit:
    """One JSON object a line. The file is opened for each, so that it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()

    def record(self, event: str, client: str | None, **details: Any) -> None:
        line = json.dumps({"time": datetime.now(UTC).isoformat(), "event": event, "client": client, **details})
        with self._lock, self._path.open("a") as file:
            file.write(line + "\n")
