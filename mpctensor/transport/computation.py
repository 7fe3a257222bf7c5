"""The digest by which a joint job is approved, or a model's program is recognised."""

import hashlib
from collections.abc import Iterable
from typing import Any

from mpctensor.transport import wire_pb2
from mpctensor.transport.streams import delimited


def digest_of(job: wire_pb2.Job, publics: Iterable[Any]) -> str:
    """It covers the program, its constants, the versions of its inputs, its results and their receivers."""
    fixed = wire_pb2.Job()
    fixed.CopyFrom(job)
    for field in ("reveal", "release", "profile"):
        fixed.ClearField(field)
    for source in fixed.stored:
        if source.key.section == wire_pb2.MODELS:
            # A model's program is written with its weights, before they have a version.
            source.ClearField("version")
    digest = hashlib.sha256(delimited(fixed))
    for values in publics:
        digest.update(values)
    return digest.hexdigest()[:60]
