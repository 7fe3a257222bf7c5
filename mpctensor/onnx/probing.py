"""The lengths of inner values, from a run that only records. ONNX's own inference loses them at a computed shape."""

from contextlib import suppress
from dataclasses import replace

from mpctensor.client.plaintext import Plaintext
from mpctensor.graph.kinds import kind_of
from mpctensor.graph.node import Node
from mpctensor.graph.primitives import Shape, Type
from mpctensor.onnx.flow import structural_values
from mpctensor.onnx.interpreter import Interpreter
from mpctensor.onnx.reading import Reading
from mpctensor.ops.conversion import public
from mpctensor.ops.tracing import setting
from mpctensor.tensor import RttTensor

# Short ones suit a small table of positions, and long ones an image.
_TRIAL_LENGTHS = (2, 3), (32, 64)


def _shapes(reading: Reading, dynamic_length: int) -> dict[str, Shape]:
    structural, interpreter = structural_values(reading.block), Interpreter(reading.dtypes)
    with Plaintext() as session, setting(deferred=True, observer=None, tapes=()):

        def blank(shape: Shape, dtype: object) -> RttTensor:
            leaf = Node("input", Type(shape, kind_of(dtype)))
            leaf.session = session
            return RttTensor(leaf)

        values = {
            name: public(c.value)
            if name in structural or c.value.dtype.kind != "f"
            else blank(c.value.shape, c.value.dtype)
            for name, c in reading.constants.items()
        }
        for s in reading.inputs:
            if s.shape is not None:
                lengths = [n if isinstance(n, int) else dynamic_length if i else 1 for i, n in enumerate(s.shape)]
                values[s.name] = blank(tuple(lengths), s.dtype)
        for step in reading.block.steps:
            # The trial lengths may not suit a step. What follows from it then stays unknown.
            with suppress(ValueError, TypeError, LookupError, ArithmeticError):
                interpreter.run_step(replace(step, lifted={}), values)
        return {name: x.shape for name, x in values.items()}


def fixed_widths(reading: Reading) -> dict[str, int]:
    """The length of each value's last axis, where that is known not to depend on a dynamic axis."""
    widths: dict[str, int] = {}
    for lengths in _TRIAL_LENGTHS:
        first, second = (_shapes(reading, length) for length in lengths)
        widths |= {
            name: shape[-1] for name, shape in first.items() if shape and second.get(name, ())[-1:] == shape[-1:]
        }
        if second.keys() >= set(reading.block.outputs):
            break
    return widths
