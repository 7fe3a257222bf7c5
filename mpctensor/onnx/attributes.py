"""Attributes that hold numbers to compute with. Each becomes a named constant, and is judged as any other."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import onnx

from mpctensor.onnx.steps import Block, Constant, added


@cache
def _defaults() -> set[tuple[str, str, float]]:
    return {
        (schema.name, name, attribute.default_value.f)
        for schema in onnx.defs.get_all_schemas_with_history()
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type == onnx.AttributeProto.FLOAT
    }


def as_constant(op: str, name: str, value: Any) -> Constant:
    array = np.asarray(value, None if isinstance(value, np.ndarray) else np.float32)
    is_default = isinstance(value, float) and (op, name, value) in _defaults()
    return Constant(array.reshape(()) if array.size == 1 else array, "the standard's default" if is_default else "")


def _holds_data(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, float | np.ndarray)


def lift(block: Block, constants: dict[str, Constant], skipped: Collection[str]) -> None:
    """Name every float and tensor attribute `node.attribute`, but for those of the `skipped` operators."""
    for step in block.walk():
        for name, value in step.attrs.items():
            if step.op not in skipped and _holds_data(value):
                step.lifted[name] = added(constants, f"{step.title}.{name}", as_constant(step.op, name, value))


def settle(block: Block, constants: dict[str, Constant]) -> None:
    """Leave a public attribute as a plain value. A secret one reaches its operator only as a tensor."""
    for step in block.walk():
        step.lifted = {name: source for name, source in step.lifted.items() if constants[source].secret}
        step.attrs = {name: value for name, value in step.attrs.items() if name not in step.lifted}
