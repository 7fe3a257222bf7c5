"""Running steps on tensors."""

from collections import Counter
from typing import Any

import numpy as np
from onnx import TensorProto

from mpctensor.graph.kinds import FLOAT32, Kind
from mpctensor.onnx import classical, layers, layout, maths, recurrent  # noqa: F401  (they fill OPERATORS)
from mpctensor.onnx.steps import OPERATORS, Block, Constant, Step
from mpctensor.onnx.visibility import METADATA_INPUTS
from mpctensor.ops.conversion import public
from mpctensor.ops.core import cast, kind, known
from mpctensor.ops.tracing import run_op
from mpctensor.tensor import RttTensor

# These can leave the range of a narrow integer type, in which ONNX wraps.
_WRAPPING = {"Add", "Sub", "Mul", "Neg", "Abs", "Pow", "Cast", "CastLike", "BitShift", "BitwiseNot", "MatMul", "CumSum"}


class Interpreter:
    def __init__(self, dtypes: dict[str, np.dtype[Any]], least_float: Kind = FLOAT32) -> None:
        self.dtypes, self.least_float = dtypes, least_float

    def widened(self, x: RttTensor) -> RttTensor:
        return cast(x, self.least_float) if kind(x) is FLOAT32 else x

    def _stored(self, step: Step, name: str, x: RttTensor) -> RttTensor:
        dtype = self.dtypes.get(name)
        if dtype is not None and dtype.kind in "iu" and dtype.itemsize < 8 and step.op in _WRAPPING:
            low = int(np.iinfo(dtype).min)
            return (x - low) % (1 << 8 * dtype.itemsize) + low
        return self.widened(x)

    def _call(self, step: Step, values: dict[str, RttTensor]) -> list[RttTensor]:
        operator = OPERATORS[step.op]
        inputs: list[Any] = [values[name] if name else None for name in step.inputs]
        for place in operator.structural:
            if place < len(inputs):
                inputs[place] = known(inputs[place], f"{step.inputs[place]!r}")
        attrs = {
            name: (lambda block=value: self.run(block, dict(values))) if isinstance(value, Block) else value
            for name, value in step.attrs.items()
        }
        if step.op == "Cast" and self.least_float is not FLOAT32 and attrs["to"] == TensorProto.FLOAT:
            attrs["to"] = TensorProto.DOUBLE
        if "outputs" in operator.attributes:
            attrs["outputs"] = len(step.outputs)
        results = operator.function(*inputs, **attrs)
        results = [results] if isinstance(results, RttTensor) else list(results)
        if any(step.outputs[len(results) :]):
            raise ValueError(f"only the first {len(results)} outputs of {step.op} are supported")
        return [self._stored(step, name, x) for name, x in zip(step.outputs, results, strict=False)]

    def run_step(self, step: Step, values: dict[str, RttTensor]) -> None:
        results = run_op(f"{step.op} {step.name or step.outputs[0]}", self._call, step, values)
        values.update(zip(step.outputs, results, strict=False))

    def run(self, block: Block, values: dict[str, RttTensor]) -> list[RttTensor]:
        uses = Counter([*block.outputs, *(name for step in block.steps for name in step.reads)])
        for step in block.steps:
            self.run_step(step, values)
            for name in step.reads:
                uses[name] -= 1
                if not uses[name]:
                    values.pop(name, None)
        return [values[name] for name in block.outputs]

    def fold(self, block: Block, constants: dict[str, Constant]) -> None:
        """Compute, at the client, the steps that read only constants. What comes from a secret one is secret."""
        steps = []
        for step in block.steps:
            if step.branches or not all(name in constants for name in step.reads):
                steps.append(step)
                continue
            values = {name: public(constants[name].value) for name in step.reads}
            self.run_step(step, values)
            sources = [name for place, name in enumerate(step.inputs) if name and METADATA_INPUTS.get(step.op) != place]
            for name in filter(None, step.outputs):
                constants[name] = Constant(values[name].reveal(), any(constants[n].secret for n in sources))
        block.steps = steps
