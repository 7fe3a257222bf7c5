"""Each kind of request: what the policy is asked, and then what is done."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mpctensor.errors import AccessError
from mpctensor.transport import wire_pb2
from mpctensor.transport.computation import (
    DIGEST_DIGITS,
    check_leaves,
    check_leaving,
    check_users,
    check_values,
    checked_job,
    checked_variant,
    digest_of,
    positions_of,
)
from mpctensor.transport.copies import disagreement, path_of, standing
from mpctensor.transport.identity import check_name
from mpctensor.transport.streams import Reader, load_plan, type_of
from party import policy
from party.evaluation import Evaluation
from party.limits import peak_bytes, share_bytes
from party.sessions import Constant, Secret
from party.share_files import header_of
from party.store import tensors_key
from party.visit import Answer, Visit


def _prepare(visit: Visit, graph: wire_pb2.Graph, leaving: Sequence[int]) -> tuple[Evaluation, list[Any]]:
    """The caller's own program with its leaves bound, and what they stand for."""
    plan, kept = load_plan(graph.program), {keep.position for keep in graph.keep}
    check_leaves(plan, input=None, held=len(graph.held))
    check_leaving(plan, leaving)
    if max(kept, default=-1) >= len(plan.instructions):
        raise ValueError("a kept value is not in the program")
    if not set(plan.leaves("public")).issuperset(constant.position for constant in graph.constants):
        raise ValueError("a constant is not a public leaf of the program")
    work, leaves = Evaluation(plan, visit.client), plan.leaves("held")
    work.constants = {
        c.position: visit.session.get(Constant, c.handle, plan.types[c.position]) for c in graph.constants
    }
    held = [visit.session.get(Secret, handle, plan.types[i]) for i, handle in zip(leaves, graph.held, strict=True)]
    for position, secret in zip(leaves, held, strict=True):
        work.bind(position, secret)
    work.trace()
    policy.check_sources(visit.state, visit.client, work.lineage(leaves).sources)
    visit.reserve(peak_bytes(plan, {*kept, *leaving}, work.constants))
    visit.check_holding(plan.types[position] for position in kept)
    return work, [*(secret.identity for secret in held), *work.read_publics(visit.read, kept)]


def _run(visit: Visit, work: Evaluation, graph: wire_pb2.Graph, reveal: Sequence[int], store: Sequence[int]) -> None:
    work.accept_inputs(visit.p, visit.read)
    work.run(visit.p, [*reveal, *(keep.position for keep in graph.keep)], store)
    secret = [keep for keep in graph.keep if keep.position not in work.constants]
    visit.keep([keep.handle for keep in secret], work.secrets(keep.position for keep in secret))
    for keep in graph.keep:
        if keep.position in work.constants:
            visit.session.keep(keep.handle, work.constants[keep.position])


def _write(visit: Visit, entry: wire_pb2.Entry, secrets: Sequence[Secret], replaced: wire_pb2.Entry | None) -> None:
    visit.check_caller()
    shares = visit.shares_of(secrets)
    entry.tensors.extend(header_of(s, sorted(secret.lineage.owners)) for s, secret in zip(shares, secrets, strict=True))
    visit.entries.write(entry, shares, replaced)


def _write_own(visit: Visit, event: str, entry: wire_pb2.Entry, secrets: Sequence[Secret]) -> None:
    with visit.entries.held(entry.key) as copies:
        _write(visit, entry, secrets, standing(copies))
    visit.record(event, entry=entry)


def _release(visit: Visit, work: Evaluation, secrets: Sequence[Secret], names: Iterable[str], **cause: Any) -> Answer:
    if secrets:
        visit.check_caller()
        visit.state.audit.record_reveal(visit.client, secrets, names, **cause)
    return visit.answer(secrets, work.accounts)


def _names(values: Iterable[Any]) -> list[str]:
    return [value.name for value in values for _ in value.positions]


def compute(visit: Visit, request: wire_pb2.Compute) -> Answer:
    work, meanings = _prepare(visit, request.graph, request.reveal)
    policy.check_reveal(visit.client, work.lineage(request.reveal))
    visit.agree(meanings)
    _run(visit, work, request.graph, request.reveal, ())
    return _release(visit, work, work.secrets(request.reveal), ())


def load(visit: Visit, request: wire_pb2.Load) -> Answer:
    visit.agree()
    with visit.entries.found(key := tensors_key(request.entry)) as found:
        entry = policy.check_use(visit.state, visit.client, key, found.entry)
        visit.check_holding(map(type_of, entry.tensors))
        visit.reserve(sum(share_bytes(type_of(tensor)) for tensor in entry.tensors))
        secrets = list(visit.secrets_of(found))
    visit.entries.confirm(entry)
    visit.keep(range(request.first_handle, request.first_handle + len(secrets)), secrets)
    visit.record("load", entry=entry)
    return visit.answer(loaded=entry)


def _store_graph(visit: Visit, event: str, entry: wire_pb2.Entry, request: wire_pb2.Store | wire_pb2.Publish) -> Answer:
    check_name(request.name, "stored")
    check_users(request.users)
    work, meanings = _prepare(visit, request.graph, request.positions)
    lineage = work.lineage(request.positions)
    if entry.key.section == wire_pb2.MODELS:
        policy.check_publish(visit.client, lineage)
    entry.users.extend(request.users)
    entry.sources.extend(policy.stored_sources(visit.state, visit.client, lineage, request.users))
    entry.consented = True
    visit.check_quota([work.plan.types[position] for position in request.positions], [entry.key])
    visit.agree(meanings)
    _run(visit, work, request.graph, (), request.positions)
    _write_own(visit, event, entry, work.secrets(request.positions))
    return visit.answer(accounts=work.accounts)


def store(visit: Visit, request: wire_pb2.Store) -> Answer:
    check_values(request.values, len(request.positions))
    key = visit.own_key(wire_pb2.TENSORS, request.name)
    return _store_graph(
        visit, "store", wire_pb2.Entry(key=key, values=request.values, columns=request.columns), request
    )


def publish(visit: Visit, request: wire_pb2.Publish) -> Answer:
    for variant in request.variants:
        checked_variant(variant, len(request.positions))
    key = visit.own_key(wire_pb2.MODELS, request.name)
    return _store_graph(visit, "publish", wire_pb2.Entry(key=key, variants=request.variants), request)


def _delete(visit: Visit, event: str, key: wire_pb2.Key) -> bool:
    """Whether there was something to delete."""
    with visit.entries.held(key) as copies:
        visit.check_caller()
        if key.section == wire_pb2.OUTCOMES:
            policy.check_discard(visit.client, key.name, standing(copies))
        if deletion := visit.entries.delete(key, copies):
            visit.record(event, entry=deletion)
        return deletion is not None


def delete(visit: Visit, request: wire_pb2.Delete) -> Answer:
    if request.section not in (wire_pb2.TENSORS, wire_pb2.MODELS, wire_pb2.OUTCOMES):
        raise ValueError("only tensors, models and outcomes can be deleted")
    name = check_name(request.name, "stored")
    key = policy.outcome_key(name) if request.section == wire_pb2.OUTCOMES else visit.own_key(request.section, name)
    visit.agree()
    if not _delete(visit, "delete", key):
        raise AccessError(f"{path_of(key)} does not exist")
    if key.section == wire_pb2.MODELS:
        visit.state.weights.forget(key)
    return visit.answer()


def approve(visit: Visit, request: wire_pb2.Approve) -> Answer:
    if not re.fullmatch(f"[0-9a-f]{{{DIGEST_DIGITS}}}", request.digest):
        raise ValueError("that is not the digest of a job")
    key = policy.approval_key(visit.client, request.digest)
    if not request.withdraw:
        visit.check_quota((), [key])
    visit.agree()
    if request.withdraw:
        _delete(visit, "withdraw", key)
    else:
        _write_own(visit, "approve", wire_pb2.Entry(key=key, consented=True), ())
    return visit.answer()


def _bind_inputs(visit: Visit, work: Evaluation, job: wire_pb2.Job) -> list[wire_pb2.Entry]:
    leaves: dict[bytes, list[tuple[int, wire_pb2.Stored]]] = {}
    for position, source in zip(work.plan.leaves("stored"), job.stored, strict=True):
        leaves.setdefault(source.entry.SerializeToString(), []).append((position, source))
    entries = []
    for readers in leaves.values():
        with visit.entries.found(key := tensors_key(readers[0][1].entry)) as found:
            entries.append(entry := policy.check_use(visit.state, visit.client, key, found.entry))
            wanted = {source.index for _, source in readers}
            for _, source in readers:
                policy.check_version(entry, source.version)
            if max(wanted) >= len(entry.tensors):
                raise ValueError(f"the job reads a tensor that {path_of(key)} does not have")
            secrets = {index: secret for index, secret in enumerate(visit.secrets_of(found)) if index in wanted}
        for position, source in readers:
            work.bind(position, secrets[source.index])
    work.trace()
    return entries


def _outcome(visit: Visit, work: Evaluation, job: wire_pb2.Job, digest: str) -> tuple[dict[int, Secret], bool]:
    """A job's results and writes by position, and whether they are new.

    They are stored before anyone gets one. Each run would else shuffle and round anew, and enough runs could tell far
    more than was approved.
    """
    results, writes, key = positions_of(job.results), positions_of(job.writes), policy.outcome_key(digest)
    positions = sorted({*results, *writes})
    read = {source.entry.SerializeToString(): source for source in job.stored}.values()
    with visit.entries.held(key) as copies:
        # An outcome goes when an input is replaced, and a run that has waited since must not make another.
        for source in read:
            now = policy.check_use(
                visit.state, visit.client, name := tensors_key(source.entry), visit.state.current(name)
            )
            policy.check_version(now, source.version)
        visit.entries.confirm()
        if problem := disagreement(copies):
            raise problem
        if (kept := standing(copies)) is None:
            visit.check_quota([work.plan.types[position] for position in positions], [key])
            work.run(visit.p, results, writes)
            secrets, outcome = work.secrets(positions), wire_pb2.Entry(key=key, payer=visit.client)
            outcome.sources.extend(wire_pb2.Source(entry=source.entry, version=source.version) for source in read)
            _write(visit, outcome, secrets, None)
        elif kept.deleted:
            raise AccessError(f"the outcome of job {digest[:12]} has been discarded; write another job")
        else:
            with visit.entries.own_copy(kept) as found:
                secrets = list(visit.secrets_of(found))
    for position, secret in zip(positions, secrets, strict=True):
        secret.lineage = work.lineages[position]
    return dict(zip(positions, secrets, strict=True)), kept is None


def run_job(visit: Visit, request: wire_pb2.RunJob) -> Answer:
    job, client = request.job, visit.client
    results = [result for result in job.results if client in result.receivers]
    writes = [write for write in job.writes if write.target.entry.owner == client]
    work = Evaluation(checked_job(job), client)
    if not results and not writes:
        raise AccessError(f"the job has no result for {client}")
    visit.reserve(peak_bytes(work.plan, positions_of([*job.results, *job.writes]), ()))
    digest = digest_of(job, work.read_publics(visit.read))
    visit.agree([digest.encode()])
    inputs = _bind_inputs(visit, work, job)
    policy.check_results(visit.state, client, digest, work.lineage(positions_of(results)), inputs)

    def allowed(write: wire_pb2.Write, replaced: wire_pb2.Entry | None) -> wire_pb2.Entry:
        target, key = write.target, tensors_key(write.target.entry)
        entry = wire_pb2.Entry(key=key, users=target.users, values=target.values, columns=target.columns, origin=digest)
        policy.complete_job_write(visit.state, entry, work.lineage(write.positions), request.is_author, replaced)
        return entry

    keys = [tensors_key(write.target.entry) for write in writes]
    for write, key in zip(writes, keys, strict=True):
        allowed(write, visit.state.current(key))
    if writes:
        visit.check_quota([work.plan.types[position] for position in positions_of(writes)], keys)
    visit.entries.confirm(*inputs)
    outcome, is_new = _outcome(visit, work, job, digest)
    for write, key in zip(writes, keys, strict=True):
        # Again, as the client may have stored something under that name since.
        with visit.entries.held(key) as copies:
            entry = allowed(write, replaced := standing(copies))
            visit.entries.confirm(entry)
            # A new version of the same value would only stop the jobs that read it.
            if (
                is_new
                or replaced is None
                or (replaced.origin, replaced.consented) != (digest, entry.consented)
                or disagreement(copies)
            ):
                _write(visit, entry, [outcome[position] for position in write.positions], replaced)
                visit.record("store", entry=entry)
    return _release(visit, work, [outcome[i] for i in positions_of(results)], _names(results), job=digest)


def run_model(visit: Visit, request: wire_pb2.RunModel) -> Answer:
    visit.agree()
    key = wire_pb2.Key(section=wire_pb2.MODELS, owner=request.model.owner, name=request.model.name)
    with visit.entries.found(key) as found:
        model = policy.check_use(visit.state, visit.client, key, found.entry)
        policy.check_version(model, request.version)
        if request.variant >= len(model.variants):
            raise ValueError("the model has no such variant")
        variant = model.variants[request.variant]
        work, results = Evaluation(load_plan(variant.program), visit.client), positions_of(variant.results)
        visit.reserve(peak_bytes(work.plan, results, ()))
        weights = visit.state.weights.get(model, lambda: list(visit.secrets_of(found)))
    for position, index in zip(work.plan.leaves("stored"), variant.weights, strict=True):
        work.bind(position, weights[index])
    work.read_publics(Reader(iter([variant.publics])).read)
    work.trace()
    visit.entries.confirm(model)
    work.accept_inputs(visit.p, visit.read)
    work.distrust(visit.p, work.plan.leaves("input"))
    work.run(visit.p, results)
    return _release(visit, work, work.secrets(results), _names(variant.results), model=path_of(key))


KINDS: dict[str, Callable[[Visit, Any], Answer]] = {
    kind.__name__: kind for kind in (compute, load, store, publish, delete, approve, run_job, run_model)
}
