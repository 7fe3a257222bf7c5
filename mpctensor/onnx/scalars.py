"""Secret scalars that keep their digits, as public ones do, from 1e-20 to 1e18.

A scalar is shared as a wide float. The step that reads it runs wide, and its result returns to the model's dtype
with as many extra bits as the steps after it can magnify. All of that follows from the graph, and none from the value.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from mpctensor.graph.kinds import FLOAT64, KINDS, WIDE, Kind
from mpctensor.graph.special import Array
from mpctensor.onnx.flow import COMPARISONS, CONTRACTIONS, MOVES, OUTPUT, Flow
from mpctensor.onnx.rewrites import prune
from mpctensor.onnx.steps import Block, Constant, Place, Step, added, operator
from mpctensor.ops.core import apply, cast, kind
from mpctensor.tensor import RttTensor

_LOW_PART_BITS = 52
_LARGEST = 2.0**FLOAT64.limit
# Extra bits of resolution: enough for a factor of 1e-6, for one of 1e-12, and for any epsilon.
_SOME_BITS, _MORE_BITS, _ALL_BITS = 20, 40, 64
# A sum may pass the range by this many bits, as a sum with a public number may.
_HEADROOM_BITS = 8

_PRODUCTS = {"Mul", "Div", "Pow"}
_SUMS = {"Add", "Sub", "Sum", "Mean"}
_LIMITS = COMPARISONS | {"Clip", "Min", "Max"}
_RUN_WIDE = _PRODUCTS | _SUMS | _LIMITS | {"Mod", "PRelu", "Where", "Identity", "Expand", "ConstantOfShape"}
_TAKE_WIDE_ATTRIBUTES = {"Gemm", "LRN", "Standardize"}
_TAKE_ANY_SIZE = {OUTPUT, "Sigmoid", "Tanh", "ReduceMin", "ReduceMax", "ArgMin", "ArgMax", "TopK"}
# These give elements that they were given, up to the sign.
_EXACT = MOVES | {"Relu", "Abs", "Neg", "Min", "Max", "Where", "ReduceMin", "ReduceMax", "MaxPool", "GlobalMaxPool"}
# A tiny input gives these a tiny result.
_SIZE_KEEPING = _EXACT | _SUMS | {"Pad", "Clip", "ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool"}
# These turn a tiny change of a tiny input into a large one.
_STEEP = COMPARISONS | {"Log", "Sqrt", "Reciprocal", "Pow", "Div", "Sign"}
# These stay wide after a scalar that may be tiny or huge. Beside a public zero, float32 keeps only 36 bits.
_STAY_WIDE = {"Relu", "Min", "Max", "Clip", "Where", "Equal", "Div", "Log", "Sqrt"}
_ROUNDINGS = {"Floor", "Ceil", "Round"}
# These never magnify a change.
_GENTLE = {OUTPUT, "Sigmoid", "Tanh", "Erf", "Gelu", "Softmax", "LogSoftmax", "Softplus", "Exp", "Sin", "Cos"}


def is_wide(constant: Constant) -> bool:
    return constant.secret and constant.precise and constant.value.dtype.kind == "f"


def share(value: Array) -> RttTensor:
    high = _rounded(value, FLOAT64.fraction)
    low = cast(RttTensor((value - high) * 2.0**_LOW_PART_BITS), WIDE)
    return cast(RttTensor(high), WIDE) + low * 2.0**-_LOW_PART_BITS


operator("Widen")(lambda x: cast(x, WIDE))


@operator("Narrow")
def narrow(x: RttTensor, *, to: Kind, extra_bits: int = 0, headroom: int = 0) -> RttTensor:
    if x.is_public or not kind(x).is_float or (x.node.masked and kind(x) is to):
        return x
    if not headroom or x.node.masked:
        return apply("cast", cast(x, WIDE), attrs=(KINDS.index(to), extra_bits))
    # A cast checks the range, and a sum does not.
    x = narrow(x * 2.0**-headroom, to=to, extra_bits=headroom)
    for _ in range(headroom):
        x = x + x
    return x


def _rounded(value: Array, bits: Array | int) -> Array:
    return np.ldexp(np.rint(np.ldexp(value, bits)), -bits)


def _as_addend(of: Kind, value: Array) -> Array:
    """Rounded as a public addend is, so that `x - c` is zero for an input that equals `c`."""
    return _rounded(value, np.maximum(of.fraction, of.accuracy - np.frexp(value)[1]))


def _as_limit(value: Array) -> Array:
    """No number that it is compared with gets this far."""
    return value.clip(-_LARGEST, _LARGEST)


def _as_threshold(of: Kind, value: Array) -> Array:
    """Rounded as an input is, so that one that equals it ties. It stays on its side of zero."""
    nearest = _rounded(value := _as_limit(value), of.fraction)
    return np.where(nearest == 0, np.sign(value) * 2.0 ** -(of.fraction + 1), nearest)


class _Planner:
    def __init__(self, block: Block, constants: dict[str, Constant], kind_of: Callable[[str], Kind]) -> None:
        self.constants, self.kind_of, self.flow = constants, kind_of, Flow(block, constants)
        self.scalars = {name: constants.pop(name).value for name in list(constants) if is_wide(constants[name])}
        self.forms: dict[tuple[str, str], str] = {}
        self.wide: dict[str, str] = {}
        """For a result that was narrowed, its name before that."""
        self.extra_bits: dict[str, int] = {}
        self.masked = {name for name, constant in constants.items() if constant.is_huge_and_public}
        """Values that may hold the fill of a mask."""
        self.computed = set(self.scalars)
        """Values that may lie between two steps of the resolution."""

    def _form(self, step: Step, place: Place) -> tuple[str, Callable[[Array], Array]]:
        """How the client prepares a scalar for this use."""
        if step.op == "Div" and place == 1:
            return "inverse", np.reciprocal
        if step.op in COMPARISONS | {"Add", "Sub"}:
            other = step.inputs[place == 0]
            if other not in self.computed and (of := self.kind_of(other)).is_float:
                rounding = _as_threshold if step.op in COMPARISONS else _as_addend
                return f"{rounding.__name__} {of}", partial(rounding, of)
        # Results in float64 can be as large as the limit, and must not be cut off at it.
        limits = step.op in COMPARISONS or (step.op in _LIMITS and self.kind_of(step.outputs[0]) is not FLOAT64)
        return ("limit", _as_limit) if limits else ("exact", np.asarray)

    def _prepared(self, name: str, form: str, prepare: Callable[[Array], Array]) -> str:
        if (name, form) not in self.forms:
            with np.errstate(all="ignore"):
                value = np.asarray(prepare(self.scalars[name].astype(np.float64)))
            if not (np.abs(value) <= _LARGEST).all():
                raise ValueError(f"{name!r} cannot be secret, since shares cannot hold it; name it in public=")
            self.forms[name, form] = added(self.constants, name, Constant(value, precise=True))
        return self.forms[name, form]

    def _adds_weights(self, step: Step) -> bool:
        """Weights have the plain resolution, and so has a sum with them."""
        addends = step.inputs if step.op in _SUMS else step.inputs[2:] if step.op in CONTRACTIONS else ()
        return any(name in self.constants and name not in self.scalars for name in addends)

    def _reached(self, name: str, through: Collection[str]) -> set[str]:
        uses = self.flow.downstream(name, lambda step: step.op in through and not self._adds_weights(step))
        return {step.op for step, _ in uses}

    def _is_magnified(self, name: str) -> bool:
        linear = _SIZE_KEEPING | CONTRACTIONS
        return bool(self._reached(name, linear) - linear - _GENTLE)

    def _narrowing(self, step: Step) -> dict[str, int]:
        """How the result of a step that reads a scalar returns to its dtype."""
        name = step.outputs[0]
        reached, readers = self._reached(name, _SIZE_KEEPING), {reader.op for reader in self.flow.readers[name]}
        scales = step.op in _PRODUCTS or (step.op == "Gemm" and not self._adds_weights(step))
        if not scales and step.op not in _RUN_WIDE - COMPARISONS:
            bits = max(self._carried_bits(step), _SOME_BITS * bool(reached & {"Mul", *_STEEP}))
            return {} if step.op in COMPARISONS else {"extra_bits": bits}
        if not scales and reached & _STEEP:
            return {"extra_bits": _ALL_BITS}
        if not scales and step.op in _LIMITS and readers == {OUTPUT}:
            return {"extra_bits": _ALL_BITS}
        if not scales and readers <= _TAKE_ANY_SIZE:
            return {"headroom": _HEADROOM_BITS}
        if scales and name in self.masked and readers <= _TAKE_ANY_SIZE | {"Softmax"}:
            return {"headroom": _HEADROOM_BITS}
        if scales and readers <= _ROUNDINGS:
            # Finer bits would show the error of an inverse, and 300 / 300 would not be whole.
            return {"extra_bits": _SOME_BITS}
        if scales or self._carried_bits(step):
            if self._reached(name, MOVES) & {OUTPUT} or self._is_magnified(name):
                return {"extra_bits": _MORE_BITS}
            return {"extra_bits": _SOME_BITS} if reached & {OUTPUT, *CONTRACTIONS} else {}
        return {"extra_bits": _SOME_BITS} if reached - _SIZE_KEEPING - CONTRACTIONS - _GENTLE else {}

    def _carried_bits(self, step: Step) -> int:
        bits = [self.extra_bits.get(name, 0) for name in step.inputs if name not in self.scalars]
        return 0 if self._adds_weights(step) else (min if step.op in _SUMS else max)(bits, default=0)

    def _narrowed(self, step: Step, narrowing: dict[str, int]) -> list[Step]:
        name = step.outputs[0]
        if len(step.outputs) > 1 or not self.kind_of(name).is_float:
            return [step]
        self.extra_bits[name], self.wide[name] = narrowing.get("extra_bits", 0), f"{name}#wide"
        attrs = {"to": self.kind_of(name), **narrowing}
        return [replace(step, outputs=[self.wide[name]]), Step("Narrow", [self.wide[name]], [name], attrs, step.title)]

    def _with_scalars(self, step: Step, places: list[Place]) -> list[Step]:
        runs_wide = step.op in _RUN_WIDE and not self._has_fill(step)
        normalises = step.op in _TAKE_WIDE_ATTRIBUTES or step.op.endswith("Normalization")
        new, before = replace(step, inputs=list(step.inputs), lifted=dict(step.lifted)), []
        for place, name in step.sources.items():
            source = self.wide.get(name, name) if runs_wide else name
            if place in places:
                source = self._prepared(name, *self._form(step, place))
                if not (runs_wide or (normalises and isinstance(place, str))):
                    of, narrowed = self.kind_of(step.outputs[0]), f"{step.outputs[0]}#{step.title}#{place}"
                    attrs = {"to": of if of.is_float else FLOAT64, "extra_bits": _SOME_BITS}
                    before.append(Step("Narrow", [source], [narrowed], attrs, step.title))
                    source = narrowed
            new.connect(place, source)
        if step.op == "Div" and 1 in places:
            new.op = "Mul"
        return [*before, *self._narrowed(new, self._narrowing(step))]

    def _has_fill(self, step: Step) -> bool:
        """In a wide float, the fill of a mask would be an ordinary number."""
        return step.op == "Where" and not self.masked.isdisjoint(step.inputs)

    def _without_scalars(self, step: Step) -> list[Step]:
        """Extra bits make every step dearer, so they end at the first matrix product after which they do not count."""
        name, bits = step.outputs[0], self._carried_bits(step)
        if not bits:
            return [step]
        if step.op in CONTRACTIONS and OUTPUT not in self._reached(name, MOVES) and not self._is_magnified(name):
            return self._narrowed(step, {})
        if step.op in _STAY_WIDE and bits > _SOME_BITS and not self._has_fill(step):
            inputs = [f"{name}#{place}" if self.extra_bits.get(n) else n for place, n in enumerate(step.inputs)]
            pairs = [(old, new) for old, new in zip(step.inputs, inputs, strict=True) if old != new]
            widening = [Step("Widen", [self.wide.get(old, old)], [new], name=step.title) for old, new in pairs]
            kept = {"Div": self.extra_bits.get(step.inputs[0], 0), "Log": 0, "Sqrt": bits // 2}.get(step.op, bits)
            return [*widening, *self._narrowed(replace(step, inputs=inputs), {"extra_bits": kept})]
        if step.op in _SIZE_KEEPING | CONTRACTIONS | _PRODUCTS:
            self.extra_bits.update(dict.fromkeys(step.outputs, bits))
        return [step]

    def planned(self, step: Step) -> list[Step]:
        if step.op not in _EXACT or not self.computed.isdisjoint(step.sources.values()):
            self.computed.update(step.outputs)
        if step.op in _SIZE_KEEPING | _PRODUCTS and not self.masked.isdisjoint(step.inputs):
            self.masked.update(step.outputs)
        places = [place for place, name in step.sources.items() if name in self.scalars]
        return self._with_scalars(step, places) if places else self._without_scalars(step)


def keep_digits(block: Block, constants: dict[str, Constant], kind_of: Callable[[str], Kind]) -> None:
    """Prepare each secret scalar for its uses, and narrow the results of those. `kind_of` takes a value's name."""
    for inner in block.blocks():
        for position, name in enumerate(inner.outputs):
            if name in constants and is_wide(constants[name]):
                inner.outputs[position] = f"{name}#output"
                inner.steps.append(Step("Identity", [name], [f"{name}#output"]))
    planner = _Planner(block, constants, lambda name: kind_of(name.removesuffix("#output")))
    plans = {id(step): planner.planned(step) for step in block.walk()}
    for inner in block.blocks():
        inner.steps = [new for step in inner.steps for new in plans[id(step)]]
    # Some are read only for their shape or dtype.
    for name, value in planner.scalars.items():
        constants.setdefault(name, Constant(np.zeros_like(value), "a blank"))
    prune(block, constants)
