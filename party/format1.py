"""Reading share files in format 1.

The release that wrote it let a job file or a model write anything under the name of whoever ran it. So an approval
or a model counts only if it is what its owner's own request would have written.
"""

import hashlib

import numpy as np

from mpctensor.protocol.shares import Bits
from mpctensor.ring.words import Words
from mpctensor.transport import format1_pb2, wire_pb2
from mpctensor.transport.computation import DIGEST_DIGITS, checked_variant
from mpctensor.transport.streams import delimited, is_all_known, parse

_CRAFTED = "it was not written by `mpctensor model publish`, and could give secrets away; its owner should delete it"


def _is_own_approval(old: format1_pb2.Entry) -> bool:
    description = format1_pb2.Description(key=old.description.key)
    request = format1_pb2.Job(writes=[format1_pb2.Write(description=description)])
    return old.origin == hashlib.sha256(delimited(request)).hexdigest()[:DIGEST_DIGITS]


def _variants(old: format1_pb2.Entry) -> list[wire_pb2.Variant]:
    """Raises ValueError for a crafted model."""
    variants, key = [], old.description.key
    for computation in old.description.variants:
        job = computation.job
        # An owner's request had the weights as inputs, and so no origin.
        if old.origin or job.writes or not is_all_known(job) or any(source.key != key for source in job.stored):
            raise ValueError
        variant = wire_pb2.Variant(program=job.program, publics=computation.publics, inputs=computation.inputs)
        variant.weights.extend(source.index for source in job.stored)
        variant.results.extend(job.results)
        checked_variant(variant, len(old.tensors))
        variants.append(variant)
    return variants


def upgraded(header: bytes) -> wire_pb2.Entry:
    old = parse(format1_pb2.Entry, header)
    description, key = old.description, old.description.key
    entry = wire_pb2.Entry(key=key, version=old.version, edition=old.version, tensors=old.tensors)
    entry.deleted = description.deleted or (key.section == wire_pb2.APPROVALS and not _is_own_approval(old))
    entry.born = "" if entry.deleted else old.version
    if key.section == wire_pb2.APPROVALS:
        return entry
    entry.origin, entry.consented = old.origin, not old.origin
    entry.users.extend(description.users)
    entry.values.extend(description.values)
    entry.columns.extend(description.columns)
    # Which of the other owners' entries it came from was not recorded, so it stays with those who have it.
    for owner in sorted({owner for tensor in old.tensors for owner in tensor.owners} - {key.owner}):
        users = [key.owner, *description.users]
        entry.sources.add(entry=wire_pb2.Name(owner=owner), version=old.version, users=users, foreign=True)
    if key.section == wire_pb2.MODELS:
        try:
            entry.variants.extend(_variants(old))
        except ValueError:
            entry.defect = _CRAFTED
    return entry


def evidence(digest: Words, role: int) -> Bits | None:
    """Each party kept its own digest. That is its summand of the difference, and no other party has a copy."""
    zeros = np.zeros_like(digest)
    return None if not digest.any() else Bits(zeros, digest) if role == 2 else Bits(digest, zeros)
