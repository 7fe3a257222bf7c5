"""A party's entries on disk: a folder for each, with a file for each write that may still matter.

A write is `.partial` until it is synced, `.pending` until this party knows that all three have it, and then
`.shares`. Only then do older ones go. So whenever a party crashes, some write is whole at all three.
"""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import file_stamp
from mpctensor.transport.copies import damage
from mpctensor.transport.identity import check_name
from mpctensor.transport.versions import is_version, stamp_of
from party import share_files
from party.share_files import FORMAT, Damaged, Share, ShareFile

SECTIONS = {
    wire_pb2.TENSORS: "tensors",
    wire_pb2.MODELS: "models",
    wire_pb2.APPROVALS: "approvals",
    wire_pb2.OUTCOMES: "outcomes",
}
# Even an empty entry takes a folder and a block.
ENTRY_OVERHEAD = 8192
_PARTIAL, _PENDING, _COMMITTED = ".partial", ".pending", ".shares"


def tensors_key(name: wire_pb2.Name) -> wire_pb2.Key:
    return wire_pb2.Key(section=wire_pb2.TENSORS, owner=name.owner, name=name.name)


class Opened(NamedTuple):
    copy: wire_pb2.Copy
    file: ShareFile | None
    """None if it is damaged."""


def _newest(copies: Sequence[wire_pb2.Copy]) -> wire_pb2.Copy | None:
    return next((copy for copy in reversed(copies) if copy.committed), None)


def entry_files(place: Path) -> list[Path]:
    """Oldest first."""
    try:
        names = os.listdir(place)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [place / name for name in sorted(names) if name.endswith((_PENDING, _COMMITTED)) and is_version(name)]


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
        self._charges: dict[Path, tuple[str, int, wire_pb2.Key]] = {}
        self._used = Counter[str]()
        self._dependents: defaultdict[Path, dict[Path, wire_pb2.Key]] = defaultdict(dict)
        self._unsettled: dict[Path, wire_pb2.Key] = {}
        self._outdated: dict[Path, wire_pb2.Key] = {}
        # Whether each file was whole when it was last read to its end, with its stamp then.
        self._verdicts: dict[Path, dict[str, tuple[object, bool]]] = {}
        for leftover in folder.glob(f"*/*/*/*{_PARTIAL}"):
            with suppress(OSError):
                leftover.unlink()
        self.reindex()

    def reindex(self) -> None:
        """For files that came or went behind this party's back."""
        known = [key for _, _, key in list(self._charges.values())]
        for key in {self._place(key): key for key in (*known, *self.keys(*SECTIONS))}.values():
            self._index(key)

    def _place(self, key: wire_pb2.Key) -> Path:
        if key.section not in SECTIONS:
            raise ValueError("unknown section")
        return self._folder / SECTIONS[key.section] / check_name(key.owner, "owner") / check_name(key.name, "stored")

    def _path(self, entry: wire_pb2.Entry, suffix: str) -> Path:
        return self._place(entry.key) / (check_name(entry.edition, "version") + suffix)

    def _files(self, key: wire_pb2.Key) -> list[Path]:
        return entry_files(self._place(key))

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
            if (file.entry.key, file.entry.edition) == (key, path.stem) and self._verdict(path) is not False:
                copy = wire_pb2.Copy(entry=file.entry, committed=committed or file.entry.deleted)
                copy.bytes, copy.outdated = path.stat().st_size, file.format != FORMAT and bool(file.entry.tensors)
                return Opened(copy, file)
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

    def _verdict(self, path: Path) -> bool | None:
        stamp, is_whole = self._verdicts.get(path.parent, {}).get(path.name, (None, None))
        return is_whole if stamp is not None and stamp == file_stamp(path) else None

    def _judge(self, path: Path, stamp: object, is_whole: bool) -> None:
        with self._lock:
            self._verdicts.setdefault(path.parent, {})[path.name] = stamp, is_whole

    def note_damage(self, entry: wire_pb2.Entry) -> None:
        self._judge(path := self._path(entry, _COMMITTED), file_stamp(path), False)

    def verify(self, keys: Iterable[wire_pb2.Key], seconds: float) -> None:
        """Read to the end the files that have changed since that was last done, while the time lasts.

        With no limit, read them all: a disk can spoil a file without changing its stamp.
        """
        deadline = time.monotonic() + seconds
        for path in (path for key in keys for path in self._files(key)):
            if seconds == math.inf or self._verdict(path) is None:
                if (is_whole := share_files.is_whole(path, self._role, deadline)) is None:
                    return
                self._judge(path, file_stamp(path), is_whole)

    def current(self, key: wire_pb2.Key) -> wire_pb2.Entry | None:
        """The newest write that this party knows to have taken effect, which may be a deletion."""
        copy = _newest(self.copies(key))
        if copy is not None and copy.damaged:
            raise damage(self._role, key)
        return None if copy is None else copy.entry

    def _index(self, key: wire_pb2.Key) -> None:
        with self._lock:
            place, copies = self._place(key), self.copies(key)
            copy = _newest(copies)
            for marked, applies in (
                (self._unsettled, len(copies) != (copy is not None)),
                (self._outdated, copy is not None and copy.outdated),
            ):
                marked.pop(place, None)
                marked.update({place: key} if applies else {})
            names = {path.name for path in self._files(key)}
            self._verdicts[place] = {name: v for name, v in self._verdicts.get(place, {}).items() if name in names}
            payer, size, _ = self._charges.pop(place, ("", 0, key))
            self._used[payer] -= size
            if copy is None:
                del self._verdicts[place]
                return
            payer, size = copy.entry.payer or key.owner, ENTRY_OVERHEAD + copy.bytes
            self._charges[place] = payer, size, key
            self._used[payer] += size
            for source in () if copy.entry.deleted else copy.entry.sources:
                if source.entry.name:
                    self._dependents[self._place(tensors_key(source.entry))][place] = key

    def used_bytes(self, owner: str, besides: Sequence[wire_pb2.Key] = ()) -> int:
        with self._lock:
            charges = [self._charges[place] for place in set(map(self._place, besides)) if place in self._charges]
            return self._used[owner] - sum(size for payer, size, _ in charges if payer == owner)

    def usage(self) -> dict[str, int]:
        with self._lock:
            return dict(+self._used)

    def unsettled(self) -> list[wire_pb2.Key]:
        """The entries with a write that is under way, or was cut short."""
        with self._lock:
            return list(self._unsettled.values())

    def outdated(self) -> list[wire_pb2.Key]:
        with self._lock:
            return list(self._outdated.values())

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
                self._unsettled[pending.parent] = entry.key
            sync_folder(partial.parent)
        except BaseException:
            for remove in (partial.unlink, pending.unlink, partial.parent.rmdir):
                with suppress(OSError):
                    remove()
            raise

    def commit(self, entry: wire_pb2.Entry) -> None:
        """Note that a prepared write took effect, and drop those before it."""
        with self._lock:
            with suppress(FileNotFoundError):
                os.replace(self._path(entry, _PENDING), self._path(entry, _COMMITTED))
            if not self._path(entry, _COMMITTED).exists():
                return
            self._drop_older(entry)
        sync_folder(self._place(entry.key))

    def _drop_older(self, entry: wire_pb2.Entry) -> None:
        self.drop(entry.key, [path.stem for path in self._files(entry.key) if path.stem < entry.edition])

    def drop(self, key: wire_pb2.Key, editions: Sequence[str]) -> None:
        with self._lock:
            for path in self._files(key):
                if path.stem in editions:
                    path.unlink()
            self._index(key)

    def erase(self, deletion: wire_pb2.Entry) -> None:
        """Write a deletion, which needs no one's agreement. Readers catch up on one too, at once or late."""
        with self._lock:
            if any(copy.committed and copy.entry.edition > deletion.edition for copy in self.copies(deletion.key)):
                return
            try:
                self.prepare(deletion, [])
            except OSError:
                # On a full disk, the shares must go first.
                self._drop_older(deletion)
                self.prepare(deletion, [])
            self.commit(deletion)
