"""`mpctensor infer`."""

from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

import mpctensor as mt
from mpctensor.cli.arrays import check_output, read_inputs, write_outputs
from mpctensor.cli.common import Inputs, OptionalConfig, Output, PublicNames, SecretNames, progress, say, session
from mpctensor.graph.node import in_order
from mpctensor.graph.special import Array
from mpctensor.ops.shapes import concatenate

if TYPE_CHECKING:
    from mpctensor.onnx.model import Model

# A batch is sized so that its largest inner tensor has about this many elements.
_BATCH_ELEMENTS = 1 << 22
Arrays = dict[str, Array]


def _record(model: "Model", inputs: Arrays) -> dict[str, mt.RttTensor]:
    return model.run({name: mt.public(x) if name in model.public_inputs else x for name, x in inputs.items()})


def _rows(inputs: Arrays, start: int, count: int) -> Arrays:
    return {name: value[start : start + count] for name, value in inputs.items()}


def _default_batch(model: "Model", inputs: Arrays) -> int | None:
    """A batch size, or None if the rows may not be independent, so that splitting them could change the result."""
    first_axes = {signature.shape[0] if signature.shape else None for signature in (*model.inputs, *model.outputs)}
    if model.public_inputs or None in first_axes or any(isinstance(axis, int) for axis in first_axes):
        return None
    sample = {name: value[[0, len(value) // 2, -1]] for name, value in inputs.items()}
    with mt.plaintext():
        try:
            together, *alone = [_record(model, part) for part in (sample, *(_rows(sample, i, 1) for i in range(3)))]
            joined = [concatenate([outputs[name] for outputs in alone]) for name in together]
        except ValueError:
            return None
        nodes = in_order(x.node for x in alone[0].values())
        sizes = [prod(node.shape) for node in nodes if node.op in ("contract", "less")]
        pairs = zip(mt.reveal(*together.values()), mt.reveal(*joined), strict=True)
        if not all(a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-9, True) for a, b in pairs):
            return None
    return max(1, _BATCH_ELEMENTS // int(max([1, *sizes, *(x[:1].size for x in inputs.values())])))


def _batches(model: "Model", inputs: Arrays, size: int | None) -> list[Arrays]:
    lengths = {value.shape[:1] for value in inputs.values()}
    if len(lengths) != 1 or not (rows := sum(lengths.pop())) > 1:
        return [inputs]
    declared = {signature.shape[0] for signature in model.inputs if signature.shape}
    if size is None and declared == {1}:
        size = 1
    if size is None and inputs.keys() == {signature.name for signature in model.inputs}:
        size = _default_batch(model, inputs)
    return [_rows(inputs, start, size) for start in range(0, rows, size)] if size else [inputs]


def _run(model: "Model", batches: list[Arrays], description: str) -> Arrays:
    parts = [mt.reveal(*_record(model, batch).values()) for batch in progress(batches, description)]
    columns = zip(model.outputs, zip(*parts, strict=True), strict=True)
    return {signature.name: np.concatenate(values) if len(values) > 1 else values[0] for signature, values in columns}


def infer(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL.onnx")],
    input_files: Inputs,
    output: Output = Path("outputs.npz"),
    overwrite: bool = False,
    config: OptionalConfig = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Rows for each request.")] = None,
    float64: Annotated[bool, typer.Option("--float64", help="Run all floats in float64.")] = False,
    public: PublicNames = None,
    secret: SecretNames = None,
    compare: Annotated[bool, typer.Option("--compare", help="Print the error against plaintext.")] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Print the cost of each layer.")] = False,
    round_trip_ms: Annotated[float, typer.Option(min=0, help="The link for the profile's estimate.")] = 40,
    megabits: Annotated[float, typer.Option(min=0.001, help="That link's speed, per second.")] = 1000,
) -> None:
    """Run an ONNX model on secret inputs, with secret weights."""
    from mpctensor.onnx.model import check_inputs

    check_output(output, overwrite)
    model = mt.load_onnx(model_file, np.float64 if float64 else None, public or (), secret or ())
    batches = _batches(model, read_inputs(input_files, [signature.name for signature in model.inputs]), batch_size)
    for batch in (batches[0], batches[-1]):
        check_inputs(model.inputs, batch)
    with session(config), mt.profile() as costs:
        outputs = _run(model, batches, "Running on shares")
    write_outputs(output, outputs)
    shapes = ", ".join(f"{name} {value.shape}" for name, value in outputs.items())
    say(f"Wrote {shapes} to {output} in {costs.seconds:.1f} s")
    if profile:
        estimate = costs.on_link(round_trip_ms / 1e3, megabits * 1e6 / 8)
        say(f"{costs}\nEstimate for a {round_trip_ms:g} ms round trip at {megabits:g} Mbit/s: {estimate:.1f} s")
    if compare:
        with mt.plaintext():
            expected = _run(model, batches, "Running in plaintext")
        for name, value in outputs.items():
            error = np.abs(value.astype(float) - expected[name]).max(initial=0)
            say(f"{name}: largest error against plaintext {error:.1e}")
