"""A model as plain steps, and the table of operators that run them."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from mpctensor.graph.kinds import FLOAT32
from mpctensor.graph.special import Array

# These read only the shape or the dtype of the input at that place.
_METADATA_INPUTS = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
Place = int | str
"""The position of an input, or the name of an attribute."""


@dataclass(repr=False)
class Step:
    op: str
    inputs: list[str]
    """An empty name is an optional input that is left out."""
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    lifted: dict[str, str] = field(default_factory=dict)
    """The attributes whose values are constants, and the names of those."""

    @property
    def title(self) -> str:
        return self.name or next(filter(None, self.outputs), self.op)

    @property
    def sources(self) -> dict[Place, str]:
        """The inputs and lifted attributes whose elements count, and not only their shape or dtype."""
        places: list[tuple[Place, str]] = [*enumerate(self.inputs), *self.lifted.items()]
        return {place: name for place, name in places if name and place != _METADATA_INPUTS.get(self.op)}

    def connect(self, place: Place, name: str) -> None:
        if isinstance(place, str):
            self.lifted[place] = name
        else:
            self.inputs[place] = name

    def rename(self, old: str, new: str) -> None:
        self.inputs = [new if name == old else name for name in self.inputs]
        self.lifted = {attribute: new if name == old else name for attribute, name in self.lifted.items()}

    @property
    def reads(self) -> list[str]:
        """The inputs, and all that the step's branches refer to."""
        inner = [n for b in self.branches for n in (*b.outputs, *(name for step in b.steps for name in step.reads))]
        return [name for name in (*self.inputs, *self.lifted.values(), *inner) if name]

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

    def blocks(self) -> list["Block"]:
        return [self, *(branch for step in self.walk() for branch in step.branches)]

    def rename(self, old: str, new: str) -> None:
        """Make all that reads one value read another."""
        for block in self.blocks():
            block.outputs = [new if name == old else name for name in block.outputs]
            for step in block.steps:
                step.rename(old, new)


@dataclass(repr=False)
class Constant:
    value: Array
    reason: str = ""
    """Why the parties may see it. With none it is secret."""
    precise: bool = False
    """Whether it is a scalar of the model, or made from such, and so must keep its digits whatever its size."""

    @property
    def secret(self) -> bool:
        return not self.reason

    @property
    def is_huge_and_public(self) -> bool:
        return not self.secret and self.value.dtype.kind == "f" and bool(is_huge(self.value).any())


def is_huge(value: Array) -> Array:
    """Where floats are beyond the range of float32 shares."""
    return np.abs(value, dtype=np.float64) > 2.0**FLOAT32.limit


def added(constants: dict[str, Constant], hint: str, constant: Constant) -> str:
    """Add a constant under the name `hint`, with a number if that is taken, and return the name."""
    name = next(name for n in count() if (name := f"{hint}#{n}" if n else hint) not in constants)
    constants[name] = constant
    return name


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    """Takes the inputs by position and the attributes by keyword. A secret attribute arrives as a tensor."""
    structural: Collection[Place]
    """Inputs and attributes that shape the program. They must be public, and arrive as NumPy arrays."""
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


def operator(*names: str, structural: Collection[Place] = (), **choices: Collection[Any]) -> Callable[[Any], Any]:
    """Register a function. One that has the keyword `outputs` is told how many outputs the node has."""

    def register(function: Any) -> Any:
        parameters = inspect.signature(function).parameters.values()
        attributes = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        OPERATORS.update(dict.fromkeys(names, Operator(function, structural, choices, attributes)))
        return function

    return register
