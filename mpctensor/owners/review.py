"""What a job would do, in plain words, from its program and from what the parties say of its inputs."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mpctensor.client.connection import Connection
from mpctensor.display import printable
from mpctensor.graph.plan import LEAVES
from mpctensor.owners import catalog
from mpctensor.owners.job_files import JobFile
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of


def _listed(names: Iterable[str]) -> str:
    return " and ".join(names)


class Review:
    def __init__(self, file: JobFile, session: Connection) -> None:
        self._file, self._session, self._me = file, session, session.name
        approvals = [entry for entry, problem in catalog.listing(session, wire_pb2.APPROVALS) if not problem]
        self._approved = {entry.key.name for entry in approvals if entry.key.owner == self._me}
        self._entries: dict[str, list[wire_pb2.Entry]] = {}
        self._reads: list[frozenset[int]] = []
        """For each value, the places in `job.stored` of what it is computed from."""
        places = iter(range(len(file.job.stored)))
        for step in file.plan.instructions:
            own = [next(places)] if step.op == "stored" else []
            self._reads.append(frozenset(own).union(*(self._reads[position] for position in step.inputs)))

    def _versions(self, name: wire_pb2.Name) -> list[wire_pb2.Entry]:
        """Any party's word counts, so that a write that is still under way hides nothing."""
        if path_of(name) not in self._entries:
            copies = catalog.copies_of(self._session, catalog.key_of(wire_pb2.TENSORS, name))
            self._entries[path_of(name)] = [copy.entry for own in copies for copy in own if copy.entry.version]
        return self._entries[path_of(name)]

    def _entry(self, source: wire_pb2.Stored) -> wire_pb2.Entry | None:
        versions = self._versions(source.entry)
        return next((e for e in versions if e.version == source.version and source.index < len(e.tensors)), None)

    def _provenance(self, entry: wire_pb2.Entry, owners: list[str]) -> str:
        is_mine, sources = entry.key.owner == self._me, [s for s in entry.sources if s.entry.owner in owners]
        if owners == [entry.key.owner] and not (is_mine and (sources or entry.origin)):
            return ""
        text = f", derived from the data of {_listed(owners)}"
        if named := [path_of(source.entry) for source in sources if source.entry.name]:
            text += f" ({', '.join(named)})"
        if self._me not in owners:
            return f"{text} and none of yours"
        if entry.origin in self._approved:
            return f"{text} by job {entry.origin[:12]}, which you approved"
        if is_mine and entry.consented and not any(source.entry.owner == self._me for source in sources):
            return f"{text} by your own steps"
        return f"{text} BY STEPS THAT YOU HAVE NOT APPROVED: it could be a plain copy of that data"

    def _input(self, source: wire_pb2.Stored) -> str:
        path, entry = path_of(source.entry), self._entry(source)
        if entry is None and (self._versions(source.entry) or source.entry.owner == self._me):
            return f"{path}, in a version that has been replaced or deleted, so the job cannot run"
        if entry is None:
            return f"{path}, which you cannot see: either it holds none of your data, or the job cannot run"
        tensor = entry.tensors[source.index]
        part = next((value.name for value in entry.values if source.index in value.positions), "")
        text = (
            path
            + f"[{part!r}]" * bool(part)
            + f", of shape {tuple(tensor.shape)}"
            + f" with columns {list(entry.columns)}" * bool(entry.columns)
        )
        return text + self._provenance(entry, list(tensor.owners))

    def _sources(self, positions: Iterable[int]) -> list[wire_pb2.Stored]:
        return [self._file.job.stored[i] for i in sorted(frozenset().union(*(self._reads[p] for p in positions)))]

    def _value(self, positions: Iterable[int]) -> str:
        types = self._file.plan.types
        shown = _listed(f"{types[position].kind} of shape {types[position].shape}" for position in positions)
        paths = sorted({path_of(source.entry) for source in self._sources(positions)})
        return f"{shown}, computed from {', '.join(paths) or 'no stored data'}"

    def _named_by_me(self, entry: wire_pb2.Entry) -> Iterator[set[str]]:
        """The users of each piece of this client's data in the entry."""
        if entry.key.owner == self._me:
            yield set(entry.users)
        for source in entry.sources:
            if source.entry.owner == self._me:
                yield set(source.users)
                yield from (
                    {*now.users, *source.granted} for now in (self._versions(source.entry) if source.entry.name else ())
                )

    def _write(self, write: wire_pb2.Write) -> Iterator[str]:
        target = write.target
        path, holder = path_of(target.entry), target.entry.owner
        yield f"When {holder} runs it, it stores {path}, which no one learns: {self._value(write.positions)}."
        yield f"  {_listed(dict.fromkeys([holder, *target.users]))} may then compute on it."
        if holder != self._me:
            return
        if any(not entry.deleted and entry.origin != self._file.digest for entry in self._versions(target.entry)):
            yield f"  IT REPLACES YOUR STORED {path}, which is then lost."
        entries = filter(None, map(self._entry, self._sources(write.positions)))
        named = [users for entry in entries for users in self._named_by_me(entry)]
        if new := [user for user in target.users if user != self._me and any(user not in users for users in named)]:
            yield f"  IT MAKES {_listed(new)} A NEW USER OF YOUR DATA."

    def __str__(self) -> str:
        job, digest = self._file.job, self._file.digest
        ops = Counter(step.op for step in self._file.plan.instructions if step.op not in LEAVES)
        counts = ", ".join(f"{count} {op}" for op, count in ops.most_common())
        lines = [f"Job {digest[:12]} reads:", *dict.fromkeys(f"  {self._input(source)}" for source in job.stored)]
        lines += [f"It runs {ops.total()} steps: {counts or 'none'}."]
        for result in job.results:
            marks = " The second part is meant to say which elements are NaN." * (len(result.positions) > 1)
            receivers = _listed(result.receivers) or "No one"
            lines += [f"{receivers} will learn {result.name!r}: {self._value(result.positions)}.{marks}"]
        lines += [line for write in job.writes for line in self._write(write)]
        lines += ["You have approved it." if digest in self._approved else "You have not approved it."]
        # Column names are someone else's text, and must not be able to forge a line.
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)
