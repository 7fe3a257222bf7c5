"""Models that an owner publishes, and named clients run on their own secret inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from mpctensor.client.connection import Connection
from mpctensor.client.draft import Draft
from mpctensor.graph.node import Node, in_order
from mpctensor.graph.primitives import Shape, Type
from mpctensor.graph.special import Array
from mpctensor.ops.conversion import checked_secret
from mpctensor.owners import catalog
from mpctensor.owners.recording import Recording, frozen, input_types, result_parts, run_computation
from mpctensor.owners.storage import stored_leaf
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2

if TYPE_CHECKING:
    from mpctensor.onnx.model import Model

_DEFAULT_BATCHES = (1, 16)


def _input_shapes(model: "Model", sizes: Mapping[str, Sequence[int]]) -> list[dict[str, Shape]]:
    shapes = {signature.name: signature.shape for signature in model.inputs}
    if model.public_inputs or None in shapes.values():
        raise ValueError("a published model needs inputs of known rank, none of which sets a shape")
    axes = {axis: place for shape in shapes.values() for place, axis in enumerate(shape or ()) if isinstance(axis, str)}
    choices = {axis: sizes.get(axis, () if place else _DEFAULT_BATCHES) for axis, place in axes.items()}
    if unknown := sizes.keys() - axes.keys():
        raise ValueError(f"the model has no dynamic axis {min(unknown)!r}, only {list(axes)}; the first needs no size")
    if missing := [axis for axis, lengths in choices.items() if not lengths]:
        raise ValueError(f"give sizes for the model's dynamic axes {missing}")
    chosen = [dict(zip(choices, lengths, strict=True)) for lengths in product(*choices.values())]
    return [
        {
            name: tuple(c[axis] if isinstance(axis, str) else axis for axis in shape or ())
            for name, shape in shapes.items()
        }
        for c in chosen
    ]


def publish_model(
    name: str, model: "Model", users: Iterable[str], sizes: Mapping[str, Sequence[int]] | None = None
) -> None:
    """Store a model's weights, and the one program for each input shape that `users` may run on them.

    `sizes` lists the lengths allowed for each dynamic axis. The first axis defaults to 1 and 16.
    """
    session = catalog.connection()
    key = catalog.key_of(wire_pb2.MODELS, name, session.name)
    description = wire_pb2.Description(key=key, users=catalog.client_names(users))
    weights = model.weights()
    secrets = {name: x.node for name, x in weights.items() if not x.is_public}
    if not secrets:
        raise ValueError("the model has no secret weights")
    for shapes in _input_shapes(model, sizes or {}):
        with Recording(session) as recording:
            leaves = {
                name: RttTensor(stored_leaf(recording, wire_pb2.Stored(key=key, index=index), node.type))
                for index, (name, node) in enumerate(secrets.items())
            }
            inputs = {s.name: RttTensor(np.zeros(shapes[s.name], model.dtype_for(s.dtype))) for s in model.inputs}
            results = {name: result_parts(x) for name, x in model.run(inputs, weights | leaves).items()}
            names: dict[Node, str] = {x.node: name for name, x in inputs.items()}
            draft = Draft(in_order([*names, *(node for parts in results.values() for node in parts)]))
        for output, parts in results.items():
            draft.job.results.add(name=output, positions=[draft.positions[node] for node in parts])
        description.variants.append(frozen(draft, [names[node] for node in draft.leaves("input")]))
    catalog.write(session, description, list(secrets.values()))


def _requests(accepted: list[dict[str, Type]], inputs: Mapping[str, Array]) -> list[tuple[int, dict[str, Array]]]:
    """The inputs cut along their first axis into shapes that the model was published for, largest first."""
    given, requests, start = {name: value.shape for name, value in inputs.items()}, [], 0
    shapes = [{name: type.shape for name, type in types.items()} for types in accepted]
    if given in shapes:
        return [(shapes.index(given), dict(inputs))]
    rows = {shape[:1] for shape in given.values()}
    total = sum(rows.pop()) if len(rows) == 1 else 0
    batches = {
        size: variant
        for variant, own in enumerate(shapes)
        if (size := sum(next(iter(own.values()))[:1])) and own == {k: (size, *shape[1:]) for k, shape in given.items()}
    }
    while size := max((size for size in batches if size <= total - start), default=0):
        requests.append((batches[size], {name: value[start : start + size] for name, value in inputs.items()}))
        start += size
    if not requests or start < total:
        raise ValueError(
            f"the model takes {' or '.join(map(str, shapes))}, or several such batches, but got {given}; "
            "it takes any number of rows only if it was published with the size 1 too"
        )
    return requests


def run_model(
    name: str,
    inputs: Mapping[str, Any],
    lanes: Sequence[Connection] = (),
    progress: Callable[[Any], Iterable[Any]] = iter,
) -> dict[str, Array]:
    """Run the model `"owner/name"` on secret inputs. Large inputs go in batches, spread over the `lanes`."""
    sessions = list(lanes) or [catalog.connection()]
    entries = [catalog.find(session, catalog.key_of(wire_pb2.MODELS, name, session.name)) for session in sessions]
    if any(entry.description != entries[0].description for entry in entries):
        raise ValueError(f"the lanes hold different models named {name}; publish it again")
    free: SimpleQueue[int] = SimpleQueue()
    for lane, entry in enumerate(entries):
        free.put(lane)
        for source in (source for variant in entry.description.variants for source in variant.job.stored):
            source.version = entry.version
    accepted = [input_types(variant) for variant in entries[0].description.variants]
    if not accepted or inputs.keys() != accepted[0].keys():
        raise ValueError(
            f"the model takes the inputs {[name for types in accepted[:1] for name in types]}, not {list(inputs)}"
        )
    if wrong := [
        k for k, type in accepted[0].items() if np.asarray(inputs[k]).dtype.kind == "f" and not type.kind.is_float
    ]:
        raise TypeError(f"input {wrong[0]!r} must be {accepted[0][wrong[0]].kind}, not floats")
    arrays = {name: checked_secret(inputs[name], type.kind, True)[0] for name, type in accepted[0].items()}

    def run(request: tuple[int, dict[str, Array]]) -> dict[str, Array]:
        lane = free.get()
        try:
            variant = entries[lane].description.variants[request[0]]
            return run_computation(sessions[lane], variant, variant.job.results, request[1])
        finally:
            free.put(lane)

    pool = ThreadPoolExecutor(len(sessions))
    try:
        parts = [future.result() for future in progress([pool.submit(run, r) for r in _requests(accepted, arrays)])]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
