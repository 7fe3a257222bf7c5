"""Models that an owner publishes, and named clients run on their own secret inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import product
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from mpctensor.client.connection import Connection
from mpctensor.client.draft import Draft
from mpctensor.errors import AccessError
from mpctensor.graph.node import Node, in_order
from mpctensor.graph.primitives import Shape, Type
from mpctensor.graph.special import Array
from mpctensor.ops.conversion import checked_secret
from mpctensor.owners import catalog
from mpctensor.owners.recording import Recording, leaf, result_parts, run_recorded
from mpctensor.tensor import RttTensor
from mpctensor.transport import wire_pb2
from mpctensor.transport.copies import path_of
from mpctensor.transport.streams import load_plan

if TYPE_CHECKING:
    from mpctensor.onnx.model import Model

_DEFAULT_BATCHES = (1, 16)
_MAX_RESTARTS = 30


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
    publish = wire_pb2.Publish(name=catalog.own_name(session, name), users=catalog.user_names(session, users))
    weights = model.weights()
    secrets = {name: x.node for name, x in weights.items() if not x.is_public}
    if not secrets:
        raise ValueError("the model has no secret weights")
    for shapes in _input_shapes(model, sizes or {}):
        with Recording(session) as recording:
            leaves = {
                name: RttTensor(leaf(recording, "stored", node.type, index))
                for index, (name, node) in enumerate(secrets.items())
            }
            inputs = {s.name: RttTensor(np.zeros(shapes[s.name], model.dtype_for(s.dtype))) for s in model.inputs}
            results = {name: result_parts(x) for name, x in model.run(inputs, weights | leaves).items()}
            names: dict[Node, str] = {x.node: name for name, x in inputs.items()}
            draft = Draft(in_order([*names, *(node for parts in results.values() for node in parts)]))
        variant = publish.variants.add(
            program=draft.program, publics=draft.public_bytes(), weights=draft.values("stored")
        )
        variant.inputs.extend(names[node] for node in draft.leaves("input"))
        for output, parts in results.items():
            variant.results.add(name=output, positions=draft.places(parts))
    session.store(wire_pb2.Request(publish=publish), list(secrets.values()))


def input_types(variant: wire_pb2.Variant) -> dict[str, Type]:
    plan = load_plan(variant.program)
    return {name: plan.types[position] for name, position in zip(variant.inputs, plan.leaves("input"), strict=True)}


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
    model = catalog.name_of(name, sessions[0].name)

    def find() -> list[wire_pb2.Entry]:
        return [catalog.find(session, catalog.key_of(wire_pb2.MODELS, model)) for session in sessions]

    entries = find()
    for _ in range(_MAX_RESTARTS):
        try:
            return _run_version(sessions, entries, inputs, progress)
        except AccessError:
            # If the owner has published it again, start over, so that all rows meet the same weights.
            before, entries = entries, find()
            if [entry.version for entry in entries] == [entry.version for entry in before]:
                raise
    return _run_version(sessions, entries, inputs, progress)


def _run_version(
    sessions: Sequence[Connection],
    entries: Sequence[wire_pb2.Entry],
    inputs: Mapping[str, Any],
    progress: Callable[[Any], Iterable[Any]],
) -> dict[str, Array]:
    model = wire_pb2.Name(owner=entries[0].key.owner, name=entries[0].key.name)
    if any(entry.variants != entries[0].variants for entry in entries):
        raise ValueError(f"the lanes hold different models named {path_of(model)}; publish it again")
    free: SimpleQueue[int] = SimpleQueue()
    for lane in range(len(sessions)):
        free.put(lane)
    accepted = [input_types(variant) for variant in entries[0].variants]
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
        (index, batch), lane = request, free.get()
        try:
            run_model = wire_pb2.RunModel(model=model, version=entries[lane].version, variant=index)
            variant, given = entries[0].variants[index], [(batch[k], type.kind) for k, type in accepted[index].items()]
            plan = load_plan(variant.program)
            return run_recorded(
                sessions[lane], wire_pb2.Request(run_model=run_model), plan, variant.results, inputs=given
            )
        finally:
            free.put(lane)

    pool = ThreadPoolExecutor(len(sessions))
    try:
        futures = [pool.submit(copy_context().run, run, request) for request in _requests(accepted, arrays)]
        parts = [future.result() for future in progress(futures)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
