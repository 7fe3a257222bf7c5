"""A party's state folder as a whole: that it has one user, and that it can be written."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

# More than the slack that a file system's last blocks can leave.
_PROBE_BYTES = 1 << 18


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = self._lock()

    def _lock(self) -> int:
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise OSError(f"another party is running on the state folder {self.path}") from None
        return descriptor

    def keep(self) -> None:
        """Make and lock the folder again if it has been removed or replaced, so that a repair needs no restart."""
        with suppress(OSError):
            if not self.path.exists() or not os.path.samestat(self.path.stat(), os.fstat(self._descriptor)):
                old, self._descriptor = self._descriptor, self._lock()
                os.close(old)

    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self.path).free
        except OSError:
            return 0

    def problem(self) -> str:
        try:
            with tempfile.TemporaryFile(dir=self.path) as file:
                file.write(os.urandom(_PROBE_BYTES))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            return f"it cannot write to its disk at {self.path}: {error.strerror}"
        return ""
