"""Reading and writing an entry at all three parties as one."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

from mpctensor.errors import AccessError, PartyError
from mpctensor.protocol.party import Party
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import Copies, damage, disagreement, label_of, path_of, standing
from mpctensor.transport.links import Links
from mpctensor.transport.streams import parse
from mpctensor.transport.versions import just_after, version_at
from party import policy
from party.agreement import announce, odd_one
from party.share_files import Damaged, Share, ShareFile
from party.store import Opened, Store, tensors_key

_LOCK_POLL_SECONDS = 0.2
_locks: "WeakValueDictionary[tuple[int, bytes], Lock]" = WeakValueDictionary()
_locks_lock = Lock()
log = logging.getLogger("party")


class Found(NamedTuple):
    entry: wire_pb2.Entry | None
    """It may be a deletion."""
    file: ShareFile | None


def _brief(copy: wire_pb2.Copy) -> wire_pb2.Copy:
    """All that decides which write stands, and what may replace it."""
    fields = ("key", "version", "edition", "born", "origin", "consented", "payer", "users")
    entry = copy.entry if copy.entry.deleted else wire_pb2.Entry(**{name: getattr(copy.entry, name) for name in fields})
    return wire_pb2.Copy(entry=entry, committed=copy.committed, damaged=copy.damaged, outdated=copy.outdated)


def disk_problem(error: OSError) -> str:
    return f"cannot write to its disk: {error.strerror}"


def _lost_source(store: Store, entry: wire_pb2.Entry) -> wire_pb2.Source | None:
    """Derived data goes when another owner deletes a source. An outcome goes when its job can never run again."""
    for source in policy.sources_of(entry):
        now = store.current(tensors_key(source.entry)) if source.name else None
        if now is not None and (
            now.edition > source.version and (now.deleted or now.version != source.version)
            if entry.key.section == wire_pb2.OUTCOMES
            else source.owner != entry.key.owner and policy.is_deleted(source, now)
        ):
            return wire_pb2.Source(entry=source.entry)
    return None


def erase_orphans(store: Store, keys: Sequence[wire_pb2.Key]) -> list[wire_pb2.Entry]:
    """Erase those of these entries that have outlived a source. Each party comes to this by itself."""
    erased, waiting = [], list(keys)
    while waiting:
        with suppress(PartyError):
            entry = store.current(key := waiting.pop())
            if entry is None or entry.deleted or (cause := _lost_source(store, entry)) is None:
                continue
            if key.section == wire_pb2.OUTCOMES:
                store.drop(key, [entry.edition])
                continue
            stub = wire_pb2.Entry(key=key, version=entry.version, born=entry.born, users=entry.users, sources=[cause])
            stub.edition, stub.deleted = just_after(entry.edition), True
            store.erase(stub)
            erased.append(entry)
            waiting += store.dependents(key)
    return erased


class Entries:
    """For one request. Every method is a step that all three parties take together."""

    def __init__(self, p: Party, links: Links, store: Store) -> None:
        self._p, self._links, self._store = p, links, store
        self.erased: list[wire_pb2.Entry] = []
        """The derived entries that went with their sources."""

    def _compare(self, opened: Sequence[Opened]) -> Copies:
        own = wire_pb2.Listing(copies=[_brief(copy) for copy, _ in opened])
        return [list(parse(wire_pb2.Listing, heard).copies) for heard in announce(self._links, own.SerializeToString())]

    def _commit(self, entry: wire_pb2.Entry) -> None:
        """The write stands whether or not this succeeds, and the next request for the entry tries again."""
        try:
            self._store.commit(entry)
            self.erased += erase_orphans(self._store, [entry.key, *self._store.dependents(entry.key)])
        except OSError as error:
            log.error("after a write of %s, it %s", path_of(entry.key), disk_problem(error))

    def _catch_up(self, opened: Sequence[Opened], entry: wire_pb2.Entry | None) -> Opened | None:
        """This party's copy of the write that stands. It may have missed the end of that write, or a deletion."""
        own = next((own for own in opened if entry is not None and own.copy.entry.edition == entry.edition), None)
        if own is not None and not own.copy.damaged and not (own.copy.committed and own is opened[0]):
            self._commit(own.copy.entry)
        elif (
            entry is not None
            and entry.deleted
            and own is None
            and opened
            and opened[0].copy.entry.edition < entry.edition
        ):
            self.adopt(entry, [])
        return own

    def adopt(self, entry: wire_pb2.Entry, shares: Sequence[Share]) -> str:
        """Write, at this party alone, what stands at the others. Returns what went wrong, if anything."""
        try:
            self._store.erase(entry) if entry.deleted else self._store.prepare(entry, shares)
        except OSError as error:
            log.error("for %s, it %s", path_of(entry.key), disk_problem(error))
            return disk_problem(error)
        self._commit(entry)
        return ""

    @contextmanager
    def found(self, key: wire_pb2.Key) -> Iterator[Found]:
        """The entry that stands. It takes no lock: if a write came between the parties' looks, they look again."""
        before = None
        while True:
            with self._store.opened(key) as opened:
                copies = self._compare(opened)
                if (problem := disagreement(copies)) is None:
                    entry = standing(copies)
                    own = self._catch_up(opened, entry)
                    yield Found(entry, None) if own is None else Found(own.copy.entry, own.file)
                    return
            if copies == before:
                raise problem
            before = copies

    @contextmanager
    def own_copy(self, entry: wire_pb2.Entry) -> Iterator[Found]:
        """Of the write that stands under a held key. It can go even so, with its source. No step with the others."""
        with self._store.opened(entry.key) as opened:
            file = next((file for copy, file in opened if file and copy.entry.edition == entry.edition), None)
            if file is None:
                raise AccessError(f"{label_of(entry.key)} has just gone, as a source was replaced or deleted")
            yield Found(file.entry, file)

    def shares(self, file: ShareFile | None) -> Iterator[Share]:
        assert file is not None
        try:
            yield from file.shares()
        except (Damaged, OSError):
            self._store.note_damage(file.entry)
            raise damage(self._p.role, file.entry.key) from None

    def confirm(self, *entries: wire_pb2.Entry) -> None:
        """Go on only if all three have allowed the request, and hold the same headers for what it reads."""
        digest = hashlib.sha256(b"".join(hashlib.sha256(e.SerializeToString()).digest() for e in entries)).digest()
        if (role := odd_one(announce(self._links, digest))) is not None:
            raise PartyError(role, "describes the stored data differently from the others")

    @contextmanager
    def held(self, key: wire_pb2.Key) -> Iterator[Copies]:
        """Keep other writers out at all three parties, and clear away what failed writes have left."""
        with _locks_lock:
            lock = _locks.setdefault((id(self._store), key.SerializeToString()), Lock())
        with ExitStack() as stack:
            # One party after the other, so that two writers cannot each hold a lock that the other waits for.
            for role in range(3):
                if role == self._p.role:
                    while not lock.acquire(timeout=_LOCK_POLL_SECONDS):
                        self._links.flush()
                    stack.callback(lock.release)
                if role < 2:
                    announce(self._links)
            with self._store.opened(key) as opened:
                copies = self._compare(opened)
            entry = standing(copies)
            self._catch_up(opened, entry)
            failed = [copy.entry.edition for copy, _ in opened if entry is None or copy.entry.edition > entry.edition]
            with suppress(OSError):
                self._store.drop(key, failed)
            yield copies

    def _next_edition(self, key: wire_pb2.Key) -> str:
        stamps = announce(self._links, self._store.later_stamp(key).to_bytes(8, "big"))
        return version_at(int.from_bytes(max(stamps), "big"), self._p.common.key().hex())

    def write(self, entry: wire_pb2.Entry, shares: Sequence[Share], replaced: wire_pb2.Entry | None) -> None:
        """Store a new edition at all three parties or at none. Unless it has a version, that is new too.

        Its key must be held.
        """
        with self._links.uninterrupted():
            entry.edition, problem = self._next_edition(entry.key), ""
            entry.version = entry.version or entry.edition
            entry.born = (replaced.born if replaced is not None else "") or entry.version
            try:
                self._store.prepare(entry, shares)
            except OSError as error:
                problem = f"{disk_problem(error)}; nothing was stored"
            try:
                self.raise_problems(problem)
            except PartyError:
                with suppress(OSError):
                    self._store.drop(entry.key, [entry.edition])
                raise
            self._commit(entry)

    def raise_problems(self, problem: str, tolerated: int = 0) -> None:
        """Go on only if no party has a problem, or no more than `tolerated`."""
        failed = [(role, heard) for role, heard in enumerate(announce(self._links, problem.encode())) if heard]
        if len(failed) > tolerated:
            raise PartyError(failed[0][0], failed[0][1].decode())

    def delete(self, key: wire_pb2.Key, copies: Copies) -> wire_pb2.Entry | None:
        """None if there was nothing to delete. The key must be held.

        Two parties are enough, as the third's shares alone say nothing.
        """
        if (entry := standing(copies)) is None or (entry.deleted and not entry.born):
            return None
        with self._links.uninterrupted():
            edition = self._next_edition(key)
            deletion = wire_pb2.Entry(key=key, version=edition, edition=edition, deleted=True, payer=entry.payer)
            # So that they are told of the deletion, even by a party whose peers have missed it.
            deletion.users.extend(entry.users)
            self.raise_problems(self.adopt(deletion, []), tolerated=1)
        return deletion

    def header_from(self, roles: Sequence[int], entry: wire_pb2.Entry | None) -> wire_pb2.Entry:
        """The header that these parties hold."""
        heard = announce(self._links, entry.SerializeToString() if entry is not None else b"")
        if heard[roles[0]] != heard[roles[1]]:
            raise PartyError(roles[0], f"describes the stored data differently from party{roles[1]}")
        return parse(wire_pb2.Entry, heard[roles[0]])
