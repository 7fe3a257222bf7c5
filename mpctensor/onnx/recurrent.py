"""RNN, GRU and LSTM, unrolled over the sequence."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mpctensor.onnx.maths import hard_sigmoid, softsign
from mpctensor.onnx.steps import operator
from mpctensor.ops.elementwise import relu, where
from mpctensor.ops.shapes import full_like, split, stack
from mpctensor.ops.transcendental import curve
from mpctensor.tensor import RttTensor

Tensor = RttTensor
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Sigmoid": partial(curve, "sigmoid"),
    "Tanh": partial(curve, "tanh"),
    "Relu": relu,
    "HardSigmoid": hard_sigmoid,
    "Softsign": softsign,
}
_CHOICES: dict[str, Any] = {"activations": _ACTIVATIONS, "direction": ("forward", "reverse", "bidirectional")}


def _unroll(cell: Callable[..., list[Tensor]], defaults: list[str], inputs: list[Any], options: dict[str, Any]) -> Any:
    """`cell(way, activations, input term, recurrent bias, *state)` gives the next state, the hidden one first."""
    x, w, r, bias, lengths, *initial = inputs
    if options["layout"]:
        x, *initial = (z if z is None else z.swapaxes(0, 1) for z in (x, *initial))
    names, limit = options["activations"] or defaults * len(w), options["clip"]
    functions = [lambda z, f=_ACTIVATIONS[name]: f(z if limit is None else z.clip(-limit, limit)) for name in names]
    sequences, finals = [], []
    for way in range(len(w)):
        input_bias, own_bias = split(full_like(x, 0, shape=2 * w.shape[1]) if bias is None else bias[way], 2)
        terms, zeros = x @ w[way].T + input_bias, full_like(x, 0, shape=(x.shape[1], r.shape[2]))
        state, outputs = [zeros if z is None else z[way] for z in initial], {}
        for t in range(len(x))[:: -1 if way or options["direction"] == "reverse" else 1]:
            new = cell(way, functions[way * len(defaults) :], terms[t], own_bias, *state)
            if lengths is not None:
                running = (lengths > t)[:, None]
                new = [where(running, a, b) for a, b in zip(new, state, strict=True)]
            state, outputs[t] = new, new[0] if lengths is None else where(running, new[0], 0)
        sequences.append(stack([outputs[t] for t in range(len(x))]))
        finals.append(state)
    y, last = stack(sequences, 1), [stack(parts, options["layout"]) for parts in zip(*finals, strict=True)]
    return y.transpose(2, 0, 1, 3) if options["layout"] else y, *last


def _options(activations: Any, clip: Any, direction: str, layout: int) -> dict[str, Any]:
    return {"activations": activations, "clip": clip, "direction": direction, "layout": layout}


@operator("RNN", **_CHOICES)
def rnn(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h0: Any = None, *,
    activations: Any = None, clip: Any = None, direction: str = "forward", layout: int = 0, hidden_size: int = 0,
) -> Any:  # fmt: skip
    def cell(way: int, f: Any, term: Tensor, own_bias: Tensor, h: Tensor) -> list[Tensor]:
        return [f[0](term + h @ r[way].T + own_bias)]

    return _unroll(cell, ["Tanh"], [x, w, r, bias, lengths, h0], _options(activations, clip, direction, layout))


@operator("GRU", **_CHOICES)
def gru(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h0: Any = None, *,
    activations: Any = None, clip: Any = None, direction: str = "forward", layout: int = 0, hidden_size: int = 0,
    linear_before_reset: int = 0,
) -> Any:  # fmt: skip
    n = 2 * r.shape[2]

    def cell(way: int, f: Any, term: Tensor, own_bias: Tensor, h: Tensor) -> list[Tensor]:
        update, reset = split(f[0](term[:, :n] + h @ r[way, :n].T + own_bias[:n]), 2, 1)
        carried = (h if linear_before_reset else reset * h) @ r[way, n:].T + own_bias[n:]
        candidate = f[1](term[:, n:] + (reset * carried if linear_before_reset else carried))
        return [candidate + update * (h - candidate)]

    options = _options(activations, clip, direction, layout)
    return _unroll(cell, ["Sigmoid", "Tanh"], [x, w, r, bias, lengths, h0], options)


@operator("LSTM", input_forget=[0], **_CHOICES)
def lstm(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h0: Any = None, c0: Any = None,
    peepholes: Any = None, *, activations: Any = None, clip: Any = None, direction: str = "forward", layout: int = 0,
    hidden_size: int = 0, input_forget: int = 0,
) -> Any:  # fmt: skip
    def cell(way: int, f: Any, term: Tensor, own_bias: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        gates = split(term + h @ r[way].T + own_bias, 4, 1)

        def gate(index: int, memory: Tensor) -> Tensor:
            return f[0](gates[index] if peepholes is None else gates[index] + split(peepholes[way], 3)[index] * memory)

        c = gate(2, c) * c + gate(0, c) * f[1](gates[3])
        return [gate(1, c) * f[2](c), c]

    options = _options(activations, clip, direction, layout)
    return _unroll(cell, ["Sigmoid", "Tanh", "Tanh"], [x, w, r, bias, lengths, h0, c0], options)
