"""Which of a model's constants the parties may see. A constant is secret unless there is a reason to name."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from mpctensor.onnx.flow import COMPARISONS, structural_sources, structural_values
from mpctensor.onnx.patterns import SOFTMAXES, Patterns, is_formula_number, is_range
from mpctensor.onnx.reading import Reading
from mpctensor.onnx.steps import Constant, Step, added, is_huge

_MAX_STRUCTURAL_SIZE = 64
# In a softmax, all finite fills beyond the range act alike.
_ANY_FILL = 2.0**100
_FORMULA, _SHAPE = "formula constant", "sets a shape"


def _named(names: Iterable[str], constants: Collection[str], wish: str) -> set[str]:
    """Inlining a function adds `__1`, `__2` and so on to its names. The name in the file stands for all of them."""
    found: set[str] = set()
    unnumbered = {known: re.sub(r"__\d+", "", known) for known in constants}
    for name in [names] if isinstance(names, str) else names:
        copies = {known for known in constants if name in (known, unnumbered[known])}
        if not copies:
            raise ValueError(f"the model has no constant {name!r} to make {wish}; its summary lists the names")
        found |= {name} if wish == "public" and name in copies else copies
    return found


def _part_from_shapes(reading: Reading, name: str, structural: set[str]) -> str:
    """Exporters merge equal constants, such as a width and a cut-off. The uses that set no shape get a copy."""
    steps = [step for step in reading.block.walk() if name in step.sources.values()]
    steps = [step for step in steps if structural.isdisjoint(step.outputs) and name not in structural_sources(step)]
    if not steps or is_formula_number(reading.constants[name].value):
        return ""
    copy = added(reading.constants, name, replace(reading.constants[name], reason=""))
    for step in steps:
        step.rename(name, copy)
    return copy


def _part_mask(reading: Reading, name: str) -> str:
    """Shares cannot hold a huge fill, so a mask becomes secret bits and the constant `name.fill`."""
    constants, value = reading.constants, reading.constants[name].value
    if value.dtype.kind != "f" or not value.ndim or not value.size or not (low := value.min()) < 0 or not is_huge(low):
        return ""
    if not np.isin(value, [0, low]).all():
        return ""
    fill = added(constants, f"{name}.fill", Constant(np.asarray(low), precise=True))
    zero = added(constants, f"{name}.zero", Constant(np.zeros((), value.dtype), _FORMULA))
    # Shares cannot be compared with an infinity either, so a test of the mask itself is folded from the original.
    for step in reading.block.steps:
        is_test = step.op in COMPARISONS or (step.op == "Cast" and step.attrs["to"] == TensorProto.BOOL)
        if is_test and name in step.inputs and all(source in constants for source in step.inputs):
            step.rename(name, added(constants, name, Constant(value)))
    constants[name], filled = Constant(value != 0, precise=True), f"{name}#filled"
    reading.block.rename(name, filled)
    reading.block.steps.insert(0, Step("Where", [name, fill, zero], [filled]))
    reading.dtypes |= {name: np.dtype(bool), filled: value.dtype}
    return fill


def _judge(reading: Reading, names: Iterable[str]) -> None:
    constants, patterns = reading.constants, Patterns(reading)
    undecided = [name for name in names if name and constants[name].secret and patterns.flow.readers[name]]
    # Patterns are made of formula constants, so those come first.
    for name in undecided:
        constants[name].reason = _FORMULA * is_formula_number(constants[name].value)
    for name in undecided:
        constants[name].reason = constants[name].reason or patterns.reason(name, constants[name].value)


def _replace_secret_fills(reading: Reading, names: Iterable[str]) -> None:
    patterns = Patterns(reading)
    for name in names:
        value = reading.constants[name].value
        if patterns.is_mask_fill(name, value, SOFTMAXES) and is_huge(value) and np.isfinite(value):
            reading.constants[name] = Constant(np.asarray(np.copysign(_ANY_FILL, value)), "stands in for a secret fill")


def classify(
    reading: Reading, public: Iterable[str], secret: Iterable[str], learned: Collection[str]
) -> dict[str, Constant]:
    """Give each public constant its reason. Those known to be `learned` get none by default.

    Returns the constants as a user knows them, before any are folded.
    """
    constants, structural = reading.constants, structural_values(reading.block)
    listed = dict(constants)
    # Whether a constant gets a fill or a copy is not known yet.
    known = [name + suffix for name in constants for suffix in ("", ".fill", "#1")]
    shown, hidden = _named(public, known, "public"), _named(secret, known, "secret")
    if both := shown & hidden:
        raise ValueError(f"{min(both)!r} is named both public and secret")
    if needed := hidden & structural:
        raise ValueError(f"{min(needed)!r} cannot be secret: it sets a shape, which the parties see")

    def decide(names: Iterable[str]) -> None:
        for name in (names := [name for name in names if name]):
            if name in shown | hidden:
                constants[name].reason = "named in public=" * (name in shown)
        _judge(reading, [name for name in names if name not in hidden and name not in learned])
        listed.update({name: constants[name] for name in names})

    copies = []
    for name, constant in listed.items():
        if name in structural and name not in shown:
            if constant.value.size > _MAX_STRUCTURAL_SIZE and not is_range(constant.value):
                raise ValueError(f"a shape depends on the secret weights {name!r}; name them in public= to allow it")
            copies.append(_part_from_shapes(reading, name, structural))
            constant.reason = _SHAPE
    decide([*listed, *copies])
    decide([_part_mask(reading, name) for name, constant in listed.items() if constant.secret])
    if unknown := (shown | hidden) - listed.keys():
        raise ValueError(f"the model has no constant {min(unknown)!r}; its summary lists the names")
    _replace_secret_fills(reading, hidden)
    return listed
