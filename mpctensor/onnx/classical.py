"""The operators that skl2onnx writes. They keep their weights in attributes, which `lower` turns into secrets."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mpctensor.graph.kinds import BOOL, FLOAT32, FLOAT64, INT
from mpctensor.graph.special import Array
from mpctensor.onnx.rewrites import Rewriter
from mpctensor.onnx.steps import Step, operator
from mpctensor.ops import indexed, networks, statistics
from mpctensor.ops.core import cast, constant, undefined_where
from mpctensor.ops.elementwise import isnan, where
from mpctensor.ops.shapes import at_least, concatenate
from mpctensor.ops.transcendental import curve
from mpctensor.tensor import RttTensor

Tensor = RttTensor
_TRANSFORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "NONE": lambda x: x,
    "LOGISTIC": lambda x: curve("sigmoid", x),
    "SOFTMAX": networks.softmax,
}
# Each branch mode as a test of `x <= threshold` or `x < threshold`, and whether its branches swap.
_BRANCHES = {
    "BRANCH_LEQ": (False, False),
    "BRANCH_LT": (True, False),
    "BRANCH_GT": (False, True),
    "BRANCH_GTE": (True, True),
}
Lowered = tuple[str, dict[str, Array], dict[str, Any]]
"""The operator, its constants by name in the order of its inputs, and its public attributes."""


def _floats(attrs: dict[str, Any], name: str, default: Any = ()) -> Array:
    return np.array(attrs.get(f"{name}_as_tensor", attrs.get(name, default)), np.float64)


def _labels(attrs: dict[str, Any]) -> dict[str, Array]:
    labels = attrs.get("classlabels_ints", attrs.get("classlabels_int64s"))
    return {} if labels is None else {"labels": np.array(labels, np.int64)}


def _lower_scaler(attrs: dict[str, Any]) -> Lowered:
    # A tiny scale would lose its digits as a fixed-point number, so it is split into a factor and a divisor.
    scale = _floats(attrs, "scale", 1)
    small = (scale != 0) & (np.abs(scale) < 1)
    parts = {"factor": np.where(small, 1, scale), "divisor": 1 / np.where(small, scale, 1)}
    return "Rescale", {"offset": _floats(attrs, "offset", 0), **parts}, {}


def _lower_linear(attrs: dict[str, Any]) -> Lowered:
    outputs = attrs.get("targets", len(_labels(attrs).get("labels", ())) or 1)
    intercepts = _floats(attrs, "intercepts", np.zeros(outputs))
    weights = _floats(attrs, "coefficients").reshape(len(intercepts), -1).T
    return (
        "LinearModel",
        {"coefficients": weights, "intercepts": intercepts, **_labels(attrs)},
        {"post_transform": attrs.get("post_transform", "NONE")},
    )


def _lower_trees(attrs: dict[str, Any]) -> Lowered:
    """Number the nodes level by level. The trees' shapes are public, and all that they hold is secret."""
    prefix, modes = "class" if "class_ids" in attrs else "target", attrs["nodes_modes"]
    keys = list(zip(attrs["nodes_treeids"], attrs["nodes_nodeids"], strict=True))
    place = {key: i for i, key in enumerate(keys)}
    children = {
        i: [place[keys[i][0], attrs[f"nodes_{side}nodeids"][i]] for side in ("true", "false")]
        for i, mode in enumerate(modes)
        if mode != "LEAF"
    }
    inner = [child for pair in children.values() for child in pair]
    if len(set(inner)) < len(inner):
        raise ValueError("a tree reaches one of its nodes twice")
    level, levels = sorted(set(range(len(keys))) - set(inner)), []
    while level:
        levels.append(level)
        sides = [children[i][:: -1 if _BRANCHES[modes[i]][1] else 1] for i in level if i in children]
        level = [pair[side] for side in (0, 1) for pair in sides]
    branches, leaves = ([i for level in levels for i in level if (i in children) == kind] for kind in (True, False))
    row = {keys[i]: position for position, i in enumerate(leaves)}
    values = np.zeros((len(leaves), max(attrs[f"{prefix}_ids"]) + 1 if prefix == "class" else attrs["n_targets"]))
    rows = [row[key] for key in zip(attrs[f"{prefix}_treeids"], attrs[f"{prefix}_nodeids"], strict=True)]
    np.add.at(values, (rows, attrs[f"{prefix}_ids"]), _floats(attrs, f"{prefix}_weights"))
    values /= len(levels[0]) if attrs.get("aggregate_function") == "AVERAGE" else 1
    base, features = _floats(attrs, "base_values"), np.array(attrs["nodes_featureids"], np.int64)[branches]
    shape = {
        "levels": [np.array([i in children for i in level]) for level in levels],
        "strict": np.array([_BRANCHES[modes[i]][0] for i in branches], bool),
        "post_transform": attrs.get("post_transform", "NONE"),
    }
    weights = {
        "features": features,
        "thresholds": _floats(attrs, "nodes_values")[branches],
        "leaves": values,
        "base_values": base if base.size else np.zeros(1),
        **_labels(attrs),
    }
    if "labels" in weights:
        # Leaves that are never negative hold probabilities, and the two of a binary model add up to one.
        weights["total"] = np.array(float(values.min() >= 0 and shape["post_transform"] == "NONE"))
    return "Trees", weights, shape


def _lower_imputer(attrs: dict[str, Any]) -> Lowered:
    if "imputed_value_int64s" in attrs:
        fills, missing = np.array(attrs["imputed_value_int64s"]), np.array(attrs.get("replaced_value_int64", 0))
    else:
        fills, missing = _floats(attrs, "imputed_value_floats"), _floats(attrs, "replaced_value_float", 0)
    return "Impute", {"fills": fills} | ({} if np.isnan(missing) else {"missing": missing}), {}


def _lower_categories(attrs: dict[str, Any]) -> Lowered:
    return "Categories", {"categories": np.array(attrs["cats_int64s"], np.int64)}, {"zeros": attrs.get("zeros", 1)}


LOWERINGS: dict[str, Callable[[dict[str, Any]], Lowered]] = {
    "Scaler": _lower_scaler,
    "Imputer": _lower_imputer,
    "OneHotEncoder": _lower_categories,
    "LinearClassifier": _lower_linear,
    "LinearRegressor": _lower_linear,
    "TreeEnsembleClassifier": _lower_trees,
    "TreeEnsembleRegressor": _lower_trees,
}


def objections(step: Step) -> Iterator[str]:
    if "cats_strings" in step.attrs:
        yield "strings (use integer categories)"
    allowed = {
        "post_transform": _TRANSFORMS,
        "nodes_modes": [*_BRANCHES, "LEAF"],
        "aggregate_function": ["SUM", "AVERAGE"],
    }
    for name, choices in allowed.items():
        yield from (
            f"{name}={v!r} of {step.op}" for v in set(np.ravel(step.attrs.get(name, [])).tolist()) - set(choices)
        )


def lower(r: Rewriter, step: Step) -> list[Step] | None:
    if step.op not in LOWERINGS:
        return None
    op, weights, attrs = LOWERINGS[step.op](step.attrs)
    names = [r.weight(f"{step.title}.{name}", value) for name, value in weights.items()]
    return [Step(op, [*step.inputs, *names], step.outputs, attrs, step.name)]


@operator("Rescale")
def rescale(x: Tensor, offset: Tensor, factor: Tensor, divisor: Tensor) -> Tensor:
    return (x - offset) * factor / divisor


@operator("Impute")
def impute(x: Tensor, fills: Tensor, missing: Any = None) -> Tensor:
    return where(isnan(x) if missing is None else x == missing, fills, x)


@operator("Categories")
def categories(x: Tensor, known: Tensor, *, zeros: int) -> Tensor:
    hot = cast(x, INT)[..., None] == known
    return cast(hot if zeros else undefined_where(~hot.any(-1, keepdims=True), hot), FLOAT32)


def _predictions(scores: Tensor, labels: Any, post_transform: str, total: Any = None) -> Any:
    if labels is None:
        return _TRANSFORMS[post_transform](scores)
    if scores.shape[1] == 1 and len(labels) == 2:
        # A binary model gives only the second class's score.
        scores = concatenate([-scores if total is None else total - scores, scores], 1)
    return indexed.take(labels, scores.argmax(1)), _TRANSFORMS[post_transform](scores)


@operator("LinearModel")
def linear_model(x: Tensor, weights: Tensor, intercepts: Tensor, labels: Any = None, *, post_transform: str) -> Any:
    return _predictions(at_least(2, x) @ weights + intercepts, labels, post_transform)


@operator("Trees")
def trees(
    x: Tensor, features: Tensor, thresholds: Tensor, values: Tensor, base: Tensor, labels: Any = None,
    total: Any = None, *, levels: list[Array], strict: Array, post_transform: str,
) -> Any:  # fmt: skip
    """Every branch is tested for every row, and the tests are then combined down the levels."""
    x = cast(at_least(2, x), FLOAT64).T
    tested = cast(indexed.one_hot(indexed.checked_index(features, len(x), negative=False), len(x)), FLOAT64) @ x
    margin = thresholds[:, None] - tested
    goes_first = (where(constant(strict[:, None], BOOL), -margin, margin) < 0) ^ constant(~strict[:, None], BOOL)
    reached, leaves, done = constant(np.ones((len(levels[0]), x.shape[1])), BOOL), [], 0
    for branching in levels:
        leaves.append(reached[~branching])
        reached = reached[branching]
        first = reached & goes_first[done : (done := done + len(reached))]
        reached = concatenate([first, reached ^ first])
    scores = cast(concatenate(leaves), FLOAT64).T @ values
    return _predictions(scores + base, labels, post_transform, total)


@operator("Normalizer", norm=("MAX", "L1", "L2"))
def normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    size = (
        x.max(-1, keepdims=True)
        if norm == "MAX"
        else statistics.vector_norm(x, axis=-1, keepdims=True, ord=int(norm[1]))
    )
    return x / where(size == 0, 1, size)


@operator("ArrayFeatureExtractor")
def extract_features(x: Tensor, indices: Tensor) -> Tensor:
    return at_least(2, indexed.take(x, indices.ravel(), -1))


@operator("Binarizer")
def binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x > threshold).astype(x.dtype)


@operator("ZipMap")
def zip_map(x: Tensor, *, classlabels_int64s: Any) -> Tensor:
    """The probabilities stay one tensor, with a column for each class."""
    return x
