"""A loaded model: checked, rewritten, and ready to run in any session."""

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mpctensor.client.session import Session, current
from mpctensor.graph.kinds import FLOAT32, FLOAT64, Kind, kind_of
from mpctensor.onnx import attributes, classical, listing, rewrites, scalars, visibility
from mpctensor.onnx.flow import structural_values
from mpctensor.onnx.interpreter import Interpreter
from mpctensor.onnx.reading import Reading, Signature, read
from mpctensor.onnx.steps import OPERATORS, Constant
from mpctensor.ops import conversion
from mpctensor.ops.core import cast
from mpctensor.ops.tracing import setting
from mpctensor.tensor import RttTensor

# The weight of a column in the millions is tiny, so it is shared larger and shrunk by a public factor.
_FINE_FACTOR = 2.0**24


def _unsupported(reading: Reading) -> list[str]:
    problems = list(reading.problems)
    for step in reading.block.walk():
        if step.op in classical.LOWERINGS:
            problems += classical.objections(step)
        elif step.op not in OPERATORS:
            problems.append(f"operator {step.op}")
        else:
            problems += OPERATORS[step.op].objections(step)
            if step.op == "MaxPool" and any(step.outputs[1:]):
                problems.append("the indices output of MaxPool")
    return problems


def _check_order(reading: Reading) -> None:
    defined = {*reading.constants, *(signature.name for signature in reading.inputs), ""}
    for step in reading.block.walk():
        if missing := [name for name in step.inputs if name not in defined]:
            raise ValueError(f"the model is damaged: {step.op} reads {missing[0]!r}, which nothing before it defines")
        defined.update(step.outputs)
    if missing := [name for name in reading.block.outputs if name not in defined]:
        raise ValueError(f"the model is damaged: nothing defines its output {missing[0]!r}")


def check_inputs(signatures: Iterable[Signature], given: Mapping[str, Any]) -> None:
    """Raise unless the values, which have a `shape` and a `dtype`, fit the signatures."""
    expected = {signature.name: signature for signature in signatures}
    if given.keys() != expected.keys():
        listed = ", ".join(f"{name!r}: {signature}" for name, signature in expected.items())
        raise ValueError(f"the model takes {{{listed}}}, but got {list(given)}")
    lengths: dict[str, int] = {}
    for name, signature in expected.items():
        shape, dtype = given[name].shape, given[name].dtype
        # Any width of the right sort will do, and so will integers for floats.
        if dtype.kind not in {"f": "fiub", "b": "b"}.get(signature.dtype.kind, "iub"):
            raise TypeError(f"input {name!r} must be {signature}, not {dtype}")
        fits = signature.shape is None or len(shape) == len(signature.shape)
        for wanted, length in zip(signature.shape or (), shape, strict=False):
            named = lengths.setdefault(wanted, length) if isinstance(wanted, str) else wanted
            fits &= wanted == "?" or length == named
        if not fits:
            raise ValueError(f"input {name!r} must be {signature}, not of shape {shape}")


class Model:
    """Its weights are shared at the first `run` in a session, and stay at the parties for later ones."""

    def __init__(self, source: Any, dtype: Any = None, public: Iterable[str] = (), secret: Iterable[str] = ()) -> None:
        reading = read(source)
        self.inputs, self.outputs = reading.inputs, reading.outputs
        self._block, self._constants = reading.block, reading.constants
        if problems := _unsupported(reading):
            raise ValueError("the model uses what mpctensor does not support: " + "; ".join(sorted(set(problems))))
        _check_order(reading)
        structural = structural_values(self._block)
        self.public_inputs = [signature.name for signature in self.inputs if signature.name in structural]
        """Inputs that set a shape, and so must be passed as `mt.public(value)`."""
        # Tables of unscaled columns need float64's range and resolution.
        tabular = reading.producer == "skl2onnx" or any(step.op in classical.LOWERINGS for step in self._block.steps)
        least = (FLOAT64 if tabular else FLOAT32) if dtype is None else kind_of(dtype)
        if not least.is_float:
            raise TypeError("dtype must be float32 or float64")
        self._interpreter = Interpreter(reading.dtypes, least)
        attributes.lift(self._block, self._constants, skipped=classical.LOWERINGS)
        for constant in self._constants.values():
            constant.precise = constant.value.ndim == 0
        own = set(self._constants)
        rewrites.Rewriter(self._block, self._constants).apply(classical.lower)
        self._listed = listing.entries(visibility.classify(reading, public, secret, self._constants.keys() - own))
        attributes.settle(self._block, self._constants)
        self._interpreter.fold(self._block, self._constants)
        rewrites.rewrite(self._block, self._constants)
        self._operators = listing.operators(self._block)
        scalars.keep_digits(self._block, self._constants, lambda name: self._kind_for(reading.dtypes.get(name)))
        products = [step for step in self._block.steps if step.op in ("Mul", "MatMul", "Gemm", "LinearModel")]
        self._fine = {name for step in products for name in step.inputs[:2]} if tabular and least is FLOAT64 else set()
        self._shared: WeakKeyDictionary[Session, dict[str, RttTensor]] = WeakKeyDictionary()

    def dtype_for(self, declared: np.dtype[Any]) -> np.dtype[Any]:
        """The dtype in which a value of a declared type is shared."""
        return self._kind_for(declared).dtype

    def _kind_for(self, declared: np.dtype[Any] | None) -> Kind:
        own = FLOAT32 if declared is None else kind_of(declared)
        return self._interpreter.least_float if own is FLOAT32 else own

    def _share(self, name: str, constant: Constant) -> RttTensor:
        try:
            if scalars.is_wide(constant):
                return scalars.share(constant.value)
            if constant.secret and name in self._fine and constant.value.dtype.kind == "f":
                return RttTensor(constant.value.astype(np.float64) * _FINE_FACTOR) / _FINE_FACTOR
            return (RttTensor if constant.secret else conversion.public)(
                constant.value, self.dtype_for(constant.value.dtype)
            )
        except (ValueError, ArithmeticError) as error:
            raise type(error)(f"in the weights {name!r}, {error}") from None

    def weights(self) -> dict[str, RttTensor]:
        """The constants, as tensors of the current session."""
        for closed in [session for session in self._shared if session.closed]:
            del self._shared[closed]
        if current() not in self._shared:
            self._shared[current()] = {name: self._share(name, value) for name, value in self._constants.items()}
        return self._shared[current()]

    def run(self, inputs: Mapping[str, Any], weights: dict[str, RttTensor] | None = None) -> dict[str, RttTensor]:
        """Record the model on its inputs, which are secret unless given as `mt.public`."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"run takes a dict with the keys {[signature.name for signature in self.inputs]}")
        given = {name: value if isinstance(value, RttTensor) else np.asarray(value) for name, value in inputs.items()}
        check_inputs(self.inputs, given)
        if hidden := [name for name in self.public_inputs if not getattr(given[name], "is_public", False)]:
            raise TypeError(f"the inputs {hidden} set shapes, which the parties see; pass them as mt.public(value)")
        with setting(deferred=True):
            values = {s.name: RttTensor(given[s.name], self.dtype_for(s.dtype)) for s in self.inputs}
            results = self._interpreter.run(self._block, values | (weights or self.weights()))
            return {s.name: cast(x, kind_of(s.dtype)).copy() for s, x in zip(self.outputs, results, strict=True)}

    def summary(self) -> str:
        """The inputs, outputs and constants, and which of them the parties see."""
        return listing.summary(self.inputs, self.outputs, self.public_inputs, self._listed)

    def disclosure(self) -> str:
        """All that the parties see of the model, and its users too if it is published."""
        return listing.disclosure(self._operators, self._listed)

    __str__ = summary
