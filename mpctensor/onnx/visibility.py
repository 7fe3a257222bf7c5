"""Which of a model's constants the parties may see. When in doubt, a constant is secret."""

import math

import numpy as np

from mpctensor.graph.kinds import FLOAT32
from mpctensor.graph.special import Array
from mpctensor.onnx.steps import OPERATORS, Block, Constant

# These read only the shape or the dtype of the input at that place.
METADATA_INPUTS = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
_MAX_STRUCTURAL_SIZE = 64
_NAMED_NUMBERS = np.array([math.pi, 2 * math.pi, math.e, math.log(2), math.log(10), math.sqrt(2 / math.pi), 0.044715])


def _is_formula_number(value: float) -> bool:
    """Whether a person wrote it: it is round, a named constant, or a root of a whole number or its inverse.

    A learned scalar has seven arbitrary digits, and passes with a chance of about one in a thousand.
    """
    size = abs(value)
    if not 0 < size < math.inf or (size * 64).is_integer():
        return True
    candidates = [float(f"{size:.3g}"), *_NAMED_NUMBERS, *1 / _NAMED_NUMBERS]
    for power in (-1, 2, -2, -4):
        if 1e-3 < size < 1e3 and 1 <= (whole := round(size**power)) <= 1024:
            candidates.append(whole ** (1 / power))
    return any(abs(candidate - size) <= 1e-7 * size for candidate in candidates)


def _holds_no_weights(value: Array) -> bool:
    """Scalars of formulas, single indices, position ranges, and attention masks."""
    if value.dtype.kind == "f":
        if value.size and value.min() < -(2.0**FLOAT32.limit):
            return bool(np.isin(value, [0, value.min()]).all())
        return value.size == 0 or (value.ndim == 0 and _is_formula_number(float(value)))
    if value.dtype.kind == "b":
        return value.size <= 1 or (value.ndim > 1 and bool((value == np.tri(*value.shape[-2:])).all()))
    return (
        value.dtype.kind == "i"
        and value.itemsize > 1
        and (value.size <= 1 or np.array_equal(value.ravel(), np.arange(value.size)))
    )


def structural_values(block: Block) -> set[str]:
    """The names of all values from which a shape, an axis or a count is computed."""
    names: set[str] = set()
    for step in reversed(list(block.walk())):
        if names.intersection(step.outputs):
            names.update(name for place, name in enumerate(step.inputs) if METADATA_INPUTS.get(step.op) != place)
            names.update(name for branch in step.branches for name in branch.outputs)
        elif step.op in OPERATORS:
            names.update(name for place, name in enumerate(step.inputs) if place in OPERATORS[step.op].structural)
    return names


def classify(block: Block, constants: dict[str, Constant]) -> list[str]:
    """Mark the constants that are public, and list those that would have to be but look like weights."""
    structural, problems = structural_values(block), []
    for name, constant in constants.items():
        if _holds_no_weights(constant.value) or (name in structural and constant.value.size <= _MAX_STRUCTURAL_SIZE):
            constant.secret = False
        elif name in structural and constant.secret:
            problems.append(f"a shape that depends on the secret weights {name!r}")
    return problems
