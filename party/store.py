"""A party's entries on disk: a folder for each, with a file for each write that may still matter.

A write is `.partial` until it is synced, `.pending` until this party knows that all three have it, and then
`.shares`. Only then do older ones go. So whenever a party crashes, some write is whole at all three.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import damage
from mpctensor.transport.identity import check_name
from party import share_files
from party.share_files import Damaged, Share, ShareFile

SECTIONS = {
    wire_pb2.TENSORS: "tensors",
    wire_pb2.MODELS: "models",
    wire_pb2.APPROVALS: "approvals",
    wire_pb2.OUTCOMES: "outcomes",
}
# Even an empty entry takes a folder and a block.
ENTRY_OVERHEAD = 8192
_PARTIAL, _PENDING, _COMMITTED = ".partial", ".pending", ".shares"
_STAMP_DIGITS = 20


def stamp_of(version: str) -> int:
    return int(version[:_STAMP_DIGITS])


def version_at(stamp: int, suffix: str) -> str:
    return f"{stamp:0{_STAMP_DIGITS}d}-{suffix}"


def just_after(edition: str) -> str:
    """An edition that each party can work out alone, for a deletion that follows from another."""
    return version_at(stamp_of(edition) + 1, edition[_STAMP_DIGITS + 1 :])


def tensors_key(name: wire_pb2.Name) -> wire_pb2.Key:
    return wire_pb2.Key(section=wire_pb2.TENSORS, owner=name.owner, name=name.name)


class Opened(NamedTuple):
    copy: wire_pb2.Copy
    file: ShareFile | None
    """None if it is damaged."""


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, folder: Path, role: int) -> None:
        self._folder, self._role = folder, role
        self._lock = RLock()
        # An index, so that no write has to look at other entries.
        self._charges: dict[Path, tuple[str, int]] = {}
        self._used = Counter[str]()
        self._dependents: defaultdict[Path, dict[Path, wire_pb2.Key]] = defaultdict(dict)
        for leftover in folder.glob(f"*/*/*/*{_PARTIAL}"):
            with suppress(OSError):
                leftover.unlink()
        for key in self.keys(*SECTIONS):
            self._index(key)

    def _place(self, key: wire_pb2.Key) -> Path:
        if key.section not in SECTIONS:
            raise ValueError("unknown section")
        return self._folder / SECTIONS[key.section] / check_name(key.owner, "owner") / check_name(key.name, "stored")

    def _path(self, entry: wire_pb2.Entry, suffix: str) -> Path:
        return self._place(entry.key) / (check_name(entry.edition, "version") + suffix)

    def _files(self, key: wire_pb2.Key) -> list[Path]:
        """Oldest first."""
        place = self._place(key)
        try:
            names = os.listdir(place)
        except (FileNotFoundError, NotADirectoryError):
            return []
        whole = (name for name in names if name.endswith((_PENDING, _COMMITTED)) and name[:_STAMP_DIGITS].isdecimal())
        return [place / name for name in sorted(whole)]

    def keys(self, *sections: "wire_pb2.Section") -> Iterator[wire_pb2.Key]:
        for section in sections:
            for folder in sorted(self._folder.glob(f"{SECTIONS.get(section)}/*/*")):
                key = wire_pb2.Key(section=section, owner=folder.parent.name, name=folder.name)
                # A file that something else left here is no entry.
                with suppress(ValueError):
                    if self._files(key):
                        yield key

    def _open(self, key: wire_pb2.Key, path: Path, committed: bool, stack: ExitStack) -> Opened:
        with suppress(Damaged, OSError):
            file = ShareFile(stack.enter_context(path.open("rb")), self._role)
            if (file.entry.key, file.entry.edition) == (key, path.stem):
                return Opened(wire_pb2.Copy(entry=file.entry, committed=committed or file.entry.deleted), file)
        entry = wire_pb2.Entry(key=key, edition=path.stem)
        return Opened(wire_pb2.Copy(entry=entry, committed=committed, damaged=True), None)

    @contextmanager
    def opened(self, key: wire_pb2.Key) -> Iterator[list[Opened]]:
        """This party's copies of an entry, oldest first."""
        with ExitStack() as stack:
            with self._lock:
                # Format 1 had no pending files: a write is known to have taken effect when the older ones are gone.
                paths = self._files(key)
                first = next((path for path in paths if path.suffix == _COMMITTED), None)
                copies = [self._open(key, path, path == first, stack) for path in paths]
            yield copies

    def copies(self, key: wire_pb2.Key) -> list[wire_pb2.Copy]:
        with self.opened(key) as found:
            return [copy for copy, _ in found]

    def _newest(self, key: wire_pb2.Key) -> wire_pb2.Copy | None:
        return next((copy for copy in reversed(self.copies(key)) if copy.committed), None)

    def current(self, key: wire_pb2.Key) -> wire_pb2.Entry | None:
        """The newest write that this party knows to have taken effect, which may be a deletion."""
        copy = self._newest(key)
        if copy is not None and copy.damaged:
            raise damage(self._role, key)
        return None if copy is None else copy.entry

    def _index(self, key: wire_pb2.Key) -> None:
        with self._lock:
            place, copy = self._place(key), self._newest(key)
            payer, size = self._charges.pop(place, ("", 0))
            self._used[payer] -= size
            if copy is None:
                return
            payer, size = copy.entry.payer or key.owner, ENTRY_OVERHEAD
            with suppress(OSError):
                size += self._path(copy.entry, _COMMITTED).stat().st_size
            self._charges[place] = payer, size
            self._used[payer] += size
            for source in () if copy.entry.deleted else copy.entry.sources:
                if source.entry.name:
                    self._dependents[self._place(tensors_key(source.entry))][place] = key

    def used_bytes(self, owner: str, besides: Sequence[wire_pb2.Key] = ()) -> int:
        with self._lock:
            charges = [self._charges.get(place, ("", 0)) for place in set(map(self._place, besides))]
            return self._used[owner] - sum(size for payer, size in charges if payer == owner)

    def dependents(self, key: wire_pb2.Key) -> list[wire_pb2.Key]:
        """The entries that derive from this one, and perhaps some that once did."""
        with self._lock:
            known = self._dependents.get(self._place(key), {})
            for place in [place for place in known if place not in self._charges]:
                del known[place]
            return list(known.values())

    def later_stamp(self, key: wire_pb2.Key) -> int:
        # Two, so as to be later than a deletion that follows from another.
        return max([time.time_ns(), *(stamp_of(path.stem) + 2 for path in self._files(key))])

    def prepare(self, entry: wire_pb2.Entry, shares: Sequence[Share]) -> None:
        """Put a write on disk, to wait for the others'. It leaves nothing if it fails."""
        partial, pending = self._path(entry, _PARTIAL), self._path(entry, _PENDING)
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                share_files.write(file, self._role, entry, shares)
                file.flush()
                os.fsync(file.fileno())
            for folder in partial.parents[1:4]:
                sync_folder(folder)
            with self._lock:
                os.replace(partial, pending)
            sync_folder(partial.parent)
        except BaseException:
            for path in (partial, pending):
                with suppress(OSError):
                    path.unlink()
            raise

    def commit(self, entry: wire_pb2.Entry) -> None:
        """Note that a prepared write took effect, and drop those before it."""
        with self._lock:
            with suppress(FileNotFoundError):
                os.replace(self._path(entry, _PENDING), self._path(entry, _COMMITTED))
            if not self._path(entry, _COMMITTED).exists():
                return
            self.drop(entry.key, [path.stem for path in self._files(entry.key) if path.stem < entry.edition])
        sync_folder(self._place(entry.key))

    def drop(self, key: wire_pb2.Key, editions: Sequence[str]) -> None:
        with self._lock:
            for path in self._files(key):
                if path.stem in editions:
                    path.unlink()
            self._index(key)

    def erase(self, deletion: wire_pb2.Entry) -> None:
        """Write a deletion, which needs no one's agreement."""
        try:
            self.prepare(deletion, [])
        except OSError:
            # On a full disk, the shares must go first.
            self.drop(deletion.key, [path.stem for path in self._files(deletion.key) if path.stem < deletion.edition])
            self.prepare(deletion, [])
        self.commit(deletion)
