"""From an ONNX file to steps and constants. Operators that ONNX defines as functions are expanded."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, inliner, numpy_helper, shape_inference

from mpctensor.graph.special import Array
from mpctensor.onnx.attributes import as_constant
from mpctensor.onnx.steps import OPERATORS, Block, Constant, Step, added

_MAX_EXPANSIONS = 8
# Markers count up from here. float32 holds them exactly, and no formula of the standard has one.
_FIRST_MARKER = 1_234_567
ELEMENT_TYPES = {
    getattr(TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32".split()
}


@dataclass(frozen=True)
class Signature:
    """What a model takes or gives. An axis is a length, or the name of a dynamic one."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        return f"{self.dtype}[{'...' if self.shape is None else ', '.join(map(str, self.shape))}]"


@dataclass(repr=False)
class Reading:
    block: Block
    constants: dict[str, Constant]
    inputs: list[Signature]
    outputs: list[Signature]
    dtypes: dict[str, np.dtype[Any]]
    problems: list[str]
    producer: str
    widths: dict[str, int] = field(default_factory=dict)
    """The lengths of last axes, where ONNX's inference finds them."""


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _array(tensor: TensorProto, folder: Path | None) -> Array:
    if external_data_helper.uses_external_data(tensor):
        location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
        if folder is None:
            raise ValueError(f"the weights are in the file {location!r}, so load the model by its path")
        if not (folder / location).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"the external data path {location!r} is outside the model's folder")
    return numpy_helper.to_array(tensor, str(folder or ""))


def _constant_value(node: onnx.NodeProto, folder: Path | None) -> Array:
    (attribute,) = node.attribute
    if attribute.name == "value":
        return _array(attribute.t, folder)
    if attribute.name == "sparse_value":
        return _dense(attribute.sparse_tensor, folder)
    return np.array(helper.get_attribute_value(attribute), np.float32 if "float" in attribute.name else None)


def _dense(sparse: onnx.SparseTensorProto, folder: Path | None) -> Array:
    values, places = _array(sparse.values, folder), _array(sparse.indices, folder)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense[np.unravel_index(places, dense.shape) if places.ndim == 1 else tuple(places.T)] = values
    return dense


def _take_constants(model: onnx.ModelProto, folder: Path | None) -> dict[str, Array]:
    """Move all constants out of the model. Large ones leave a typed input, so that what remains is small."""
    found: dict[str, Array] = {}
    for graph in _graphs(model.graph):
        own = {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
        own |= {sparse.values.name: _dense(sparse, folder) for sparse in graph.sparse_initializer}
        own |= {node.output[0]: _constant_value(node, folder) for node in graph.node if node.op_type == "Constant"}
        if clash := [name for name in own if name in found and not np.array_equal(own[name], found[name])]:
            raise ValueError(f"two branches hold different constants named {clash[0]!r}")
        found |= own
        graph.ClearField("initializer")
        graph.ClearField("sparse_initializer")
        for index in reversed(range(len(graph.node))):
            if graph.node[index].op_type == "Constant":
                del graph.node[index]
    declared = {value.name for value in model.graph.input}
    for name, value in found.items():
        if value.size <= 64 and value.dtype.kind != "S":
            model.graph.initializer.append(numpy_helper.from_array(value, name))
        if name not in declared and value.dtype.kind != "S":
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, element, value.shape))
    return found


def _expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With types inferred, and with each operator that we lack replaced by its ONNX function, if it has one."""
    stuck: set[tuple[str, str]] = set()
    for _ in range(_MAX_EXPANSIONS):
        model = shape_inference.infer_shapes(model)
        nodes = [node for graph in _graphs(model.graph) for node in graph.node]
        missing = {(n.domain, n.op_type) for n in nodes if n.op_type not in (*OPERATORS, "Constant")} - stuck
        if not missing:
            break
        before = model
        model = inliner.inline_selected_functions(model, sorted(missing), inline_schema_functions=True)
        if model.graph == before.graph:
            stuck |= missing
    return model


def _marked(model: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[float, tuple[str, Constant]]]:
    """A copy with markers in the float attributes of what will be expanded, and what each marker stands for."""
    copy, meanings = onnx.ModelProto(), dict[float, tuple[str, Constant]]()
    copy.CopyFrom(model)
    for node in (node for graph in _graphs(copy.graph) for node in graph.node):
        if node.op_type in OPERATORS or not onnx.defs.has(node.op_type, node.domain):
            continue
        schema = onnx.defs.get_schema(node.op_type, domain=node.domain)
        varies = schema.has_context_dependent_function  # type: ignore[attr-defined]
        for attribute in node.attribute if varies or schema.has_function else ():  # type: ignore[attr-defined]
            # A zero, as for `softcap`, switches a part of such a function off.
            if attribute.type == attribute.FLOAT and (attribute.f or not varies):
                name = f"{node.name or next(filter(None, node.output), node.op_type)}.{attribute.name}"
                marker = _FIRST_MARKER + len(meanings)
                meanings[marker] = name, as_constant(node.op_type, attribute.name, attribute.f)
                attribute.f = marker
            attribute.floats[:] = [value + _FIRST_MARKER for value in attribute.floats]
    return copy, meanings


def _constant_nodes(model: onnx.ModelProto) -> dict[str, Array]:
    nodes = [node for graph in _graphs(model.graph) for node in graph.node if node.op_type == "Constant"]
    return {node.output[0]: _constant_value(node, None) for node in nodes}


def _trace_attributes(reading: Reading, original: onnx.ModelProto, expanded: onnx.ModelProto) -> None:
    """Tell the constants of an expansion apart. Those that do not change with the attributes are the standard's."""
    if not (actual := _constant_nodes(expanded)):
        return
    marked, meanings = _marked(original)
    traced = _constant_nodes(_expanded(marked))
    names = {marker: added(reading.constants, *meaning) for marker, meaning in meanings.items()}
    for name, value in actual.items():
        twin = traced.get(name)
        if twin is not None and twin.tobytes() == value.tobytes():
            reading.constants[name].reason = "in the standard's formula"
        elif twin is not None and twin.size == 1 and twin.item() in names:
            del reading.constants[name]
            axes = {"axes": list(range(value.ndim))}
            reading.block.steps.insert(0, Step("Unsqueeze", [names[twin.item()]], [name], axes))


def _attribute(attribute: onnx.AttributeProto, reading: Reading, opset: int) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        return _block(value, reading, opset)
    if isinstance(value, TensorProto):
        return _array(value, None)
    if attribute.type == attribute.STRINGS:
        return [item.decode() for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _block(graph: onnx.GraphProto, reading: Reading, opset: int) -> Block:
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type:
            reading.dtypes[value.name] = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if (axes := value.type.tensor_type.shape.dim) and axes[-1].dim_value > 0:
            reading.widths[value.name] = axes[-1].dim_value
    steps = []
    for node in graph.node:
        if node.op_type == "Constant":
            # The model's own are gone, so this one comes from an expansion.
            reading.constants[node.output[0]] = Constant(_constant_value(node, None))
            continue
        attrs = {attribute.name: _attribute(attribute, reading, opset) for attribute in node.attribute}
        if node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
            attrs = {"axis": 1, **attrs, "flattened": True}
        op = node.op_type if node.domain in ("", "ai.onnx", "ai.onnx.ml") else f"{node.domain}.{node.op_type}"
        steps.append(Step(op, list(node.input), list(node.output), attrs, node.name))
    return Block(steps, [value.name for value in graph.output])


def _signature(value: onnx.ValueInfoProto) -> Signature:
    tensor = value.type.tensor_type
    axes = tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param or "?"
        for axis in tensor.shape.dim
    )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type or TensorProto.FLOAT)
    return Signature(value.name, dtype, axes if tensor.HasField("shape") else None)


def _read(source: Any) -> Reading:
    if isinstance(source, onnx.ModelProto):
        model, folder = onnx.ModelProto(), None
        model.CopyFrom(source)
    else:
        model, folder = onnx.load_model(os.fspath(source), "protobuf", load_external_data=False), Path(source).parent
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None)
    if not model.graph.output or not model.opset_import:
        raise onnx.checker.ValidationError("it has no graph")
    if model.functions:
        model = inliner.inline_local_functions(model)
    values = _take_constants(model, folder)
    original, model = model, _expanded(model)
    inputs = [value for value in model.graph.input if value.name not in values]
    constants = {name: Constant(value) for name, value in values.items()}
    reading = Reading(
        Block([], []),
        constants,
        [*map(_signature, inputs)],
        [*map(_signature, model.graph.output)],
        {},
        [],
        model.producer_name,
    )
    reading.block = _block(model.graph, reading, opset or onnx.defs.onnx_opset_version())
    _trace_attributes(reading, original, model)
    # Many operators have not changed since an early opset, which is then that of a model that has only them.
    outdated = any(step.attrs.keys() & {"broadcast", "is_test"} for step in reading.block.walk())
    if opset is not None and (opset > onnx.defs.onnx_opset_version() or outdated):
        reading.problems.append(f"opset {opset}")
    reading.problems += [
        f"input {v.name!r}, which is not a tensor" for v in inputs if not v.type.HasField("tensor_type")
    ]
    reading.dtypes |= {name: constant.value.dtype for name, constant in constants.items()}
    supported = {helper.tensor_dtype_to_np_dtype(element) for element in ELEMENT_TYPES}
    reading.problems += [
        "strings (use integer class labels)" if dtype.kind in "OSU" else f"dtype {dtype}"
        for dtype in set(reading.dtypes.values()) - supported
    ]
    return reading


def read(source: Any) -> Reading:
    try:
        return _read(source)
    except (
        DecodeError,
        UnicodeDecodeError,
        KeyError,
        onnx.checker.ValidationError,
        shape_inference.InferenceError,
    ) as e:
        name = "the model" if isinstance(source, onnx.ModelProto) else os.fspath(source)
        raise ValueError(f"{name} is damaged, or is not an ONNX model: {e}") from None
