"""One program of one request, from its leaves to its values."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from mpctensor.fixed import boundary
from mpctensor.fixed.boundary import Read
from mpctensor.graph.kinds import BOOL
from mpctensor.graph.plan import LARGEST_PUBLIC, Plan
from mpctensor.graph.special import peak
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import Account
from party import policy
from party.execution import execute, gather_evidence
from party.policy import Lineage
from party.sessions import Constant, Secret


class Evaluation:
    def __init__(self, plan: Plan, client: str) -> None:
        self.plan = plan
        self.accounts = [Account() for _ in plan.instructions]
        self.constants: dict[int, Constant] = {}
        """The public leaves that the session holds, or is to hold."""
        self.lineages: list[Lineage] = []
        self._values: dict[int, Any] = {}
        self._inherited: dict[int, bytes] = {}
        self._evidence: list[bytes] = []
        self._leaves = dict.fromkeys(plan.leaves("input"), Lineage(frozenset([client])))

    def read_publics(self, read: Read, keep: Collection[int] = ()) -> list[Any]:
        """Bind the public leaves. Returns the bytes of each, or its digest if it is held or is to be."""
        contents = list[Any]()
        for position in self.plan.leaves("public"):
            if position not in self.constants:
                shape, kind = type = self.plan.types[position]
                raw = read(prod(shape) * kind.plain_dtype.itemsize)
                value = (raw != 0 if kind is BOOL else raw.view(kind.plain_dtype)).reshape(shape)
                if position in keep:
                    digest = hashlib.sha256(raw.data).digest()
                    self.constants[position] = Constant(value, type, digest, peak(value) if kind.is_float else 0)
            kept = self.constants.get(position)
            self._values[position] = kept.value if kept else value
            self._check_public(position)
            contents.append(kept.identity if kept else raw)
        return contents

    def _check_public(self, position: int) -> None:
        value, kept = self._values[position], self.constants.get(position)
        for consumer in self.plan.consumers[position]:
            op, inputs, attrs = self.plan.instructions[consumer]
            if op in ("take", "scatter_add") and value.size:
                length = self.plan.types[inputs[0]].shape[attrs[0]] if op == "take" else attrs[0]
                if not 0 <= value.min() <= value.max() < length:
                    raise ValueError("a public index is out of range")
            elif value.dtype.kind == "f":
                largest = np.inf if op in ("less", "equal") else LARGEST_PUBLIC
                if not (kept.peak if kept else peak(value)) <= largest:
                    raise ValueError("a public value is too large, or not a number")

    def bind(self, position: int, secret: Secret) -> None:
        if secret.type != self.plan.types[position]:
            raise ValueError("a stored tensor does not have the job's shape or dtype")
        self._values[position], self._inherited[position] = secret.value, secret.evidence
        self._leaves[position] = secret.lineage

    def trace(self) -> None:
        """Once all leaves are bound."""
        self.lineages = policy.trace(self.plan, self._leaves)

    def lineage(self, positions: Iterable[int]) -> Lineage:
        return policy.merged(self.lineages[position] for position in positions)

    def accept_inputs(self, p: Party, read: Read) -> None:
        if inputs := self.plan.leaves("input"):
            p.scheduler.account = self.accounts[inputs[0]]
            masks = boundary.spread_seeds(p, read)
            for position in inputs:
                p.scheduler.account = self.accounts[position]
                self._values[position] = boundary.accept_input(p, self.plan.types[position], masks, read)
            p.run()

    def distrust(self, p: Party, positions: Iterable[int]) -> None:
        """Check the bounds of values that others' data will meet."""
        for i in sorted(set(positions)):
            p.scheduler.start(
                boundary.distrusted(p, self._values[i]), partial(self._values.__setitem__, i), self.accounts[i]
            )
        p.run()

    def run(self, p: Party, wanted: Iterable[int], to_store: Sequence[int] = ()) -> None:
        execute(p, self.plan, self._values, {*wanted, *to_store}, self.accounts)
        if to_store:
            self.distrust(p, to_store)
        self._evidence = gather_evidence(self.plan, self.accounts, self._inherited)

    def secrets(self, positions: Iterable[int]) -> list[Secret]:
        return [Secret(self._values[i], self.plan.types[i], self._evidence[i], self.lineages[i]) for i in positions]
