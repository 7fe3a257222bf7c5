"""Changes to a model that keep its meaning and make it cheaper, or keep its inner values in range."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mpctensor.graph import special
from mpctensor.graph.special import Array
from mpctensor.onnx.steps import Block, Constant, Step, added

Pattern = Any
"""A name to bind, a number, or `(op, *patterns)`."""

_PROBES = np.concatenate([np.linspace(-6, 6, 97), [-1000, -30, 30, 1000]])
_SCALAR_OPS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Erf": special.erf,
    "Tanh": np.tanh,
}


class Rewriter:
    def __init__(self, block: Block, constants: dict[str, Constant]) -> None:
        self.block, self.constants = block, constants
        self.producers: dict[str, Step] = {}
        self.uses = Counter([*block.outputs, *(name for step in block.steps for name in step.reads)])

    def apply(self, rule: Callable[["Rewriter", Step], list[Step] | None]) -> None:
        """Replace each step for which the rule gives new ones. What they no longer read is pruned later."""
        steps = []
        for step in self.block.steps:
            for new in rule(self, step) or [step]:
                self.producers.update(dict.fromkeys(new.outputs, new))
                steps.append(new)
        self.block.steps = steps

    def weight(self, hint: str, value: Array) -> str:
        return added(self.constants, hint, Constant(value))

    def scalar(self, name: str) -> float | None:
        constant = self.constants.get(name)
        return constant.value.item() if constant and not constant.secret and constant.value.ndim == 0 else None

    def sole_producer(self, name: str, op: str) -> Step | None:
        step = self.producers.get(name)
        return step if step is not None and step.op == op and self.uses[name] == 1 else None

    def match(self, pattern: Pattern, name: str, found: dict[str, Any]) -> dict[str, Any] | None:
        """The bindings under which the value `name` has this form. All reductions must be over the same axes."""
        if isinstance(pattern, str):
            return {**found, pattern: name} if found.get(pattern, name) == name else None
        if not isinstance(pattern, tuple):
            return found if self.scalar(name) == pattern else None
        (op, *parts), step = pattern, self.producers.get(name)
        if step is None or step.op != op:
            return None
        if op.startswith("Reduce"):
            given = self.constants.get(step.inputs[-1]) if len(step.inputs) > 1 else None
            axes = step.attrs.get("axes", given and given.value.ravel().tolist())
            if not axes or not step.attrs.get("keepdims", 1) or found.get("axes", axes) != axes:
                return None
            found = {**found, "axes": axes}
        for inputs in (step.inputs, step.inputs[::-1]) if op in ("Add", "Mul") else (step.inputs,):
            bound: dict[str, Any] | None = found
            for part, source in zip(parts, inputs, strict=False):
                bound = None if bound is None else self.match(part, source, bound)
            if bound is not None:
                return bound
        return None


def _fold_batch_norm(r: Rewriter, step: Step) -> list[Step] | None:
    if step.op != "BatchNormalization" or step.attrs.get("training_mode") or len(step.outputs) > 1:
        return None
    if not all(name in r.constants for name in step.inputs[1:]):
        return None
    gamma, beta, mean, variance = (r.constants[name].value.astype(np.float64) for name in step.inputs[1:])
    epsilon = r.constants[step.lifted["epsilon"]].value if "epsilon" in step.lifted else step.attrs.get("epsilon", 1e-5)
    factor, dtype = gamma / np.sqrt(variance + epsilon), r.constants[step.inputs[1]].value.dtype
    conv = r.sole_producer(step.inputs[0], "Conv")
    if conv is None or not all(name in r.constants for name in conv.inputs[1:] if name):
        parts = [r.weight(step.inputs[1], value.astype(dtype)) for value in (factor, beta - mean * factor)]
        return [Step("ScaleChannels", [step.inputs[0], *parts], step.outputs, name=step.name)]
    filters, bias = [*(r.constants[name].value for name in conv.inputs[1:] if name), np.zeros(1)][:2]
    folded = filters * factor.reshape(-1, *[1] * (np.ndim(filters) - 1)), (bias - mean) * factor + beta
    parts = [r.weight(conv.inputs[1], value.astype(dtype)) for value in folded]
    return [Step("Conv", [conv.inputs[0], *parts], step.outputs, conv.attrs, conv.name)]


def _pool_before_relu(r: Rewriter, step: Step) -> list[Step] | None:
    relu = r.sole_producer(step.inputs[0], "Relu") if step.op == "MaxPool" and len(step.outputs) == 1 else None
    if relu is None:
        return None
    pooled = f"{step.outputs[0]}#pooled"
    return [
        Step("MaxPool", relu.inputs, [pooled], step.attrs, step.name),
        Step("Relu", [pooled], step.outputs, name=relu.name),
    ]


def _recognise_gelu(r: Rewriter, step: Step) -> list[Step] | None:
    """Exporters write GELU in many orders. So take any short formula of one tensor, and compare its values."""
    if step.op != "Mul":
        return None
    order = {name: position for position, name in enumerate(r.producers)}
    formula, open_names = [step], {name for name in step.inputs if r.scalar(name) is None}
    while len(formula) < 12 and open_names:
        if len(open_names) == 1 and any(part.op in ("Erf", "Tanh") for part in formula):
            values: dict[str, Any] = dict.fromkeys(open_names, _PROBES)
            with np.errstate(all="ignore"):
                for part in reversed(formula):
                    values[part.outputs[0]] = _SCALAR_OPS[part.op](*[values.get(n, r.scalar(n)) for n in part.inputs])
            for form, function in (("none", special.gelu), ("tanh", special.gelu_tanh)):
                if np.allclose(values[step.outputs[0]], function(_PROBES), rtol=1e-7, atol=1e-7):
                    return [Step("Gelu", list(open_names), step.outputs, {"approximate": form}, step.name)]
        latest = max(open_names, key=lambda name: order.get(name, -1))
        if latest not in r.producers or r.producers[latest].op not in _SCALAR_OPS:
            return None
        formula.append(r.producers[latest])
        open_names = (open_names | {name for name in formula[-1].inputs if r.scalar(name) is None}) - {latest}
    return None


def normalisation_at(r: Rewriter, step: Step) -> dict[str, Any] | None:
    """The parts of the layer norm or RMS norm that ends in this step. `shifted` is the variance plus the epsilon."""
    if step.op not in ("Div", "Mul"):
        return None
    r.producers[step.outputs[0]] = step
    for value, centred in ((("Sub", "x", ("ReduceMean", "x")), True), ("x", False)):
        root = ("Sqrt", "shifted")
        for form in (("Div", value, root), ("Mul", value, ("Div", 1, root)), ("Mul", value, ("Reciprocal", root))):
            outer = r.match(form, step.outputs[0], {})
            for square in (("Pow", value, 2), ("Mul", value, value)):
                if outer and (found := r.match(("Add", ("ReduceMean", square), "epsilon"), outer["shifted"], outer)):
                    return {**found, "centred": centred}
    return None


def _recognise_normalisation(r: Rewriter, step: Step) -> list[Step] | None:
    found = normalisation_at(r, step)
    if not found or (epsilon := r.constants.get(found["epsilon"])) is None or epsilon.value.ndim:
        return None
    fused = Step("Standardize", [found["x"]], step.outputs, {key: found[key] for key in ("axes", "centred")}, step.name)
    if epsilon.secret:
        return [replace(fused, lifted={"epsilon": found["epsilon"]})]
    return [replace(fused, attrs=fused.attrs | {"epsilon": epsilon.value.item()})] if epsilon.value >= 0 else None


def _recognise_softmax(r: Rewriter, step: Step) -> list[Step] | None:
    r.producers[step.outputs[0]] = step
    for logits in (("Sub", "x", ("ReduceMax", "x")), "x"):
        found = r.match(("Div", ("Exp", logits), ("ReduceSum", ("Exp", logits))), step.outputs[0], {})
        if found and len(found["axes"]) == 1:
            return [Step("Softmax", [found["x"]], step.outputs, {"axis": found["axes"][0]}, step.name)]
    return None


def _store_as_multiplied(r: Rewriter, step: Step) -> list[Step] | None:
    """Weights are shared in the layout that the product reads fastest."""
    constant = r.constants.get(step.inputs[1]) if len(step.inputs) > 1 else None
    if constant is None or not (step.op == "Conv" or (step.op == "Gemm" and step.attrs.get("transB"))):
        return None
    name = r.weight(step.inputs[1], np.transpose(constant.value, [*range(2, constant.value.ndim), 1, 0]))
    r.constants[name].reason = constant.reason
    attrs = step.attrs | ({"filters_last": True} if step.op == "Conv" else {"transB": 0})
    return [replace(step, inputs=[step.inputs[0], name, *step.inputs[2:]], attrs=attrs)]


def prune(block: Block, constants: dict[str, Constant]) -> None:
    needed, steps = set(block.outputs), []
    for step in reversed(block.steps):
        if needed.intersection(step.outputs):
            needed.update(step.reads)
            steps.append(step)
    block.steps = steps[::-1]
    for name in constants.keys() - needed:
        del constants[name]


def rewrite(block: Block, constants: dict[str, Constant]) -> None:
    rules = _fold_batch_norm, _pool_before_relu, _recognise_gelu, _recognise_normalisation, _recognise_softmax
    for rule in (*rules, _store_as_multiplied):
        Rewriter(block, constants).apply(rule)
        prune(block, constants)
