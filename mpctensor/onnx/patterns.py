"""The reasons for which a constant is public by default: a short list of numbers, and places in known patterns."""

import math
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from mpctensor.graph.special import Array
from mpctensor.onnx.flow import COPIES, MOVES, Flow
from mpctensor.onnx.probing import fixed_widths
from mpctensor.onnx.reading import Reading
from mpctensor.onnx.rewrites import Rewriter, normalisation_at
from mpctensor.onnx.steps import Block, Step, is_huge

_GELU = math.sqrt(2), math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715, 0.044715 * math.sqrt(2 / math.pi), 1.702
_EXTREMES = math.inf, *(float(np.finfo(dtype).max) for dtype in (np.float16, np.float32, np.float64))
_FORMULA_FLOATS = 0, 0.5, 1, 2, 3, 6, 1 / 6, 255, 1 / 255, *_GELU, *_EXTREMES
_LARGEST_EPSILON = 2.0**-9
# Fills that shares could hold, but that models use in place of minus infinity.
_MODEST_FILLS = 1e4, 1e5, 1e6, 1e7
SOFTMAXES = {"Softmax", "LogSoftmax"}
_TAKE_MASKS = SOFTMAXES | {"Exp", "ReduceLogSumExp", "ReduceMax", "MaxPool", "GlobalMaxPool", "ArgMax", "TopK"}
_BEFORE_SOFTMAX = MOVES | {"Add", "Sub", "Sum", "Mul", "Div", "Where", "Max", "Tanh", "Trilu", "Pad"}
_LOGIC = {"Not", "And", "Or", "Equal"}


def is_formula_number(value: Array) -> bool:
    if value.size != 1:
        return False
    if value.dtype.kind != "f":
        return not value.ndim and value.dtype.kind == "i" and value.item() in (-1, 0, 1)
    # An array of one element may be a bias that happens to be 1, but hardly one that is infinite.
    with np.errstate(over="ignore"):
        return bool(
            np.isnan(value) or abs(value) in np.array(_EXTREMES if value.ndim else _FORMULA_FLOATS, value.dtype)
        )


def is_fill(value: Array) -> bool:
    return value.size == 1 and value.dtype.kind == "f" and bool(is_huge(value) or abs(value.item()) in _MODEST_FILLS)


def is_range(value: Array) -> bool:
    return value.dtype.kind == "i" and value.size > 1 and np.array_equal(value.ravel(), np.arange(value.size))


def _is_triangular(value: Array) -> bool:
    """Whether it has one value up to the diagonal and another above: 0 and 1 in some order, or 0 and a fill."""
    if value.ndim < 2 or min(value.shape[-2:]) < 2 or not value.size:
        return False
    below, above = value.flat[0], value.flat[1]
    plain = {below, above} == {0, 1} or (below == 0 and above < 0 and is_fill(np.asarray(above)))
    return bool(plain and (value == np.where(np.tri(*value.shape[-2:]), below, above)).all())


class Patterns:
    """A constant counts as part of a pattern only if every one of its uses does."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.flow = reading, Flow(reading.block, reading.constants)

    def reason(self, name: str, value: Array) -> str:
        """Why the constant is public, or nothing."""
        if not value.size:
            return "empty"
        if _is_triangular(value) and self._leads_to(name, SOFTMAXES, _BEFORE_SOFTMAX | _LOGIC):
            return "causal mask"
        if value.dtype.kind != "f":
            return "positions" if self._is_positional(name, value) else self._exponent(name, value)
        if value.size > 1:
            return ""
        if 0 <= value.item() <= _LARGEST_EPSILON and self._all_uses(name, self._is_epsilon):
            return "epsilon of a normalisation"
        if self.is_mask_fill(name, value):
            return "fill of a mask"
        return "root of the head size" if self._is_attention_scale(name, value) else ""

    def _all_uses(self, name: str, test: Callable[[Step, str], bool], through: Collection[str] = COPIES) -> bool:
        uses = self.flow.uses(name, through)
        return bool(uses) and all(test(*use) for use in uses)

    def _leads_to(self, name: str, ops: Collection[str], through: Collection[str] = _BEFORE_SOFTMAX) -> bool:
        return any(step.op in ops for step, _ in self.flow.uses(name, through))

    def _exponent(self, name: str, value: Array) -> str:
        small = value.ndim == 0 and value.item() in (2, 3)
        is_exponent = small and self._all_uses(name, lambda step, given: step.op == "Pow" and step.inputs[0] != given)
        return "formula constant" if is_exponent else ""

    def _is_positional(self, name: str, value: Array) -> bool:
        flow, is_unit = self.flow, value.size == 1 and value.item() in (-1, 0, 1)
        if is_range(value):
            # It may index the weights or make a mask. A range that picks from the data could be a learned choice.
            return self._all_uses(name, lambda step, _: not flow.static.isdisjoint(step.outputs), MOVES - {"Gather"})

        def is_position(step: Step, given: str) -> bool:
            if step.op == "Gather" and step.inputs[0] != given:
                return step.inputs[0] in flow.measured or (value.ndim == 0 and given == name)
            if flow.measured.isdisjoint(step.outputs):
                return is_unit and step.op in ("ConstantOfShape", "Expand")
            return is_unit or (value.size == 1 and self._picks_branch(step.outputs[0]))

        return self._all_uses(name, is_position, {"Identity", "Cast", "Unsqueeze"})

    def _picks_branch(self, name: str) -> bool:
        steps = self.flow.downstream(name, lambda step: not self.flow.measured.isdisjoint(step.outputs))
        return any(step.op == "If" for step, _ in steps)

    @cached_property
    def _variances(self) -> set[str]:
        """The outputs of the steps that add an epsilon, in normalisations written as formulas."""
        r = Rewriter(Block(list(self.reading.block.walk()), []), self.reading.constants)
        r.producers = dict(self.flow.producers)
        return {found["shifted"] for step in r.block.steps if (found := normalisation_at(r, step))}

    def _is_epsilon(self, step: Step, name: str) -> bool:
        if step.op.endswith("Normalization"):
            return step.lifted.get("epsilon") == name
        return step.op == "Add" and step.outputs[0] in self._variances

    def is_mask_fill(self, name: str, value: Array, takers: Collection[str] = _TAKE_MASKS) -> bool:
        def masks(step: Step) -> bool:
            if step.op == "Mul":
                # Unless the product is added to the scores, the factor is a temperature.
                sums = [s for s, _ in self.flow.uses(step.outputs[0], MOVES | {"Mul", "Where"})]
                return any(s.op in ("Add", "Sub", "Sum") and self._leads_to(s.outputs[0], takers) for s in sums)
            return step.op in ("Where", "Trilu", "Pad") and value.item() < 0 and self._leads_to(step.outputs[0], takers)

        # Code asks whether an element is masked by comparing it with the fill.
        uses = [step for step, _ in self.flow.uses(name) if step.op != "Equal"]
        return is_fill(value) and bool(uses) and all(map(masks, uses))

    @cached_property
    def _widths(self) -> dict[str, int]:
        return fixed_widths(self.reading)

    def _head_sizes(self, step: Step) -> list[int]:
        """The inner lengths of the products of queries and keys that a step scales, before or after them."""
        flow = self.flow
        near = [flow.producers.get(flow.origin(name, COPIES)) for name in step.inputs]
        near += [reader for reader, _ in flow.uses(step.outputs[0], MOVES)]
        scores = [
            product
            for product in ([step] if step.op == "Gemm" else near)
            if product is not None
            and product.op in ("MatMul", "Gemm", "Einsum")
            and flow.static.isdisjoint(product.inputs[:2])
            and self._leads_to(product.outputs[0], SOFTMAXES)
        ]
        queries = [product.inputs[0] for product in scores]
        return [size for name in queries if (size := self.reading.widths.get(name) or self._widths.get(name))]

    def _is_attention_scale(self, name: str, value: Array) -> bool:
        tolerance = 2 * max(np.finfo(value.dtype).eps, np.finfo(np.float32).eps)

        def scales(step: Step, given: str) -> bool:
            if step.op == "Sqrt":
                return value.item() > 0 and self._is_attention_scale(step.outputs[0], np.sqrt(value))
            if step.op in ("Reciprocal", "Div") and step.inputs[-1] == given and step.outputs[0] in self.flow.static:
                return self._is_attention_scale(step.outputs[0], value)
            if step.op not in ("Mul", "Div") and step.lifted.get("alpha") != given:
                return False
            roots = [size**power for size in self._head_sizes(step) for power in (0.5, -0.5, 0.25, -0.25)]
            return any(math.isclose(value.item(), root, rel_tol=tolerance) for root in roots)

        return self._all_uses(name, scales)
