"""Parties with something taken out: a safeguard, to show that a test would notice, or what they must not need."""

from pathlib import Path

from mpctensor.client import local


def start_without(monkeypatch, safeguard, here=True):
    """Applies to the local parties that start from now on, and if `here` to this process."""
    command = local.party_command

    def patched(*arguments):
        words, environment = command(*arguments)
        root = str(Path(__file__).parent.parent)
        prelude = f"import sys; sys.path.insert(0, {root!r}); import {__name__} as f; f.{safeguard.__name__}(setattr); "
        words[words.index("-c") + 1] = prelude + words[words.index("-c") + 1]
        return words, environment

    monkeypatch.setattr(local, "party_command", patched)
    if here:
        safeguard(monkeypatch.setattr)


def agreement_on_tensors(patch):
    """The parties compare only handles."""
    from party.visit import Visit

    def keep(self, handles, secrets):
        for handle, secret in zip(handles, secrets, strict=True):
            self.session.keep(handle, secret)

    patch(Visit, "keep", keep)


def consent_to_writes(patch):
    """Running a job counts as asking for all that it stores."""
    from party import policy

    complete = policy.complete_job_write
    patch(
        policy, "complete_job_write", lambda facts, entry, lineage, _, old: complete(facts, entry, lineage, True, old)
    )


def _general_writes(patch, kind, carrier):
    """A request of this kind makes the writes of format 1 that its program carries, under the caller's name."""
    from mpctensor.transport import computation, format1_pb2, wire_pb2
    from party import requests, service

    release, handle = requests._release, requests.KINDS[kind]

    def with_writes(visit, request):
        visit.writes = carrier(visit, request)
        return handle(visit, request)

    def write_and_release(visit, work, *arguments, **cause):
        for write in format1_pb2.Job.FromString(getattr(visit, "writes", b"")).writes:
            old = write.description
            if old.key.owner == visit.client and old.key.section != wire_pb2.TENSORS:
                kept = [position for position in write.positions if position in work._values]
                entry = wire_pb2.Entry(key=old.key, users=old.users, consented=True)
                requests._write_own(visit, "store", entry, work.secrets(kept))
        return release(visit, work, *arguments, **cause)

    patch(requests, "KINDS", requests.KINDS | {kind: with_writes})
    patch(requests, "_release", write_and_release)
    for module in (computation, service):
        patch(module, "is_all_known", lambda message: True)


def narrow_job_files(patch):
    _general_writes(patch, "run_job", lambda visit, request: request.job.SerializeToString())


def narrow_models(patch):
    from mpctensor.transport import format1_pb2, wire_pb2

    def writes(visit, request):
        key = wire_pb2.Key(section=wire_pb2.MODELS, owner=request.model.owner, name=request.model.name)
        model = visit.state.current(key)
        if model is None or not model.variants:
            return b""
        extra = wire_pb2.Variant()
        extra.CopyFrom(model.variants[0])
        for field in extra.DESCRIPTOR.fields:
            extra.ClearField(field.name)
        return format1_pb2.Job.FromString(extra.SerializeToString()).SerializeToString()

    _general_writes(patch, "run_model", writes)


def inexact_functions(patch):
    """Each party's are off in a way of its own, and by far more than on any processor."""
    import math
    import random

    import numba
    import numpy as np

    def skewed(function):
        return lambda *arguments: function(*arguments) * (1 + random.uniform(-0.3, 0.3))

    # numba looks the real ones up when it first compiles.
    numba.njit(lambda: 0)()
    for module in (np, math):
        for name in ("exp", "log", "log2", "sqrt", "sin", "cos", "tanh"):
            patch(module, name, skewed(getattr(module, name)))
    patch(np.linalg, "solve", skewed(np.linalg.solve))
