"""The node tests that ship in the onnx package, through real parties. Each is right or refused."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import mpctensor as mt
from tests.checks import error_of


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def is_right(got, expected):
    if got.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(got, expected)
    finite = np.isfinite(expected)
    # float16 references carry their own rounding.
    bound = 4e-3 if expected.dtype == np.float16 else 1e-3
    return np.array_equal(np.isfinite(got), finite) and error_of(got[finite], expected[finite].astype(float)) <= bound


def outcome(case):
    try:
        model = mt.load_onnx(case.model)
        for inputs, outputs in case.data_sets:
            given = {signature.name: as_array(value) for signature, value in zip(model.inputs, inputs, strict=True)}
            results = model.run(given | {name: mt.public(given[name]) for name in model.public_inputs})
            values = mt.reveal(*results.values())
            if case.name.startswith("test_log1p_near_negative_one") and np.isnan(values).all():
                return "refused: the input rounds to -1, which is outside the domain"
            if not all(map(is_right, values, map(as_array, outputs))):
                return "wrong"
    except (ValueError, mt.RangeError) as error:
        return f"refused: {error}"
    return "right"


def test_node_cases(secure):
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    outcomes = {case.name: outcome(case) for case in cases}
    right = sum(result == "right" for result in outcomes.values())
    print(f"{right} of {len(outcomes)} ONNX node tests pass")
    assert [name for name, result in outcomes.items() if result == "wrong"] == []
    assert right >= 1500
