"""Optimisers and mini-batches. Parameters are tensors, or lists and dicts of them."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from mpctensor.autodiff import map_tree
from mpctensor.graph.kinds import WIDE
from mpctensor.ops.core import cast, kind, lift
from mpctensor.ops.elementwise import quotient
from mpctensor.ops.running import evaluate, tensors_in
from mpctensor.ops.sorting import shuffle_together
from mpctensor.ops.tracing import run_op
from mpctensor.ops.transcendental import root_of_nonnegative
from mpctensor.owners.storage import load, store
from mpctensor.tensor import RttTensor


def _check_rate(value: float, name: str, below: float = float("inf")) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be in [0, {below}), not {value}")
    return float(value)


class Optimizer:
    def __init__(self, learning_rate: float) -> None:
        self.learning_rate = _check_rate(learning_rate, "learning_rate")
        self.state: dict[str, RttTensor] = {}
        self.steps = 0

    def step(self, parameters: Any, gradients: Any) -> Any:
        """The updated parameters. They are computed now, so each step is the same small program."""
        state: dict[str, RttTensor] = {}
        positions = count()

        def update(parameter: Any, gradient: RttTensor) -> RttTensor:
            parameter = lift(parameter)
            if gradient.shape != parameter.shape:
                raise ValueError(f"a gradient of shape {gradient.shape} does not fit a parameter of {parameter.shape}")
            return parameter - self._change(next(positions), cast(gradient, kind(parameter)), state)

        updated = run_op(type(self).__name__, map_tree, update, parameters, gradients)
        evaluate(list(tensors_in(updated)), state)
        self.state, self.steps = state, self.steps + 1
        return updated

    def save(self, name: str, parameters: Any) -> None:
        """Store a checkpoint at the parties, as one write."""
        saved = {f"parameter{i}": x for i, x in enumerate(tensors_in(map_tree(lift, parameters)))}
        store(name, {**saved, **self.state, "steps": RttTensor(self.steps)})

    def restore(self, name: str, like: Any) -> Any:
        """Resume from a checkpoint. Returns its parameters, in the structure of `like`."""
        state = load(name)
        if not isinstance(state, dict) or "steps" not in state:
            raise ValueError(f"{name} is not a checkpoint")
        saved = [state.pop(key) for key in list(state) if key.startswith("parameter")]
        shapes: list[tuple[int, ...]] = []
        map_tree(lambda x: shapes.append(np.shape(x)), like)
        if shapes != [x.shape for x in saved]:
            raise ValueError(f"{name} holds parameters of shapes {[x.shape for x in saved]}, not {shapes}")
        self.steps, self.state = int(state.pop("steps").reveal()), state
        return map_tree(lambda _: saved.pop(0), like)

    def _change(self, position: int, gradient: RttTensor, state: dict[str, RttTensor]) -> RttTensor:
        raise NotImplementedError

    def _decayed(self, name: str, decay: float, term: RttTensor, state: dict[str, RttTensor]) -> RttTensor:
        state[name] = decay * self.state[name] + term if name in self.state else term
        return state[name]


class SGD(Optimizer):
    """`v = momentum * v + g`, and then `w -= learning_rate * v`."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.0) -> None:
        super().__init__(learning_rate)
        self.momentum = _check_rate(momentum, "momentum", 1)

    def _change(self, position: int, gradient: RttTensor, state: dict[str, RttTensor]) -> RttTensor:
        velocity = self._decayed(f"v{position}", self.momentum, gradient, state) if self.momentum else gradient
        return self.learning_rate * velocity


class Adam(Optimizer):
    """Kingma and Ba's method. The moments are kept to 2**-56, so the squares of small gradients do not vanish."""

    def __init__(self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8):
        super().__init__(learning_rate)
        self.beta1, self.beta2 = _check_rate(beta1, "beta1", 1), _check_rate(beta2, "beta2", 1)
        if not epsilon > 0:
            raise ValueError("epsilon must be positive")
        self.epsilon = float(epsilon)

    def _change(self, position: int, gradient: RttTensor, state: dict[str, RttTensor]) -> RttTensor:
        of, g, t = kind(gradient), cast(gradient, WIDE), self.steps + 1
        # The sums are stored without their factors (1 - beta), which would cost them digits.
        first = self._decayed(f"m{position}", self.beta1, g, state)
        second = self._decayed(f"v{position}", self.beta2, g * g, state)
        first_factor = (1 - self.beta1) / (1 - self.beta1**t)
        root_factor = ((1 - self.beta2) / (1 - self.beta2**t)) ** 0.5
        scale = root_of_nonnegative(second, of) + self.epsilon / root_factor
        return quotient(first, scale, of, positive=True) * (self.learning_rate * first_factor / root_factor)


def batches(*tables: Any, size: int, shuffle: bool = True) -> Iterator[tuple[RttTensor, ...]]:
    """One epoch of mini-batches, in a fresh order that no party knows. The last batch may be smaller."""
    if size < 1:
        raise ValueError("size must be at least 1")
    tensors = run_op("batches", shuffle_together, *tables) if shuffle else tuple(map(lift, tables))
    if len({len(x) for x in tensors}) != 1:
        raise ValueError(f"the tables must have the same number of rows; got {[x.shape for x in tensors]}")
    evaluate(tensors)
    for start in range(0, len(tensors[0]), size):
        batch = tuple(x[start : start + size].copy() for x in tensors)
        # Cut in a job of its own, so that the step's program does not depend on the position.
        evaluate(batch)
        yield batch
