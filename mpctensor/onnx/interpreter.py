"""Running steps on tensors."""

from collections import Counter
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from mpctensor.graph.kinds import FLOAT32, Kind
from mpctensor.onnx import classical, layers, layout, maths, recurrent  # noqa: F401  (they fill OPERATORS)
from mpctensor.onnx.steps import OPERATORS, Block, Constant, Step
from mpctensor.ops.conversion import public
from mpctensor.ops.core import cast, kind, known
from mpctensor.ops.tracing import run_op
from mpctensor.tensor import RttTensor

# These can leave the range of a narrow integer type, in which ONNX wraps.
_WRAPPING = {"Add", "Sub", "Mul", "Neg", "Abs", "Pow", "Cast", "CastLike", "BitShift", "BitwiseNot", "MatMul", "CumSum"}
# Only these are folded inside a branch, which may be one that cannot run.
_NEVER_FAILING = {"Identity", "Cast", "Neg", "Sqrt", "Reciprocal"}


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
            if isinstance(place, int) and place < len(inputs):
                inputs[place] = known(inputs[place], f"{step.inputs[place]!r}")
        attrs = {
            name: (lambda block=value: self.run(block, dict(values))) if isinstance(value, Block) else value
            for name, value in step.attrs.items()
        } | {name: values[source] for name, source in step.lifted.items()}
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

    def _is_foldable(self, step: Step, constants: dict[str, Constant]) -> bool:
        if step.branches or not all(name in constants for name in step.reads):
            return False
        # With a secret, a huge fill would become part of a secret, which shares cannot hold.
        sources = [constants[name] for name in step.sources.values()]
        return not (any(c.secret for c in sources) and any(c.is_huge_and_public for c in sources))

    def _fold_step(self, step: Step, constants: dict[str, Constant]) -> None:
        values = {name: public(constants[name].value) for name in step.reads}
        secrets = [constants[name] for name in step.sources.values() if constants[name].secret]
        try:
            self.run_step(step, values)
        except (ValueError, IndexError) as error:
            if not secrets:
                raise
            # The message could quote an element.
            raise type(error)(f"{step.op} {step.title} cannot be computed from its secret constants") from None
        for name in filter(None, step.outputs):
            reason = "" if secrets else "computed from public constants"
            constants[name] = Constant(values[name].reveal(), reason, all(c.precise for c in secrets))

    def fold(self, block: Block, constants: dict[str, Constant]) -> None:
        """Compute, at the client, the steps that read only constants. What comes from a secret one is secret."""
        for inner in (block, *reversed(block.blocks()[1:])):
            steps = []
            for step in inner.steps:
                if step.op == "CastLike" and step.inputs[0] in constants and step.inputs[1] in self.dtypes:
                    to = helper.np_dtype_to_tensor_dtype(self.dtypes[step.inputs[1]])
                    step = Step("Cast", step.inputs[:1], step.outputs, {"to": to}, step.name)
                if (inner is block or step.op in _NEVER_FAILING) and self._is_foldable(step, constants):
                    self._fold_step(step, constants)
                else:
                    steps.append(step)
            inner.steps = steps
