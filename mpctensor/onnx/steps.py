"""A model as plain steps, and the table of operators that run them."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from mpctensor.graph.special import Array


@dataclass
class Step:
    op: str
    inputs: list[str]
    """An empty name is an optional input that is left out."""
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    @property
    def reads(self) -> list[str]:
        """The inputs, and all that the step's branches refer to."""
        inner = [n for b in self.branches for n in (*b.outputs, *(name for step in b.steps for name in step.reads))]
        return [name for name in (*self.inputs, *inner) if name]

    @property
    def branches(self) -> list["Block"]:
        return [value for value in self.attrs.values() if isinstance(value, Block)]


@dataclass
class Block:
    steps: list[Step]
    outputs: list[str]

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            for branch in step.branches:
                yield from branch.walk()
            yield step


@dataclass(repr=False)
class Constant:
    value: Array
    secret: bool = True


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    """Takes the inputs by position and the attributes by keyword."""
    structural: Collection[int]
    """Inputs that shape the program. They must be public, and arrive as NumPy arrays."""
    choices: dict[str, Collection[Any]]
    attributes: Collection[str]

    def objections(self, step: Step) -> Iterator[str]:
        for name, value in step.attrs.items():
            if name not in self.attributes:
                yield f"attribute {name} of {step.op}"
            elif name in self.choices:
                given = value if isinstance(value, list) else [value]
                yield from (f"{name}={item!r} of {step.op}" for item in given if item not in self.choices[name])


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, structural: Collection[int] = (), **choices: Collection[Any]) -> Callable[[Any], Any]:
    """Register a function. One that has the keyword `outputs` is told how many outputs the node has."""

    def register(function: Any) -> Any:
        parameters = inspect.signature(function).parameters.values()
        attributes = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        OPERATORS.update(dict.fromkeys(names, Operator(function, structural, choices, attributes)))
        return function

    return register
