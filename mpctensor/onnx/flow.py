"""Where values come from and where they go."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from mpctensor.onnx.steps import OPERATORS, Block, Step

# These give the elements of their first input, or of their attribute, in another type or shape.
COPIES = {"Identity", "Cast", "CastLike", "Squeeze", "Unsqueeze", "Reshape", "Flatten", "Expand", "ConstantOfShape"}
MOVES = COPIES | {"Transpose", "Slice", "Split", "Concat", "Tile", "Gather", "Dropout"}
COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Binarizer"}
CONTRACTIONS = {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"}
OUTPUT = "an output"
"""The op of a made-up step that reads the outputs of the model."""


def structural_sources(step: Step) -> list[str]:
    places = OPERATORS[step.op].structural if step.op in OPERATORS else ()
    return [name for place, name in step.sources.items() if place in places]


def structural_values(block: Block) -> set[str]:
    """The names of all values from which a shape, an axis or a count is computed."""
    names: set[str] = set()
    for step in reversed(list(block.walk())):
        if names.intersection(step.outputs):
            names.update(step.sources.values(), *(branch.outputs for branch in step.branches))
        else:
            names.update(structural_sources(step))
    return names


class Flow:
    """The steps of a block and of its branches, by the values that they read and write."""

    def __init__(self, block: Block, constants: Collection[str]) -> None:
        self.producers = {name: step for step in block.walk() for name in step.outputs}
        self.readers: dict[str, list[Step]] = defaultdict(list)
        self.static = set(constants)
        """Values that depend on no input, or only on its shape."""
        self.measured: set[str] = set()
        """Those of them that do depend on a shape."""
        for step in (*block.walk(), Step(OUTPUT, block.outputs, [])):
            sources = set(step.sources.values())
            for name in sources:
                self.readers[name].append(step)
            for branch in step.branches:
                for inner, outer in zip(branch.outputs, step.outputs, strict=False):
                    self.readers[inner].append(Step("Identity", [inner], [outer]))
            if sources <= self.static and not step.branches:
                self.static.update(step.outputs)
                self.measured.update(step.outputs if not sources or sources & self.measured else ())

    def downstream(self, name: str, passes: Callable[[Step], bool]) -> Iterator[tuple[Step, str]]:
        """Each step that a value gets to by way of those that it `passes`, and the name under which it arrives."""
        waiting, seen = [name], {name}
        while waiting:
            for step in self.readers[name := waiting.pop()]:
                yield step, name
                new = [output for output in step.outputs if output not in seen] if passes(step) else []
                seen.update(new)
                waiting += new

    def uses(self, name: str, through: Collection[str] = COPIES) -> list[tuple[Step, str]]:
        """The first steps that are not among those it goes `through`."""
        return [use for use in self.downstream(name, lambda step: step.op in through) if use[0].op not in through]

    def origin(self, name: str, through: Collection[str]) -> str:
        while (step := self.producers.get(name)) is not None and step.op in through:
            name = step.inputs[0]
        return name
