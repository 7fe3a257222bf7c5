"""What a model tells its owner about itself. Nothing here is given a secret value."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from textwrap import fill
from typing import NamedTuple

from mpctensor.display import printable, render_table
from mpctensor.graph.special import Array
from mpctensor.onnx.reading import Signature
from mpctensor.onnx.steps import Block, Constant

_MAX_VALUES, _MAX_NAMES, _WIDTH = 16, 3, 120
# What the program shows of an operator besides its shapes.
_ALSO_SHOWN = {
    "Trees": "the shape of each tree, and whether each test is < or <=",
    "Impute": "whether missing values are marked by NaN",
}


class Entry(NamedTuple):
    signature: Signature
    reason: str
    shown: str
    """The value as text, if it is public."""


def _text(value: Array) -> str:
    if value.size > _MAX_VALUES:
        first, last = (", ".join(map(str, part)) for part in (value.flat[:3], value.flat[-3:]))
        return f"[{first}, ..., {last}] of shape {value.shape}"
    return f"[{', '.join(map(str, value.flat))}]" if value.ndim else str(value[()])


def entries(constants: dict[str, Constant]) -> list[Entry]:
    return [
        Entry(Signature(name, c.value.dtype, c.value.shape), c.reason, "" if c.secret else _text(c.value))
        for name, c in constants.items()
    ]


def operators(block: Block) -> Counter[str]:
    return Counter(step.op for step in block.walk())


def summary(
    inputs: Sequence[Signature], outputs: Sequence[Signature], public_inputs: Collection[str], listed: Sequence[Entry]
) -> str:
    rows = [("input", s, "sets a shape" * (s.name in public_inputs)) for s in inputs]
    rows += [("output", s, "") for s in outputs]
    rows += [("constant", entry.signature, entry.reason) for entry in listed]
    cells = [(role, s.name, s, reason, "public" if reason else "secret") for role, s, reason in rows]
    return render_table(("", "name", "type", "reason", "to the parties"), cells, left=5)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MAX_NAMES else f"{names[0]} and {len(names) - 1} more"


def disclosure(counts: Counter[str], listed: Sequence[Entry]) -> str:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in listed:
        if entry.reason:
            groups[entry.reason, entry.shown].append(entry.signature.name)
    ops = ", ".join(f"{op} x{count}" for op, count in sorted(counts.items())) or "none"
    architecture = [
        "Public architecture: the names of inputs and outputs, the shapes and types of all tensors",
        *(text for op, text in _ALSO_SHOWN.items() if op in counts),
        f"and the operators with their order, axes and modes ({ops}).",
    ]
    public = sum(map(len, groups.values()))
    lines = [
        fill(printable("; ".join(architecture)), _WIDTH),
        f"Public constants: {public}, and what is computed from them alone. Secret constants: {len(listed) - public}.",
    ]
    rows = [(reason, shown, _some(names)) for (reason, shown), names in sorted(groups.items())]
    return "\n".join([*lines, render_table(("reason", "value", "names"), rows, left=3)] if rows else lines)
